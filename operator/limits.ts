import { Stalled } from './outcomes.ts';

// A tenant chooses what its workload cluster holds, and may run its API server. All tenants share our memory.

export const MIB = 2 ** 20;

export interface ReplyLimits {
  /** For one reply, page of a list or event of a watch. */
  replyBytes: number;
  /** For all of those that have only partly arrived, together. */
  unfinishedBytes: number;
  /** Of a longer error, only the HTTP status counts. */
  errorBytes: number;
  /** For all pages of a list. */
  listMs: number;
}

/** etcd stores 1.5 MiB for an object, and JSON can spell a character in six bytes, so any real object fits. */
export const WORKLOAD_LIMITS: ReplyLimits = {
  replyBytes: 10 * MIB,
  unfinishedBytes: 32 * MIB,
  errorBytes: 8192,
  listMs: 5 * 60_000,
};

export const NO_LIMITS: ReplyLimits = {
  replyBytes: Number.POSITIVE_INFINITY,
  unfinishedBytes: Number.POSITIVE_INFINITY,
  errorBytes: Number.POSITIVE_INFINITY,
  listMs: Number.POSITIVE_INFINITY,
};

export const LIMIT_RETRY_MS = 60_000;

export class LimitExceeded extends Stalled {
  /** `excess` completes "The workload cluster …", and ends with the remedy. */
  constructor(excess: string) {
    super('WorkloadLimitExceeded', `The workload cluster ${excess}`, LIMIT_RETRY_MS);
  }
}
