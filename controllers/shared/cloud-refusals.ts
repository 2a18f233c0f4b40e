import { TEMPORARY_CODES } from '../../hetzner/cloud/session.ts';
import { Refused } from '../../hetzner/errors.ts';
import { backoffMs } from '../../operator/queue.ts';

// What to make of a write to the Cloud API that failed.

/** What to tell the user, by Hetzner's error code. */
export type Remedies = Record<string, [reason: string, cure: string]>;

export const COMMON_REMEDIES: Remedies = {
  token_readonly: [
    'HCloudCredentialsInvalid',
    'Store a token that can write in the Secret that hetznerSecretRef names',
  ],
};

/** Whether the same request would be refused again. `passingCodes` are further ones after which it might not. */
export function isFinalRefusal(error: unknown, passingCodes: string[] = []): error is Refused {
  return error instanceof Refused && ![...TEMPORARY_CODES, ...passingCodes].includes(error.code);
}

/** Each try costs a request, so jitter never brings one sooner than `firstMs`. */
export function retryDelayMs(earlierFailures: number, firstMs: number, lastMs: number): number {
  return Math.max(backoffMs(earlierFailures, firstMs, lastMs), firstMs);
}
