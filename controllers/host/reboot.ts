import { NoAnswer } from '../../hetzner/errors.ts';
import { rebootOver, type Shell } from '../../hetzner/host-shell.ts';
import type { Host } from './host.ts';
import { unlessOutOfReach } from './shells.ts';

/** From gentle to hard. Each is used once for one boot, which bounds the escalation. */
const METHODS = ['ssh', 'sw', 'hw'] as const;
type Method = (typeof METHODS)[number];
const METHOD_NAMES = { ssh: 'SSH', sw: 'Software', hw: 'Hardware' };

export interface Reboot {
  /** Ways to the system that may be running now. Robot allows only 50 resets an hour, so SSH comes first. */
  shells: (Shell | undefined)[];
  /** Runs before each try, to decide what the server will boot. */
  prepare?: () => Promise<void>;
  /** Go from SSH straight to the reset button. */
  skipsSoftReset?: boolean;
  /** For a node in service: a reboot that may have been sent counts as sent. */
  isNeverRepeated?: boolean;
}

/** Every way to reboot has been tried. */
export class RebootsExhausted extends Error {}

/** Undefined until the reboot has been sent. */
export function sinceRebootMs({ record }: Host): number | undefined {
  return record.rebootMethod && record.rebootTriggeredAt
    ? Date.now() - Date.parse(record.rebootTriggeredAt)
    : undefined;
}

/** Sends the reboot if that is still to do, and a harder one once the last has had its time. */
export async function rebootWhenDue(host: Host, reboot: Reboot): Promise<void> {
  const elapsedMs = sinceRebootMs(host);
  if (elapsedMs !== undefined && elapsedMs < host.settings.rebootTimeoutMs) return;
  host.assertNotInMaintenance();
  const last = METHODS.indexOf(host.record.rebootMethod as Method);
  const untried = METHODS.slice(elapsedMs === undefined ? Math.max(last, 0) : last + 1);
  for (const method of untried) {
    if (!(await isOnOffer(host, method, reboot))) continue;
    // With a method and no time, a pass that was cut short sends the same reboot again.
    const rebootTriggeredAt = reboot.isNeverRepeated ? new Date().toISOString() : undefined;
    await host.intend({ rebootMethod: method, rebootTriggeredAt });
    await reboot.prepare?.();
    if (!(await send(host, method, reboot))) continue;
    await host.note({ rebootTriggeredAt: new Date().toISOString() });
    const state = host.state.replaceAll(/(?:^|-)(.)/g, (_match, letter: string) => letter.toUpperCase());
    return host.pass.event(
      `RebootBMServerVia${METHOD_NAMES[method]}ProvisioningState${state}`,
      `Rebooted by ${method}`,
    );
  }
  const resets = host.record.rebootTypes?.filter((type) => METHODS.includes(type as Method)).join(' and ');
  throw new RebootsExhausted(
    resets
      ? `The server did not come up, even after Robot's reset (${resets})`
      : 'Robot offers no automatic reset for the server',
  );
}

async function isOnOffer(host: Host, method: Method, { shells, skipsSoftReset }: Reboot): Promise<boolean> {
  if (method === 'ssh') return shells.some(Boolean);
  if (!host.record.rebootTypes?.length) {
    await host.note({ rebootTypes: await (await host.robot()).client.resetTypes(host.spec.serverID) });
  }
  const types = host.record.rebootTypes ?? [];
  return types.includes(method) && !(method === 'sw' && skipsSoftReset && types.includes('hw'));
}

async function send(host: Host, method: Method, { shells }: Reboot): Promise<boolean> {
  if (method !== 'ssh') {
    try {
      await (await host.robot()).client.reset(host.spec.serverID, method);
    } catch (error) {
      if (!(error instanceof NoAnswer)) await host.note({ rebootTriggeredAt: undefined });
      throw error;
    }
    return true;
  }
  for (const shell of shells) {
    if (shell && (await rebootOver(shell).then(() => true, unlessOutOfReach))) return true;
  }
  return false;
}
