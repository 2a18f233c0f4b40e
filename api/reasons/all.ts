import { IP_ADDRESS_REASONS, IP_RANGE_REASONS } from './addresses.ts';
import { ANY_KIND_REASONS } from './any-kind.ts';
import { BARE_METAL_MACHINE_REASONS, BARE_METAL_TEMPLATE_REASONS } from './bare-metal-machine.ts';
import { CLOUD_MACHINE_REASONS } from './cloud-machine.ts';
import { CLOUD_PROVIDER_REASONS } from './cloud-provider.ts';
import { CLUSTER_REASONS } from './cluster.ts';
import type { Effect, Explanation } from './declare.ts';
import { DISK_HEALTH_REASONS } from './disk-health.ts';
import { ERASE_REASONS } from './erase.ts';
import { FAILOVER_HOST_REASONS, FAILOVER_REASONS } from './failover.ts';
import { HOST_REASONS } from './host.ts';
import { NAT_GATEWAY_REASONS } from './nat-gateway.ts';
import { REMEDIATION_REASONS } from './remediation.ts';
import { REASONS_OF_SEVERAL_KINDS } from './several-kinds.ts';
import { VOLUME_REASONS } from './volumes.ts';

// Every reason that a condition may have. Users match on them, so none is ever renamed.

const GROUPS = [
  ANY_KIND_REASONS,
  CLUSTER_REASONS,
  FAILOVER_REASONS,
  FAILOVER_HOST_REASONS,
  CLOUD_MACHINE_REASONS,
  HOST_REASONS,
  ERASE_REASONS,
  DISK_HEALTH_REASONS,
  BARE_METAL_MACHINE_REASONS,
  BARE_METAL_TEMPLATE_REASONS,
  IP_RANGE_REASONS,
  IP_ADDRESS_REASONS,
  REMEDIATION_REASONS,
  ...NAT_GATEWAY_REASONS,
  ...CLOUD_PROVIDER_REASONS,
  ...VOLUME_REASONS,
  ...REASONS_OF_SEVERAL_KINDS,
] as const;

type NamesWith<E extends Effect, R = (typeof GROUPS)[number]['reasons']> = R extends unknown
  ? { [Name in keyof R]: R[Name] extends Explanation<E> ? Name : never }[keyof R]
  : never;

export type StallReason = NamesWith<'stalls' | 'waitsThenStalls'>;
export type WaitReason = NamesWith<'waits' | 'waitsThenStalls'>;
/** Those that say that all is well need no explanation. */
export type ReportReason =
  | NamesWith<'reports'>
  | ('Ready' | 'NotPaused' | 'Disabled' | 'Available' | 'Provisioned' | 'Cordoned' | 'HeldForPool')
  | ('Healthy' | 'InRange' | 'OnLink' | 'Coupled' | 'KeptForUncleanHost');

export const REASONS = GROUPS.flatMap(({ kinds, reasons }) =>
  Object.entries<Explanation>(reasons).map(([name, explanation]) => ({ name, kinds, ...explanation })),
);

const STALLS = new Set<unknown>(REASONS.flatMap(({ name, effect }) => (effect === 'stalls' ? name : [])));

/** For a reason that was stored, or that a script gave. */
export function isStallReason(text: string | undefined): text is StallReason {
  return STALLS.has(text);
}
