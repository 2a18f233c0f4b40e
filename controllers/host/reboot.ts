import { isRefusal, NoAnswer, Refused } from '../../hetzner/errors.ts';
import { rebootOver, type Shell } from '../../hetzner/host-shell.ts';
import { RobotKeepsFailing } from '../../hetzner/robot/backoff.ts';
import type { HostScope } from './scope.ts';
import { unlessOutOfReach } from './shells.ts';
import { causesOfSilence } from './silence.ts';

/**
 * From gentle to hard. Each is used once for one boot, which bounds the escalation. The power button is only for a
 * server that is off. It has a second turn because a press that may have been lost counts as made.
 */
const METHODS = ['ssh', 'power', 'power-again', 'sw', 'hw'] as const;
type Method = (typeof METHODS)[number];
const METHOD_NAMES = { ssh: 'SSH', power: 'Power', 'power-again': 'Power', sw: 'Software', hw: 'Hardware' };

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
export function sinceRebootMs({ record }: HostScope): number | undefined {
  return record.rebootMethod && record.rebootTriggeredAt
    ? Date.now() - Date.parse(record.rebootTriggeredAt)
    : undefined;
}

/** Sends the reboot if that is still to do, and a harder one once the last has had its time. */
export async function rebootWhenDue(host: HostScope, reboot: Reboot): Promise<void> {
  const elapsedMs = sinceRebootMs(host);
  if (elapsedMs !== undefined && elapsedMs < host.settings.rebootTimeoutMs) return;
  host.assertNotInMaintenance();
  const { rebootMethod, rebootTriggeredAt } = host.record;
  const last = METHODS.indexOf(rebootMethod as Method);
  let refusal: Refused | undefined;
  for (const method of METHODS.slice(elapsedMs === undefined ? Math.max(last, 0) : last + 1)) {
    if (!(await isOnOffer(host, method, reboot))) continue;
    // With a method and no time, a reconcile that was cut short sends the same reboot again.
    await host.beforeOutsideWrite({
      rebootMethod: method,
      rebootTriggeredAt: reboot.isNeverRepeated ? now() : undefined,
    });
    await reboot.prepare?.();
    const result = method === 'ssh' ? await sendOverSsh(reboot) : await sendThroughRobot(host, method);
    if (result === 'sent') return noteSent(host, method);
    if (result instanceof Refused) refusal = result;
  }
  if (refusal) {
    // What Robot offers has changed since it was recorded.
    await host.updateRecord({ rebootMethod, rebootTriggeredAt, rebootTypes: undefined });
    throw new RebootsExhausted(`The server cannot be reset. ${refusal.message}`);
  }
  const resets = host.record.rebootTypes?.filter((type) => type === 'sw' || type === 'hw').join(' and ');
  const failure = resets
    ? `The server did not come up, even after Robot's reset (${resets})`
    : 'Robot offers no automatic reset for the server';
  throw new RebootsExhausted(failure + (elapsedMs === undefined ? '' : await causesOfSilence(host)));
}

function now(): string {
  return new Date().toISOString();
}

async function noteSent(host: HostScope, method: Method): Promise<void> {
  await host.updateRecord({ rebootTriggeredAt: now() });
  const state = host.state.replaceAll(/(?:^|-)(.)/g, (_match, letter: string) => letter.toUpperCase());
  const message = method.startsWith('power') ? 'Switched on, since it was shut off' : `Rebooted by ${method}`;
  host.scope.event(`RebootBMServerVia${METHOD_NAMES[method]}ProvisioningState${state}`, message);
}

async function isOnOffer(host: HostScope, method: Method, { shells, skipsSoftReset }: Reboot): Promise<boolean> {
  if (method === 'ssh') return shells.some(Boolean);
  if (method === 'power-again' && !host.record.rebootMethod?.startsWith('power')) return false;
  const { client } = await host.robot();
  const { serverID } = host.spec;
  if (!host.record.rebootTypes?.length)
    await host.updateRecord({ rebootTypes: (await client.resetOptions(serverID)).types });
  const types = host.record.rebootTypes ?? [];
  if (method === 'sw') return types.includes('sw') && !(skipsSoftReset && types.includes('hw'));
  if (method === 'hw') return types.includes('hw');
  // A change of state forgets the last press, and Robot may not have noticed it yet.
  if (!types.includes('power') || (method === 'power' && client.wasSwitchedOnJustNow(serverID))) return false;
  return (await client.resetOptions(serverID)).isOff;
}

async function sendOverSsh({ shells }: Reboot): Promise<'sent' | 'not sent'> {
  for (const shell of shells) {
    if (shell && (await rebootOver(shell).then(() => true, unlessOutOfReach))) return 'sent';
  }
  return 'not sent';
}

/** Gives Robot's refusal if the server has no such reset. */
async function sendThroughRobot(
  host: HostScope,
  method: Exclude<Method, 'ssh'>,
): Promise<'sent' | 'not sent' | Refused> {
  const { client } = await host.robot();
  const { serverID, status } = host.spec;
  try {
    if (method === 'sw' || method === 'hw') await client.reset(serverID, method);
    // A second press would switch it off, so this one counts as made before it is.
    else if (!(await client.switchOn(serverID, () => host.beforeOutsideWrite({ rebootTriggeredAt: now() }))))
      return 'not sent';
    return 'sent';
  } catch (error) {
    if (method === 'sw' && error instanceof RobotKeepsFailing && status?.rebootTypes?.includes('hw')) return 'not sent';
    if (!(error instanceof NoAnswer)) await host.updateRecord({ rebootTriggeredAt: undefined });
    if (isRefusal(error, 'RESET_NOT_AVAILABLE', 'INVALID_INPUT')) return error;
    throw error;
  }
}
