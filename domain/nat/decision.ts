import type { Server } from '../../hetzner/cloud/servers.ts';
import { type Health, works } from './probe.ts';

// Which gateway gets the default route, and what to do about each. Both are pure.

export interface Gateway {
  server: Pick<Server, 'status' | 'locked'>;
  privateIP?: string;
  egressIP?: string;
  health: Health;
  /** For how long `health` has held. The time that the server took to start does not count. */
  healthMs: number;
  /** Since the operator reset it or powered it on, if it has. */
  resetMs?: number;
  /** It has answered over the internet, so its silence is not just a blocked probe. */
  hasAnswered: boolean;
  /** `outdated`: it has another server type than the spec's. `surplus`: its address is no longer to be used. */
  standing: 'current' | 'outdated' | 'surplus';
}

const PREFERENCE: Gateway['standing'][] = ['current', 'outdated', 'surplus'];

function rankOf({ standing }: Gateway): number {
  return PREFERENCE.indexOf(standing);
}

/**
 * The route moves only to a gateway that answers. It never leaves one that the operator is behind: a move is a deletion
 * and then an addition, and the operator could not send the second.
 */
export function chooseActive<G extends Gateway>(gateways: G[], active?: G): G | undefined {
  const [best] = gateways.filter((each) => works(each) && each.privateIP).sort((a, b) => rankOf(a) - rankOf(b));
  if (!active || !best) return active ?? best;
  return active.health === 'down' || (active.health === 'up' && rankOf(best) < rankOf(active)) ? best : active;
}

/** `delete` is also how a gateway is replaced: one whose address is wanted is then created again. */
export type Action = 'attach' | 'power-on' | 'reset' | 'delete';

export interface Situation {
  gateways: Gateway[];
  /** The one that has the route. */
  active?: Gateway;
  replicas: number;
  /** How long a gateway may be silent before a reset, and then before its replacement. */
  patienceMs: number;
  /** Whether the nodes bear out that the active gateway is dead. */
  areNodesCutOff: boolean;
}

export function actionFor(gateway: Gateway, situation: Situation): Action | undefined {
  const { server, privateIP, egressIP, health, healthMs, resetMs } = gateway;
  const { patienceMs } = situation;
  if (isBusy(server)) return undefined;
  if (!egressIP || isDueToGo(gateway, situation)) return 'delete';
  if (!privateIP) return 'attach';
  const hasResetFailed = resetMs !== undefined && resetMs >= patienceMs;
  if (server.status === 'off') return hasResetFailed ? 'delete' : 'power-on';
  if (health !== 'down' || healthMs < patienceMs || !mayDisturb(gateway, situation)) return undefined;
  if (resetMs === undefined) return 'reset';
  // A new server helps only if the probes are known to get through.
  return hasResetFailed && (gateway.hasAnswered || works(situation.active)) ? 'delete' : undefined;
}

export function isBusy({ locked, status }: Gateway['server']): boolean {
  return locked || !['running', 'off', 'unknown'].includes(status);
}

function isDueToGo(gateway: Gateway, { active, replicas, gateways }: Situation): boolean {
  if (gateway.standing === 'current') return false;
  if (gateway !== active) {
    const successors = gateways.filter((other) => other.standing !== 'surplus' && works(other));
    return gateway.standing === 'outdated' ? !active || works(active) : works(active) && successors.length >= replicas;
  }
  // The only gateway has nowhere to hand the route to, since its successor needs its address.
  return gateway.standing === 'outdated' && replicas === 1 && gateways.length === 1 && gateway.health === 'up';
}

/** Silence may be the probe's fault. When several gateways that have answered all fall silent, it is taken to be. */
export function mayDisturb(gateway: Gateway, { active, gateways, areNodesCutOff }: Situation): boolean {
  if (gateway !== active) return !active || works(active);
  return areNodesCutOff && !gateways.some((other) => other !== gateway && other.hasAnswered);
}
