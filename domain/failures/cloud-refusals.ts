import type { StallReason } from '../../api/reasons/all.ts';
import { TEMPORARY_CODES } from '../../hetzner/cloud/session.ts';
import { ActionFailed, HetznerError, type NoAnswer, Refused } from '../../hetzner/errors.ts';
import { Stalled } from '../../operator/outcomes.ts';

// What to make of a request to the Cloud API that failed.

export type Remedy = [reason: StallReason, remedy: string];
/** What to tell the user, by Hetzner's error code. */
export type Remedies = Record<string, Remedy>;

export const COMMON_REMEDIES: Remedies = {
  token_readonly: [
    'HCloudCredentialsInvalid',
    'Store a token that can write in the Secret that hetznerSecretRef names',
  ],
};

export const LIMIT_REACHED = 'HCloudLimitReached';
const REMEDIES: Remedies = {
  ...COMMON_REMEDIES,
  resource_limit_exceeded: [LIMIT_REACHED, 'Delete unused ones, choose a larger type, or have Hetzner raise the limit'],
  vswitch_id_already_used: [
    'VSwitchCoupledElsewhere',
    "Remove the vSwitch's subnet from the other network; Hetzner frees it some minutes later",
  ],
};
const OTHERWISE: Remedy = [
  'HCloudChangeRefused',
  'Fix the cause at Hetzner, or correct the spec; for an immutable field, replace the object',
];

/** Besides those that end by themselves, the refusals that say that what we had read was out of date. */
const PASSING_CODES = [
  'resource_unavailable',
  'not_found',
  'target_already_defined',
  'source_port_already_used',
  'load_balancer_already_attached',
  'server_already_attached',
  'volume_already_attached',
  'firewall_already_applied',
  'resource_in_use',
  'resolve_cloud_private_targets_error',
  'server_not_attached_to_network',
];
const LONGEST_RETRY_MS = 5 * 60_000;

/** Whether the same request would be refused again. `passingCodes` are further ones after which it might not. */
export function isFinalRefusal(error: unknown, passingCodes: string[] = []): error is Refused {
  if (!(error instanceof Refused) || error instanceof ActionFailed) return false;
  return ![...TEMPORARY_CODES, ...passingCodes].includes(error.code);
}

/** The stall for a change that no further try will bring about, if it is one. */
export function stallOf(what: string, error: Refused | NoAnswer, otherwise = OTHERWISE): Stalled | undefined {
  const known = error instanceof Refused ? REMEDIES[error.code] : undefined;
  if (!known && !isFinalRefusal(error, PASSING_CODES)) return undefined;
  const [reason, remedy] = known ?? otherwise;
  return new Stalled(reason, `Cannot ${what}: ${error.message}. ${remedy}`);
}

/** For a failure that looked like a passing one, and has outlasted a sync period. */
export function keepsFailing(failure: string, retryAfterMs?: number): Stalled {
  const remedy = 'see status.hetzner.com, and the resource in the Hetzner Console, or ask Hetzner. Retries continue';
  return new Stalled(
    'HCloudKeepsFailing',
    `${failure}. It has failed for over a --sync-period: ${remedy}`,
    retryAfterMs,
  );
}

/** For a failure that no step has dealt with, such as that of a read. */
export function explainLastingFailure(error: unknown): Stalled | undefined {
  if (!(error instanceof HetznerError) || error.api !== 'Cloud' || error.lastingForMs === undefined) return undefined;
  return keepsFailing(error.message, Math.min(error.lastingForMs / 2, LONGEST_RETRY_MS));
}
