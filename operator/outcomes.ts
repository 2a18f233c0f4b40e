/**
 * Thrown to end a reconcile short of Ready, with a reason for the conditions.
 * Any other error is retried with backoff.
 */
export abstract class NotReady extends Error {
  readonly reason: string;
  /** When to look again even if nothing that the reconcile read has changed. */
  readonly retryAfterMs?: number;

  constructor(reason: string, message: string, retryAfterMs?: number) {
    super(message);
    this.reason = reason;
    this.retryAfterMs = retryAfterMs;
  }
}

/** Things take their course; nobody has to act. */
export class Waiting extends NotReady {}

/** A user has to change something. The message gives the cause and the cure; it is also sent as a Warning Event. */
export class Stalled extends NotReady {}
