import type { SshKey } from '../../hetzner/cloud/catalogue.ts';
import type { Collection } from '../../hetzner/cloud/collection.ts';
import { ALL_ENTRIES } from '../../hetzner/inventory.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';

/** Long enough for one list to serve a whole scale-up, and short enough to see a label move to a newer image. */
export const MAX_AGE_MS = 30_000;

/**
 * Chooses from a recent list of images, server types or SSH keys. A stall is reported only from a list that is newer
 * than the object, and the list is then read every `pollMs` until the stall ends.
 */
export async function chooseFrom<T extends { id: number }, R>(
  scope: BaseScope,
  catalogue: Collection<T>,
  pollMs: number,
  choose: (entries: T[]) => R,
): Promise<R> {
  const entries = await catalogue.read(scope, ALL_ENTRIES, { notBefore: scope.clock.now() - MAX_AGE_MS });
  try {
    return choose(entries);
  } catch (error) {
    if (!(error instanceof Stalled)) throw error;
    // Kubernetes cuts its times down to whole seconds.
    const notBefore = Math.min(scope.clock.timeOf(scope.object.metadata.creationTimestamp) + 1000, scope.clock.now());
    const newer = await catalogue.read(scope, ALL_ENTRIES, { notBefore, pollMs });
    try {
      return choose(newer);
    } catch (stall) {
      // The entry that `choose` did not find may be one that could not be read.
      const [fault] = catalogue.faults;
      if (fault && stall instanceof Stalled) stall.message = `${fault.message}. ${stall.message}`;
      throw stall;
    }
  }
}

/** Like `chooseFrom`, but the daily list serves for as long as the choice succeeds. */
export async function chooseFromDaily<T extends { id: number }, R>(
  scope: BaseScope,
  catalogue: Collection<T>,
  pollMs: number,
  choose: (entries: T[]) => R,
): Promise<R> {
  const entries = await catalogue.read(scope, ALL_ENTRIES);
  try {
    return choose(entries);
  } catch {
    return chooseFrom(scope, catalogue, pollMs, choose);
  }
}

export function chooseSshKeys(stored: SshKey[], wanted: { name: string; fingerprint?: string }[]): SshKey[] {
  const keys = wanted.map(({ name, fingerprint }) => {
    const key = stored.find((each) => each.name === name);
    const refuse = (problem: string): Error =>
      new Stalled(
        'SSHKeyNotFound',
        `${problem}: upload it, or correct the HetznerCluster's sshKeys. A machine's own sshKeys are immutable: roll out a corrected machine`,
      );
    if (!key) throw refuse(`The Cloud project has no SSH key named "${name}"`);
    if (!fingerprint || fingerprint.trim().toLowerCase().replace(/^md5:/, '') === key.fingerprint) return key;
    throw refuse(`The Cloud project's SSH key "${name}" has the fingerprint ${key.fingerprint}, not ${fingerprint}`);
  });
  return [...new Set(keys)];
}
