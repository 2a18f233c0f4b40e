/** The program says which reasons there are, by merging `stalls`, `waits` and `reports` into this interface. */
export interface Reasons {}
export type Reason = Reasons['stalls' | 'waits' | 'reports'];

/**
 * Thrown to end a reconcile short of Ready, with a reason for the conditions.
 * Any other error is retried with backoff.
 */
export abstract class NotReady<R extends Reason = Reason> extends Error {
  readonly reason: R;
  /** When to look again even if nothing that the reconcile read has changed. */
  readonly retryAfterMs?: number;

  constructor(reason: R, message: string, retryAfterMs?: number) {
    // It is an outcome and no fault, so nobody reads its stack trace, which is slow to capture.
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    super(message);
    Error.stackTraceLimit = stackTraceLimit;
    this.reason = reason;
    this.retryAfterMs = retryAfterMs;
  }
}

/** Work is in progress, and no user has to act. */
export class Waiting extends NotReady<Reasons['waits']> {}

/** A wait that says nothing new, such as for a cache after a restart. What has been reported before stays meanwhile. */
export class Undecided extends Waiting {}

/** A user has to change something. The message gives the cause and the remedy; it is also sent as a Warning Event. */
export class Stalled extends NotReady<Reasons['stalls']> {}
