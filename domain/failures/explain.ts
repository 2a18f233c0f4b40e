import { CredentialsRejected, Deferred, RateLimited } from '../../hetzner/errors.ts';
import { RobotKeepsFailing, RobotRefusal } from '../../hetzner/robot/backoff.ts';
import { LoginPostponed } from '../../hetzner/robot/login-guard.ts';
import { type NotReady, Stalled, Waiting } from '../../operator/outcomes.ts';
import { explainLastingFailure } from './cloud-refusals.ts';

const REMEDY = 'Correct the Secret that hetznerSecretRef names; any change to it allows another try';

/** The failures at Hetzner that mean the same for every kind. The rest are retried with backoff. */
export function explain(error: unknown): NotReady | undefined {
  if (error instanceof CredentialsRejected) {
    const reason = error.api === 'Robot' ? 'RobotCredentialsInvalid' : 'HCloudCredentialsInvalid';
    return new Stalled(reason, `${error.message}. ${REMEDY}`);
  }
  if (error instanceof RobotRefusal) {
    return new Stalled('RobotRefused', `${error.message}. ${remedyForRobotRefusal(error.code)}`, error.retryAfterMs);
  }
  if (error instanceof RobotKeepsFailing) {
    const remedy = "It is tried again, less and less often. If this lasts, check Hetzner's status page, or ask Hetzner";
    return new Stalled('RobotUnavailable', `${error.message}. ${remedy}`, error.retryAfterMs);
  }
  if (error instanceof LoginPostponed) return new Waiting('RobotLoginPostponed', error.message, error.retryAfterMs);
  if (error instanceof RateLimited) return new Waiting('RateLimitExceeded', error.message, error.retryAfterMs);
  if (error instanceof Deferred) return new Waiting('WaitingForHetzner', error.message, error.retryAfterMs);
  return explainLastingFailure(error);
}

/** By Robot's error code, for the refusals that no caller handles itself. */
const REMEDIES: Record<string, string> = {
  BOOT_ALREADY_ENABLED: 'Deactivate the rescue system in Robot, and stop whatever else activates it',
  BOOT_BLOCKED: "Deactivate the server's other boot configuration in Robot, such as a Linux or VNC installation",
  BOOT_NOT_AVAILABLE: 'Robot offers no rescue system for this server: ask Hetzner, or use another server',
  INVALID_INPUT: 'Check the value that Robot names. If it is not one that you gave, report this message',
  NOT_FOUND: 'Check in Robot that it still exists',
  RESET_MANUAL_ACTIVE: 'A technician has been asked to reset the server: wait for that, or ask Hetzner',
  SERVER_NOT_FOUND: 'Check that the server is in the account that the Secret is for, and has not been cancelled',
};

function remedyForRobotRefusal(code: string): string {
  return REMEDIES[code] ?? 'Try the same in Robot, or ask Hetzner';
}
