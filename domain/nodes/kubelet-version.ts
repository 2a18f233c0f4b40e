import type { Machine } from '../../api/cluster-api.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { Reconciled, Scope } from '../../operator/scope.ts';

// Cluster API calls a Machine up to date by its spec alone, whichever kubelet its bootstrap data has installed.

/**
 * This condition is present only while it is false. It does not affect Ready, since the node reports its own version.
 */
export const VERSION_CONDITION = 'KubeletVersionMatches';

/** Such as `1.34.3`, with no prefix and none of a distribution's suffixes. */
function releaseIn(version: string | undefined): string | undefined {
  return /^v?(\d{1,3}\.\d{1,3}\.\d{1,3})/.exec(version?.trim() ?? '')?.[1];
}

export function reportKubeletVersion<T extends Reconciled>(scope: Scope<T>, machine: Machine | undefined): void {
  const [wanted, running] = [releaseIn(machine?.spec.version), releaseIn(machine?.status?.nodeInfo?.kubeletVersion)];
  if (!wanted || !running || wanted === running) return scope.setCondition(VERSION_CONDITION);
  const cause = `The Node runs the kubelet v${running}, but its Machine's spec.version is v${wanted}`;
  const message = `${cause}: roll out machines whose image or bootstrap data installs v${wanted}`;
  const reason = 'KubeletVersionMismatch';
  if (conditionOf(scope.object, VERSION_CONDITION)?.message !== message) scope.warn(reason, message);
  scope.setCondition(VERSION_CONDITION, { isTrue: false, reason, message });
}
