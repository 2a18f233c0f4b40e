import pLimit from 'p-limit';
import { FAILOVER_FINALIZER, type MoveReason } from '../../api/failover-ip.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import {
  assertMayTake,
  byFailoverIP,
  isWithCluster,
  rivalryOver,
  takeRequestOf,
} from '../../domain/failover/rights.ts';
import { type FailoverState, failoverStateOf, isKnownHolder, writeFailoverState } from '../../domain/failover/state.ts';
import { byHetznerCluster, byServerID } from '../../domain/hosts/state.ts';
import { CredentialsRejected, Deferred, HetznerError, NoAnswer } from '../../hetzner/errors.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import type { FailoverIP } from '../../hetzner/robot/schemas.ts';
import { defineIndex } from '../../operator/indexes.ts';
import { addFinalizer, keyOf } from '../../operator/objects.ts';
import { type NotReady, Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import type { Clock } from '../../time/clock.ts';
import type { FailoverMetrics } from './metrics.ts';
import { serverOfOtherCluster } from './other-cluster.ts';
import { recentCalls, waitMsForNextCall } from './pace.ts';

/** A call that showed no effect may still take one for this long, and Robot is read more often meanwhile. */
const IN_FLIGHT_MS = 150_000;
const IN_FLIGHT_POLL_MS = 30_000;
const ATTEMPTS_UNTIL_STALL = 3;
/** About two minutes' worth. */
const OUTAGE_CALLS_UNTIL_STALL = 7;

type Intent = NonNullable<FailoverState['intent']>;

const WHY: Record<MoveReason, string> = {
  FirstControlPlane: 'it is the first control plane',
  HolderNotAnswering: 'the control plane that had it did not answer',
  HolderLeaving: 'the control plane that had it is leaving',
  NoHolder: 'no control plane had it',
};

const byLogin = defineIndex<HetznerCluster>((cluster) => failoverStateOf(cluster)?.loginDigest);
/** Each claim is in the cache before the next is checked. */
const oneClaimAtATime = pLimit(1);

/** One cluster's failover address during one reconcile: what Robot says of it, the failover state, and the calls. */
export class Routing {
  readonly address: string;
  readonly #scope: Scope<HetznerCluster>;
  readonly #robot: RobotAccount;
  readonly #metrics: FailoverMetrics;
  #serverOfOtherCluster?: number;

  constructor(scope: Scope<HetznerCluster>, address: string, robot: RobotAccount, metrics: FailoverMetrics) {
    this.#scope = scope;
    this.address = address;
    this.#robot = robot;
    this.#metrics = metrics;
  }

  get state(): FailoverState | undefined {
    return failoverStateOf(this.#scope.object);
  }

  /** How much longer the last call may take effect, if it has not been seen to. */
  get inFlightMs(): number {
    const { intent, calledAt = [] } = this.state ?? {};
    const now = this.#scope.clock.wallTime();
    const sentAt = recentCalls(calledAt, now).at(-1);
    return intent && sentAt ? Math.max(sentAt + IN_FLIGHT_MS - now, 0) : 0;
  }

  /** Undefined only if a direct read says that the account has no such address. */
  async read(): Promise<FailoverIP | undefined> {
    const pollMs = this.inFlightMs > 0 ? IN_FLIGHT_POLL_MS : undefined;
    if (pollMs) this.#scope.requeueAfter(this.inFlightMs);
    const listed = await this.#robot.failoverIPs.get(this.#scope, this.address, { pollMs });
    const found = listed ?? (await this.#robot.confirmFailoverIPAbsence(this.address));
    if (found && !isKnownHolder(this.#scope.object, found.routedTo)) {
      this.#serverOfOtherCluster ??= await serverOfOtherCluster(this.#scope, this.#robot, found, this.#hostsFor(found));
    }
    return found;
  }

  /** Why the address is another cluster's, if it is. */
  get rivalry(): Stalled | undefined {
    return rivalryOver(this.#scope.object, this.#scope.listAll(HetznerCluster, byFailoverIP(this.address)));
  }

  /** Call it before believing that the address has been cancelled: in another account it looks so too. */
  assertSameLogin(): void {
    if (this.state?.loginDigest === this.#robot.loginDigest) return;
    const cause = `The Robot login has changed, and its account does not have ${this.address}`;
    throw new Stalled('WrongRobotAccount', `${cause}: restore the earlier login`);
  }

  assertMayTake(found: FailoverIP): void {
    assertMayTake(this.#scope.object, found, this.#hostsFor(found));
  }

  /** Makes the address this cluster's, if nobody else uses it. Nothing is sent to Robot. */
  claim(found: FailoverIP): Promise<void> {
    return oneClaimAtATime(() => {
      if (this.rivalry) throw this.rivalry;
      this.assertMayTake(found);
      return this.#scope.update((draft) => {
        if (!draft.metadata.deletionTimestamp) addFinalizer(draft, FAILOVER_FINALIZER);
        writeFailoverState(draft, { loginDigest: this.#robot.loginDigest });
      });
    });
  }

  /** Updates the failover state from Robot. A move counts once it is seen here, however its call has ended. */
  async takeIn(found: FailoverIP): Promise<void> {
    const [scope, { routedTo }] = [this.#scope, found];
    const { holder, intent, lastMove, takenFrom } = this.state ?? {};
    const done = intent?.to === routedTo ? intent : undefined;
    const move =
      done?.to && done.reason
        ? { at: scope.clock.stamp(), reason: done.reason, from: done.from, to: done.to }
        : undefined;
    const request = takeRequestOf(scope.object);
    const changes = {
      loginDigest: this.#robot.loginDigest,
      holder: isWithCluster(scope.object, found, this.#hostsFor(found)) ? routedTo : undefined,
      intent: done ? undefined : intent,
      lastMove: move ?? lastMove,
      takenFrom: [takenFrom, move?.from].includes(request) ? request : undefined,
    };
    await scope.update((draft) => writeFailoverState(draft, changes));
    if (move) {
      this.#metrics.moves.inc({ cluster: keyOf(scope.object.metadata), reason: move.reason });
      const from = move.from ? ` from ${move.from}` : '';
      scope.event('FailoverIPMoved', `Routed ${this.address}${from} to ${move.to}: ${WHY[move.reason]}`);
    } else if (holder && !intent && holder !== routedTo) {
      const where = routedTo ? `routed ${this.address} to ${routedTo}` : `unrouted ${this.address}`;
      scope.warn('FailoverIPMovedByOthers', `Somebody else has ${where}; it was with ${holder}`);
    }
  }

  /** Call when the address may stay where it is. Forgets an intended move once its call can no longer take effect. */
  async dropSpentIntent(): Promise<void> {
    if (!(this.state?.intent ?? this.state?.outage) || this.inFlightMs > 0) return;
    await this.#scope.update((draft) => writeFailoverState(draft, { intent: undefined, outage: undefined }));
  }

  /** Asks Robot, if the pace allows it. With no `to`, unroutes. The next reconcile sees what has come of it. */
  async route(seen: FailoverIP, to?: string, reason?: MoveReason): Promise<never> {
    const [scope, robot] = [this.#scope, this.#robot];
    const task = to ? `Routing ${this.address} to ${to}` : `Unrouting ${this.address}`;
    const { intent: earlier, calledAt = [], outage } = this.state ?? {};
    const waitMs = waitMsForNextCall(
      { intent: earlier, calledAt, outage },
      this.#statesOfOthers(),
      scope.clock.wallTime(),
    );
    if (waitMs > 0) throw heldBack(task, { intent: earlier, outage }, waitMs, scope.clock);
    robot.budget.assertRoom(to ? 'POST /failover' : 'DELETE /failover');
    // The listing may be minutes old, and somebody else may have the address by now.
    const fresh = await robot.rereadFailoverIP(this.address);
    if (!fresh || fresh.routedTo !== seen.routedTo) throw new Waiting('RoutingFailoverIP', task, 0);

    // A call that failed half-way may have unrouted it. This one ends that move, and so uses up a request to take it.
    const origin = to && earlier?.to && !seen.routedTo ? earlier : { from: seen.routedTo, reason };
    const intent = { to, from: origin.from, reason: origin.reason, attempts: (earlier?.attempts ?? 0) + 1 };
    const calls = [...recentCalls(calledAt, scope.clock.wallTime()), scope.clock.wallTime()];
    await scope.beforeOutsideWrite((draft) =>
      writeFailoverState(draft, { intent, calledAt: calls, outage: undefined }),
    );
    if (intent.reason) scope.event('FailoverIPMoving', `${task}: ${WHY[intent.reason]}`);
    try {
      robot.failoverIPs.put(await robot.client.routeFailoverIP(this.address, to));
    } catch (error) {
      if (error instanceof NoAnswer && error.hadNoEffect) {
        const longer = { calls: (outage?.calls ?? 0) + 1, lastAt: scope.clock.wallTime(), failure: error.message };
        await this.#amend({ intent: earlier, calledAt, outage: longer });
        scope.warn('FailoverIPCallFailed', error.message);
        throw new Waiting('RoutingFailoverIP', task, 0);
      }
      // Robot has not taken such a call up, and the session knows when to try again.
      const isUntried = error instanceof Deferred || error instanceof CredentialsRejected;
      if (isUntried) await this.#amend({ intent: earlier, calledAt });
      if (isUntried || !(error instanceof HetznerError)) throw error;
      await this.#noteFailure(error, intent);
    }
    throw new Waiting('RoutingFailoverIP', task, 0);
  }

  /** After a failure any routing may hold, so Robot is read back. */
  async #noteFailure(error: HetznerError, intent: Intent): Promise<void> {
    await this.#amend({ intent: { ...intent, failure: error.message } });
    let after: FailoverIP | undefined;
    try {
      after = await this.#robot.rereadFailoverIP(this.address);
    } finally {
      if (!after || after.routedTo !== intent.to) this.#scope.warn('FailoverIPCallFailed', error.message);
    }
  }

  /**
   * Stores a call's result even if other controllers have written the HetznerCluster during the call. Leaving that to
   * the next reconcile would lose the result.
   */
  #amend(changes: Partial<FailoverState>): Promise<void> {
    return this.#scope.amend((draft) => writeFailoverState(draft, changes));
  }

  #hostsFor({ owner }: FailoverIP): HetznerBareMetalHost[] {
    const lookups = [byHetznerCluster(this.#scope.object.metadata.name), byServerID(owner.number)];
    return lookups
      .flatMap((lookup) => this.#scope.list(HetznerBareMetalHost, lookup))
      .filter(({ spec }) => spec.serverID !== this.#serverOfOtherCluster);
  }

  #statesOfOthers(): FailoverState[] {
    const { uid } = this.#scope.object.metadata;
    return this.#scope
      .listAll(HetznerCluster, byLogin(this.#robot.loginDigest))
      .flatMap((cluster) => (cluster.metadata.uid !== uid && failoverStateOf(cluster)) || []);
  }
}

function heldBack(
  task: string,
  { intent, outage }: Pick<FailoverState, 'intent' | 'outage'>,
  waitMs: number,
  clock: Clock,
): NotReady {
  const nextAt = clock.stampInSeconds(clock.now() + waitMs);
  const cause = intent ? (intent.failure ?? 'The last call has shown no effect yet') : 'It has moved often';
  const message = `${task}. ${outage?.failure ?? cause}. The next call goes at ${nextAt}`;
  const isLasting = (intent?.attempts ?? 0) >= ATTEMPTS_UNTIL_STALL || (outage?.calls ?? 0) >= OUTAGE_CALLS_UNTIL_STALL;
  if (!isLasting) return new Waiting('RoutingFailoverIP', message, waitMs);
  return new Stalled('FailoverIPRoutingFailed', `${message}: switch it in Robot, or ask Hetzner`, waitMs);
}
