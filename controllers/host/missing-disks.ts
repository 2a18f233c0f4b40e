import { missingProtectedDisks } from '../../domain/hosts/protected-disks.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { Stalled } from '../../operator/outcomes.ts';
import type { HostScope } from './scope.ts';
import { degradedRaid } from './system-disks.ts';

const PROTECTED = 'ProtectedDisksPresent';
const SYSTEM = 'SystemDisksPresent';
export const DISK_CONDITIONS = [PROTECTED, SYSTEM];

/** These conditions do not affect Ready, since a node runs on without the disks. Each exists only while it is False. */
export function reportMissingDisks(host: HostScope): void {
  const isRunning = host.lifecycleState === 'provisioned';
  report(host, PROTECTED, missingProtectedDisks(host.object));
  report(host, SYSTEM, isRunning ? degradedRaid(host) : undefined);
}

function report({ scope }: HostScope, type: string, finding: Stalled | undefined): void {
  if (finding && conditionOf(scope.object, type)?.message !== finding.message)
    scope.warn(finding.reason, finding.message);
  scope.setCondition(type, finding && scope.conditionFor(finding));
}
