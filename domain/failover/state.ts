import { type Static, Type } from 'typebox';
import { FAILOVER_STATE_ANNOTATION, MOVE_REASONS } from '../../api/failover-ip.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { checked } from '../../hetzner/validation.ts';
import { keyOf, setEntry } from '../../operator/objects.ts';

// The failover state: what a cluster has done with its failover address. Robot has no labels, so only this says that
// the routing is ours. It is an annotation because `clusterctl move` drops `.status`. Servers go by their main
// addresses.

const serverIP = Type.Optional(Type.String());
const reason = Type.Enum([...MOVE_REASONS]);

const failoverState = Type.Object({
  /** As namespace/name, so that a copy of the object claims nothing. */
  cluster: Type.String(),
  /** The Robot login that last saw the address. */
  loginDigest: Type.String(),
  /** The server that has the address for this cluster, or had it when it was released. */
  holder: serverIP,
  /** A routing that has been asked for, and not seen yet. With no `to` and `reason`, it is to be unrouted. */
  intent: Type.Optional(
    Type.Object({
      to: serverIP,
      from: serverIP,
      reason: Type.Optional(reason),
      attempts: Type.Integer(),
      failure: Type.Optional(Type.String()),
    }),
  ),
  /** The calls in a row that found Robot unavailable. They are not in `calledAt` or `intent`. */
  outage: Type.Optional(Type.Object({ calls: Type.Integer(), lastAt: Type.Number(), failure: Type.String() })),
  lastMove: Type.Optional(Type.Object({ at: Type.String(), reason, from: serverIP, to: Type.String() })),
  /** The value of `TAKE_FAILOVER_IP_ANNOTATION` once it has been used, so that it acts only once. */
  takenFrom: serverIP,
  /** When the last hour's routing calls were sent, in epoch milliseconds. */
  calledAt: Type.Array(Type.Number()),
});
export type FailoverState = Static<typeof failoverState>;

/** Undefined until the cluster has claimed its address. */
export function failoverStateOf({ metadata }: HetznerCluster): FailoverState | undefined {
  const text = metadata.annotations?.[FAILOVER_STATE_ANNOTATION];
  if (!text) return undefined;
  try {
    const state = checked(failoverState, JSON.parse(text), (problem) => new Error(problem));
    return state.cluster === keyOf(metadata) ? state : undefined;
  } catch {
    // Somebody has edited it. The cluster claims the address again.
    return undefined;
  }
}

/** An undefined value removes its field. The first write must give `loginDigest`. */
export function writeFailoverState(draft: HetznerCluster, changes: Partial<FailoverState>): void {
  const state = failoverStateOf(draft) ?? { cluster: keyOf(draft.metadata), calledAt: [] };
  setEntry(draft, 'annotations', FAILOVER_STATE_ANNOTATION, JSON.stringify({ ...state, ...changes }));
}

/** Whether the cluster has routed the address to this server, or is doing so. */
export function isKnownHolder(cluster: HetznerCluster, serverIP: string | undefined): boolean {
  const { holder, intent } = failoverStateOf(cluster) ?? {};
  return serverIP !== undefined && [holder, intent?.to].includes(serverIP);
}
