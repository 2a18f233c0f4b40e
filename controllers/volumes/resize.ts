import { perform } from '../../domain/ownership/converge.ts';
import { bytesOf, type Claim, isOfDriver, PersistentVolume } from '../../domain/volumes/objects.ts';
import { sizeFor } from '../../domain/volumes/request.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { reserve } from './limits.ts';
import { type VolumeScope, volumeMissing } from './scope.ts';

// Grows a claim's volume, with the statuses and conditions of Kubernetes' external resizer. The kubelet does the rest.

type ClaimScope = VolumeScope<Claim>;

const RESIZING = 'Resizing';
const FILE_SYSTEM_PENDING = 'FileSystemResizePending';
const FAILED = 'ControllerResizeError';

function stageOf({ status }: Claim): string {
  return status?.allocatedResourceStatuses?.storage ?? '';
}

/** Whether it has less than it asks for, or a resize of ours is unfinished. */
export function awaitsResize(claim: Claim): boolean {
  const { spec, status } = claim;
  const isShort = bytesOf(spec.resources?.requests) > bytesOf(status?.capacity);
  return status?.phase === 'Bound' && (isShort || stageOf(claim).startsWith('Controller'));
}

export async function resize(scope: ClaimScope): Promise<void> {
  const claim = scope.object;
  const persistentVolume = scope.get(PersistentVolume, claim.spec.volumeName ?? '');
  if (!persistentVolume || !isOfDriver(persistentVolume) || persistentVolume.spec.claimRef?.uid !== claim.metadata.uid)
    return;
  // A further resize waits until the kubelet has finished this one.
  const isPending = claim.status?.conditions?.some(({ type }) => type === FILE_SYSTEM_PENDING);
  if (stageOf(claim).startsWith('Node') || (isPending && !stageOf(claim))) return;

  const isTooSmall = bytesOf(claim.spec.resources?.requests) > bytesOf(persistentVolume.spec.capacity);
  const { capacity } = (isTooSmall ? await grow(scope, persistentVolume) : persistentVolume).spec;
  // The request may have been lowered again after a refusal.
  if (bytesOf(capacity) <= bytesOf(claim.status?.capacity)) return setStage(scope, undefined, {});
  const message = 'Waiting for a pod to use the volume, so that its file system can be grown';
  await setStage(scope, 'NodeResizePending', { [RESIZING]: '', [FILE_SYSTEM_PENDING]: message });
  scope.event('Normal', 'FileSystemResizeRequired', message);
}

async function grow(scope: ClaimScope, persistentVolume: PersistentVolume): Promise<PersistentVolume> {
  try {
    const size = sizeFor(scope.object);
    const cloud = await scope.openCloud();
    const listed = await scope.volumeOf(cloud, persistentVolume);
    if (!listed) throw volumeMissing(persistentVolume);
    if (listed.size < size) await reserve(scope.owner, cloud.project, { name: listed.name, size });
    const change = { reason: 'VolumeResized', what: `grow volume ${listed.id} to ${size} GB` };
    const heldBack = cloud.backoff.heldBack(scope.owner, change);
    if (heldBack) throw heldBack;
    await setStage(scope, 'ControllerResizeInProgress', { [RESIZING]: '' });
    const current = await scope.reread(cloud, listed);
    const grown =
      current.size < size
        ? await perform(cloud, { ...change, apply: ({ volumes }) => volumes.resize(current, size) })
        : current;
    return await scope.workload.update(PersistentVolume, persistentVolume, (draft) => {
      draft.spec.capacity = { storage: `${grown.size}Gi` };
    });
  } catch (error) {
    const known = scope.owner.explain(error);
    // In this stage, Kubernetes lets the user lower the request again.
    if (known instanceof Stalled)
      await setStage(scope, 'ControllerResizeInfeasible', { [RESIZING]: '', [FAILED]: known.message });
    throw error;
  }
}

/** `conditions` has the message for each of the resize's conditions that is to be true. */
function setStage(scope: ClaimScope, stage: string | undefined, conditions: Record<string, string>): Promise<void> {
  return scope.update((draft) => {
    const earlier = draft.status?.conditions ?? [];
    const ours = Object.entries(conditions).map(([type, message]) => ({
      lastTransitionTime: scope.owner.clock.stampInSeconds(),
      ...earlier.find((condition) => condition.type === type),
      type,
      status: 'True',
      ...(message && { message }),
    }));
    draft.status = {
      ...draft.status,
      conditions: [...earlier.filter(({ type }) => ![RESIZING, FILE_SYSTEM_PENDING, FAILED].includes(type)), ...ours],
      allocatedResources: { ...draft.status?.allocatedResources, storage: draft.spec.resources?.requests?.storage },
      allocatedResourceStatuses: { ...draft.status?.allocatedResourceStatuses, storage: stage },
    };
  }, 'status');
}
