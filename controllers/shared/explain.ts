import { CredentialsRejected, Deferred, RateLimited } from '../../hetzner/errors.ts';
import { LoginPostponed } from '../../hetzner/robot/login-guard.ts';
import { RobotKeepsFailing, RobotRefusal } from '../../hetzner/robot/setbacks.ts';
import { type NotReady, Stalled, Waiting } from '../../operator/outcomes.ts';
import { explainLastingFailure } from './cloud-refusals.ts';
import { cureForRobotRefusal } from './robot-refusals.ts';

const CURE = 'Correct the Secret that hetznerSecretRef names; any change to it allows another try';

/** The failures at Hetzner that mean the same for every kind. The rest are retried with backoff. */
export function explain(error: unknown): NotReady | undefined {
  if (error instanceof CredentialsRejected) {
    const reason = error.api === 'Robot' ? 'RobotCredentialsInvalid' : 'HCloudCredentialsInvalid';
    return new Stalled(reason, `${error.message}. ${CURE}`);
  }
  if (error instanceof RobotRefusal) {
    return new Stalled('RobotRefused', `${error.message}. ${cureForRobotRefusal(error.code)}`, error.retryAfterMs);
  }
  if (error instanceof RobotKeepsFailing) {
    const cure = "It is tried again, less and less often. If this lasts, check Hetzner's status page, or ask Hetzner";
    return new Stalled('RobotUnavailable', `${error.message}. ${cure}`, error.retryAfterMs);
  }
  if (error instanceof LoginPostponed) return new Waiting('RobotLoginPostponed', error.message, error.retryAfterMs);
  if (error instanceof RateLimited) return new Waiting('RateLimitExceeded', error.message, error.retryAfterMs);
  if (error instanceof Deferred) return new Waiting('WaitingForHetzner', error.message, error.retryAfterMs);
  return explainLastingFailure(error);
}
