import { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { WaitReason } from '../../api/reasons/all.ts';
import type { Shell } from '../../hetzner/host-shell.ts';
import type { SshTarget } from '../../hetzner/ssh.ts';
import { SshClient } from '../../hetzner/ssh-client.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { Stalled, type Waiting } from '../../operator/outcomes.ts';
import { RefCounted } from '../../operator/ref-counted.ts';
import type { BaseScope, Reconciled, Scope } from '../../operator/scope.ts';
import { type NamedKeyPair, RESCUE_KEY_FIELD, readKeyPair } from '../accounts/secrets.ts';
import { pollAgain } from './rescue-job.ts';

/** False while the rescue system does not answer, and absent otherwise. */
export const SSH_CONDITION = 'SSHReachable';

/** The reconcile of a dedicated server's host, or of a cloud server's machine. */
interface Owner {
  scope: BaseScope<Reconciled> & Pick<Scope<Reconciled>, 'setCondition'>;
  cluster: HetznerCluster;
  settings: { rescueSshPort: number; rebootTimeoutMs: number };
}

const clients = new RefCounted<SshClient>((client) => client.close());

/**
 * The object's own SSH client. Its connection is closed when a reconcile has not asked for it, which includes a pause,
 * and when the object is deleted.
 */
export function sshClientOf(scope: BaseScope): SshClient {
  return clients.use(scope.object.metadata.uid, () => new SshClient(), scope.watch);
}

export function rescueKey({ scope, cluster }: Owner): Promise<NamedKeyPair> {
  const reference = cluster.spec.sshKeys.robotRescueSecretRef;
  if (reference) return readKeyPair(scope, reference, RESCUE_KEY_FIELD);
  throw new Stalled(
    scope.object.kind === HCloudMachine.kind ? 'SSHKeyNotFound' : 'RescueKeyNotSet',
    `The rescue system needs an SSH key: set spec.${RESCUE_KEY_FIELD} on the HetznerCluster ${cluster.metadata.name}`,
  );
}

/**
 * One boot of the rescue system, on a dedicated or a cloud server. The owner boots it and pins its host keys. Scripts go
 * only to a server that has one of them, over a connection that lasts from one reconcile to the next.
 */
export class RescueSession {
  readonly #owner: Owner;
  readonly #target: SshTarget;
  readonly #hostKeys: string[];
  readonly #ssh: SshClient;

  constructor(owner: Owner, address: string | undefined, hostKeys: string[]) {
    this.#owner = owner;
    this.#target = { host: address, port: owner.settings.rescueSshPort };
    this.#hostKeys = hostKeys;
    this.#ssh = sshClientOf(owner.scope);
  }

  async shell(): Promise<Shell> {
    const { privateKey } = await rescueKey(this.#owner);
    return async (script) => {
      const result = await this.#ssh.run({ ...this.#target, privateKey, hostKeys: this.#hostKeys }, script);
      this.#owner.scope.setCondition(SSH_CONDITION);
      return result;
    };
  }

  /** The host key that answers on the rescue system's port now, whoever it belongs to. */
  probeHostKey(): Promise<string | undefined> {
    return this.#ssh.probeHostKey(this.#target);
  }

  /** Whether another system answers in its place. That shows that a reboot has worked, and must not be sent again. */
  async isOver(): Promise<boolean> {
    const hostKey = await this.probeHostKey();
    return hostKey !== undefined && !this.#hostKeys.includes(hostKey);
  }
}

/**
 * Call when the rescue system has not answered. Gives the wait for the next try, or undefined once the silence has
 * lasted for `--reboot-timeout`. That counts from the first try that failed, or from the end of a pause.
 */
export function pollWhileSilent({ scope, settings }: Owner, reason: WaitReason, message: string): Waiting | undefined {
  const since = startOfWait(scope, conditionOf(scope.object, SSH_CONDITION)?.lastTransitionTime);
  scope.setCondition(SSH_CONDITION, { isTrue: false, reason });
  const leftMs = scope.clock.untilDeadline(since, settings.rebootTimeoutMs);
  if (leftMs <= 0) return undefined;
  scope.requeueAfter(leftMs);
  return pollAgain(reason, message, scope.clock.since(since));
}

/** For a deadline, which a pause must not use up: `since`, or the end of a later pause. Now, for a wait that is new. */
export function startOfWait({ object, clock }: Owner['scope'], since: string | undefined): string {
  const paused = conditionOf(object, 'Paused');
  if (!since || paused?.status === 'True') return clock.stamp();
  return paused && Date.parse(paused.lastTransitionTime) > Date.parse(since) ? paused.lastTransitionTime : since;
}
