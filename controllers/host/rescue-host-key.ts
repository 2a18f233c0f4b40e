import { ACCEPT_HOST_KEY_ANNOTATION, isRequested } from '../../api/names.ts';
import { isRescueSystem } from '../../hetzner/hardware.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { HostScope } from './scope.ts';
import { rescueSession, unlessOutOfReach } from './shells.ts';

// Whether the host key that answers after a reboot is the rescue system's.

/** Each retry costs a Robot request. */
export const STALLED_RETRY_MS = 60_000;

export interface NewRescue {
  hostKeys: string[];
  /** As Robot gives it, or the empty text. */
  bootTime: string;
}

/** The host key that answers, if no earlier system had it. Only then is it worth a Robot request. */
export async function unknownHostKey(host: HostScope): Promise<string | undefined> {
  const { hostKeys = [], rescueHostKeys = [] } = host.state;
  const seen = await rescueSession(host).probeHostKey();
  return seen && ![...hostKeys, ...rescueHostKeys].includes(seen) ? seen : undefined;
}

/** Undefined while the rescue system has yet to boot. */
export async function verifyNewRescue(host: HostScope, seen: string): Promise<NewRescue | undefined> {
  const { client } = await host.robot();
  const last = await client.lastRescue(host.spec.serverID);
  const hasBooted = last?.bootTime
    ? last.bootTime !== host.reboot.previousRescueBoot
    : !(await client.isRescueArmed(host.spec.serverID));
  if (!hasBooted) return undefined;
  const { hostKeys: reported = [], bootTime = '' } = last ?? {};
  if (reported.includes(seen)) return { hostKeys: reported, bootTime };
  // The old system may have given the first answer.
  if ((await rescueSession(host).probeHostKey()) !== seen) return undefined;
  const hostKeys = await acceptIfConfirmed(host, seen, reported);
  return hostKeys && { hostKeys, bootTime };
}

/**
 * The fingerprints in an annotation, as ssh, ssh-keygen, Robot or our own message spell them. Undefined for a value such
 * as "true", which accepts any key. A truncated fingerprint gives an empty list, which accepts none.
 */
export function fingerprintsIn(value: string): string[] | undefined {
  const whole = [...value.matchAll(/(?<![\w+/])[a-z0-9+/]{43}(?![\w+/])/gi)].map(([digest]) => digest);
  return whole.length > 0 || /sha-?256/i.test(value) ? whole : undefined;
}

async function acceptIfConfirmed(host: HostScope, seen: string, reported: string[]): Promise<string[] | undefined> {
  const { scope } = host;
  const named = fingerprintsIn(scope.object.metadata.annotations?.[ACCEPT_HOST_KEY_ANNOTATION] ?? '');
  const isFirstUse = !named && reported.length === 0 && isRequested(scope.object, ACCEPT_HOST_KEY_ANNOTATION);
  if (!isFirstUse && !named?.includes(seen)) throw untrusted(host, seen, reported, named);
  if (!(await isRescueSystem(await rescueSession(host, [seen]).shell()).catch(unlessOutOfReach))) return undefined;
  const message = `Trusting the rescue host key SHA256:${seen}, which Robot does not report`;
  if (isFirstUse) scope.warn('HostKeyAcceptedOnFirstUse', message);
  else scope.warn('HostKeyAccepted', `${message}, but ${ACCEPT_HOST_KEY_ANNOTATION} names`);
  return [seen];
}

function untrusted({ state }: HostScope, seen: string, reported: string[], named?: string[]): Stalled {
  const presents = `${state.ipv4} presents the host key SHA256:${seen}`;
  const fault = named && (named.length > 0 ? 'names another key' : 'holds no whole fingerprint');
  const advice = [
    'It has been sent nothing',
    ...(fault ? [`The annotation ${fault}`] : []),
    `If the server's console shows that key, annotate the host with ${ACCEPT_HOST_KEY_ANNOTATION}=SHA256:${seen}`,
  ].join('. ');
  if (reported.length === 0) {
    return new Stalled('RescueHostKeyUnknown', `${presents}, and Robot reports none. ${advice}`, STALLED_RETRY_MS);
  }
  const message = `${presents}, but Robot reports ${reported.join(', ')}. Find out what answers there. ${advice}`;
  return new Stalled('RescueHostKeyMismatch', message, STALLED_RETRY_MS);
}
