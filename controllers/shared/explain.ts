import { CredentialsRejected, Deferred, RateLimited } from '../../hetzner/errors.ts';
import { type NotReady, Stalled, Waiting } from '../../operator/outcomes.ts';

const CURE = 'Correct the Secret that hetznerSecretRef names; any change to it allows another try';

/** The failures at Hetzner that mean the same for every kind. The rest are retried with backoff. */
export function explain(error: unknown): NotReady | undefined {
  if (error instanceof CredentialsRejected) {
    const reason = error.api === 'Robot' ? 'RobotCredentialsInvalid' : 'HCloudCredentialsInvalid';
    return new Stalled(reason, `${error.message}. ${CURE}`);
  }
  if (error instanceof RateLimited) return new Waiting('RateLimitExceeded', error.message, error.retryAfterMs);
  if (error instanceof Deferred) return new Waiting('WaitingForHetzner', error.message, error.retryAfterMs);
  return undefined;
}
