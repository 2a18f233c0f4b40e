import type { DiskErase } from '../../api/disk-erase.ts';
import { ABANDON_ANNOTATION, ERASE_ANNOTATION, WIPE_DISK_ANNOTATION } from '../../api/names.ts';
import { isStallReason } from '../../api/reasons/all.ts';
import { confirmedUntil, renewalOf, wasSetInUse, whyUnconfirmed } from '../../domain/hosts/confirmations.ts';
import { describeErase, entriesForAll, isErasePending } from '../../domain/hosts/erase.ts';
import { isInspectionDue } from '../../domain/hosts/lifecycle.ts';
import { protectedWwnsOf } from '../../domain/hosts/protected-disks.ts';
import { valueOf } from '../../domain/hosts/requests.ts';
import { type ConditionState, conditionOf } from '../../operator/conditions.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { entriesOf } from './disk-wipe.ts';
import { notListed } from './listing.ts';
import type { HostScope } from './scope.ts';
import type { Transition } from './transition.ts';

// The annotation erase, outside the state `erasing`: when it may begin, what it holds up, and how it shows.

export const ERASED_CONDITION = 'DisksErased';
const WAY_OUT = `To go on without an erase, remove the annotation ${ERASE_ANNOTATION}`;

/** The user has given up on a host that is being deleted, as for a server that is dead. */
export function isGivenUp(host: HostScope): boolean {
  return host.isAbandoned && host.object.metadata.deletionTimestamp !== undefined;
}

export function isToBeErased(host: HostScope): boolean {
  return isErasePending(host.object) && !isGivenUp(host);
}

/** The record of the erase that the annotation asks for now, if that has begun. */
export function presentErase(host: HostScope): DiskErase | undefined {
  const { erase } = host.state;
  return isErasePending(host.object) && erase?.request === valueOf(host.object, ERASE_ANNOTATION) ? erase : undefined;
}

function renewal(host: HostScope): string {
  return renewalOf(host.object, ERASE_ANNOTATION, entriesOf(host, ERASE_ANNOTATION)?.join(' ') || 'all');
}

/** Why the annotation may not cover what the disks hold now, as far as that shows without reading them. */
export function doubtAboutErase({ object, spec }: HostScope): string | undefined {
  if (!confirmedUntil(object, ERASE_ANNOTATION))
    return `${whyUnconfirmed(object, ERASE_ANNOTATION)}, so it may be older than the data`;
  // A rollout may free the host months later, for a successor that counts on the data.
  const isRetired = spec.cordoned || object.metadata.deletionTimestamp;
  return wasSetInUse(object, ERASE_ANNOTATION) && !isRetired
    ? 'was set while a machine had the host, which is not cordoned'
    : undefined;
}

/** For a free host with a pending erase. Throws while that cannot begin. */
export function beginErase(host: HostScope): Transition {
  const { scope, state } = host;
  const { failureReason, failureMessage } = presentErase(host) ?? {};
  if (failureMessage) {
    const reason = isStallReason(failureReason) ? failureReason : 'EraseFailed';
    throw new Stalled(reason, `${failureMessage}. To try again, set ${renewal(host)}. ${WAY_OUT}`);
  }
  const doubt = doubtAboutErase(host);
  if (doubt) {
    const remedy = `If the data may go, set ${renewal(host)}. ${WAY_OUT}`;
    throw new Stalled('EraseOutdated', `No erase begins, since ${ERASE_ANNOTATION} ${doubt}. ${remedy}`);
  }
  host.assertNotInMaintenance();
  if (scope.status.robot?.listed === false) throw new Stalled('ServerNotFound', `${notListed(host)}. ${WAY_OUT}`);
  const hetznerClusterRef = state.heldFor ? state.hetznerClusterRef : host.listedFor?.metadata.name;
  if (!hetznerClusterRef) {
    const cause = `An erase needs an active HetznerCluster here that has sshKeys.robotRescueSecretRef, and whose Robot login works`;
    throw new Stalled('EraseNeedsCluster', `${cause}. ${WAY_OUT}`);
  }
  const request = valueOf(host.object, ERASE_ANNOTATION);
  const erase = { request, startedAt: scope.clock.stamp(), disks: knownDisks(host) };
  return {
    to: 'erasing',
    changes: { hetznerClusterRef, erase, errorCount: 0 },
    event: { reason: 'EraseStarted', message: `Booting the rescue system, for ${ERASE_ANNOTATION}="${request}"` },
  };
}

/** `all` must account for every disk of the last reading, unless a technician has had the server since. */
function knownDisks(host: HostScope): DiskErase['disks'] {
  const { state, object } = host;
  const entries = entriesOf(host, ERASE_ANNOTATION) ?? [];
  if (entries.join() === 'all')
    return isInspectionDue(state) ? [] : entriesForAll(state.hardwareDetails?.storage ?? [], protectedWwnsOf(object));
  const isNamed = (name = ''): boolean => entries.includes(name.toLowerCase());
  return state.erase?.disks.filter((one) => one.erasedAt && !isNamed(one.name) && !isNamed(one.serialNumber)) ?? [];
}

/** A failed erase that has been withdrawn may be asked for again under the same value. */
export function forgetWithdrawnErase(host: HostScope): void {
  const { erase } = host.state;
  if (erase?.request !== undefined && !presentErase(host)) host.stageState({ erase: { ...erase, request: undefined } });
}

/** Call last before a free host goes. Whoever has set one of these annotations counts on the data being gone. */
export function assertNoDataPromisedGone(host: HostScope): void {
  const pending = [ERASE_ANNOTATION, WIPE_DISK_ANNOTATION].find((annotation) => host.isAskedTo(annotation));
  if (!pending) return;
  if (isGivenUp(host)) {
    const cause = `The host goes with ${pending} not carried out, as ${ABANDON_ANNOTATION} asks`;
    return host.scope.warn('EraseCalledOff', `${cause}. Server ${host.spec.serverID} may still hold data`);
  }
  const setting = renewalOf(host.object, ERASE_ANNOTATION, entriesOf(host, WIPE_DISK_ANNOTATION)?.join(' ') || 'all');
  const cause = `Nothing has been wiped, since ${WIPE_DISK_ANNOTATION} acts only before an install`;
  const remedy = `To erase the disks before the host goes, set ${setting}. To leave the data, remove ${WIPE_DISK_ANNOTATION}`;
  throw new Stalled('WipeDiskPending', `${cause}. ${remedy}`);
}

/** `failure` is what has ended the reconcile, if anything. The condition does not affect Ready. */
export function reportErase(host: HostScope, failure: unknown): void {
  const { scope } = host;
  const condition = conditionFor(host, failure);
  const isNews = conditionOf(scope.object, ERASED_CONDITION)?.message !== condition?.message;
  if (isNews && condition?.reason === 'EraseNeedsFreeHost') scope.warn(condition.reason, condition.message ?? '');
  scope.setCondition(ERASED_CONDITION, condition);
}

function conditionFor(host: HostScope, failure: unknown): ConditionState | undefined {
  const { scope, spec, state, object } = host;
  if (!isErasePending(object)) {
    const { erase } = state;
    return erase?.finishedAt
      ? { isTrue: true, reason: 'Ready', message: describeErase(spec.serverID, erase) }
      : undefined;
  }
  if (!spec.consumerRef) return failure ? scope.conditionFor(failure) : { isTrue: false, reason: 'Erasing' };
  const cause = `Nothing is erased while the machine ${spec.consumerRef.name} has the host`;
  const remedy = `If the host is cordoned (spec.cordoned), the erase begins once that Machine is deleted. ${WAY_OUT}`;
  return { isTrue: false, reason: 'EraseNeedsFreeHost', message: `${cause}. ${remedy}` };
}
