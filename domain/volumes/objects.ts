import { quantityToScalar } from '@kubernetes/client-node/dist/util.js';
import type { Condition } from '../../operator/conditions.ts';
import { defineIndex } from '../../operator/indexes.ts';
import { MIB } from '../../operator/limits.ts';
import { type KubeObject, type ObjectMeta, withoutVersion } from '../../operator/objects.ts';
import type { CachedResource } from '../../operator/store.ts';

// A workload cluster's storage objects. Its tenant writes them, so nothing in them is proof, and the caches keep only
// what is read. Names without our prefix are those of Kubernetes' CSI sidecars, so either can take over from the other.

export const DRIVER = 'csi.hetzner.cloud';
export const LOCATION_KEY = `${DRIVER}/location`;

export const PROVISIONER_FINALIZER = 'external-provisioner.volume.kubernetes.io/finalizer';
export const ATTACHER_FINALIZER = 'external-attacher/csi-hetzner-cloud';
/** On a claim from before its volume is created until its PersistentVolume exists, so that no volume is left behind. */
export const PROVISIONING_FINALIZER = 'capi.syself.com/provisioning';

const PROVISIONER_ANNOTATIONS = [
  'volume.kubernetes.io/storage-provisioner',
  'volume.beta.kubernetes.io/storage-provisioner',
];
const CLASS_ANNOTATION = 'volume.beta.kubernetes.io/storage-class';
export const SELECTED_NODE_ANNOTATION = 'volume.kubernetes.io/selected-node';
export const PROVISIONED_BY_ANNOTATION = 'pv.kubernetes.io/provisioned-by';
export const NODE_ID_ANNOTATION = 'csi.alpha.kubernetes.io/node-id';
/** A PersistentVolume's own UID, once it has been seen with its claim. A copy from a backup has another UID. */
export const SEEN_BOUND_ANNOTATION = 'capi.syself.com/seen-bound';

export const GIB = 2 ** 30;

type Storage = { storage?: string };

export interface Claim extends KubeObject {
  spec: {
    accessModes?: string[];
    resources?: { requests?: Storage };
    storageClassName?: string;
    volumeName?: string;
    volumeMode?: string;
    selector?: object;
    dataSourceRef?: { kind: string };
    volumeAttributesClassName?: string;
  };
  status?: {
    phase?: string;
    capacity?: Storage;
    allocatedResources?: Storage;
    allocatedResourceStatuses?: Storage;
    conditions?: Condition[];
  };
}

export interface SecretReference {
  namespace: string;
  name: string;
}

export interface PersistentVolume extends KubeObject {
  spec: {
    accessModes?: string[];
    capacity?: Storage;
    claimRef?: { namespace: string; name: string; uid?: string };
    persistentVolumeReclaimPolicy?: string;
    csi?: { driver: string; volumeHandle: string };
  };
  status?: { phase?: string };
}

interface VolumeError {
  message: string;
  time: string;
}

export interface VolumeAttachment extends KubeObject {
  spec: { attacher: string; nodeName: string; source: { persistentVolumeName?: string } };
  status?: {
    attached: boolean;
    attachmentMetadata?: { devicePath?: string };
    attachError?: VolumeError;
    detachError?: VolumeError;
  };
}

export interface StorageClass extends KubeObject {
  provisioner: string;
  parameters?: Record<string, string>;
  reclaimPolicy?: string;
  mountOptions?: string[];
  volumeBindingMode?: string;
  allowedTopologies?: { matchLabelExpressions?: { key: string; values: string[] }[] }[];
}

function trimmed(object: KubeObject, keptAnnotations: string[] = []): KubeObject {
  const { name, namespace, uid, resourceVersion, creationTimestamp, deletionTimestamp, finalizers } = object.metadata;
  const kept = Object.entries(object.metadata.annotations ?? {}).filter(([key]) => keptAnnotations.includes(key));
  const annotations = Object.fromEntries(kept.map(([key, value]) => [key, value.slice(0, 253)]));
  const metadata = { name, namespace, uid, resourceVersion, creationTimestamp, deletionTimestamp, finalizers };
  return { apiVersion: object.apiVersion, kind: object.kind, metadata: { ...metadata, annotations } };
}

export const Claim: CachedResource<Claim> = {
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  plural: 'persistentvolumeclaims',
  caching: {
    // Any namespace's user can fill it, and must not keep other namespaces from their volumes by that.
    capacity: { objects: 10_000, bytes: 16 * MIB, authorOf: ({ metadata }) => metadata.namespace },
    // The conditions are our own reports.
    wakesOn: (claim) => withoutVersion({ ...claim, status: { ...claim.status, conditions: undefined } }),
    trim: (claim) => ({
      ...trimmed(claim, [...PROVISIONER_ANNOTATIONS, CLASS_ANNOTATION, SELECTED_NODE_ANNOTATION]),
      spec: { ...claim.spec, selector: claim.spec.selector && {} },
      status: claim.status,
    }),
  },
};

export const PersistentVolume: CachedResource<PersistentVolume> = {
  apiVersion: 'v1',
  kind: 'PersistentVolume',
  plural: 'persistentvolumes',
  clusterScoped: true,
  caching: {
    capacity: { objects: 10_000, bytes: 16 * MIB },
    wakesOn: withoutVersion,
    trim(volume) {
      const { accessModes, capacity, claimRef, persistentVolumeReclaimPolicy, csi } = volume.spec;
      if (csi?.driver !== DRIVER) return { ...trimmed(volume), spec: {} };
      const source = { driver: DRIVER, volumeHandle: csi.volumeHandle.slice(0, 128) };
      return {
        ...trimmed(volume, [SEEN_BOUND_ANNOTATION]),
        spec: { accessModes, capacity, claimRef, persistentVolumeReclaimPolicy, csi: source },
        status: { phase: volume.status?.phase },
      };
    },
  },
};

export const VolumeAttachment: CachedResource<VolumeAttachment> = {
  apiVersion: 'storage.k8s.io/v1',
  kind: 'VolumeAttachment',
  plural: 'volumeattachments',
  clusterScoped: true,
  caching: {
    capacity: { objects: 10_000, bytes: 16 * MIB },
    // The errors are our own reports.
    wakesOn: (attachment) => withoutVersion({ ...attachment, status: attachment.status?.attached }),
    trim(attachment) {
      const { attacher, nodeName, source } = attachment.spec;
      return {
        ...trimmed(attachment, [NODE_ID_ANNOTATION]),
        spec: { attacher, nodeName, source: { persistentVolumeName: source.persistentVolumeName } },
        status: attacher === DRIVER ? attachment.status : undefined,
      };
    },
  },
};

export const StorageClass: CachedResource<StorageClass> = {
  apiVersion: 'storage.k8s.io/v1',
  kind: 'StorageClass',
  plural: 'storageclasses',
  clusterScoped: true,
  caching: {
    capacity: { objects: 1000, bytes: 2 * MIB },
    trim: (one) => ({ ...(one.provisioner === DRIVER && one), ...trimmed(one), provisioner: one.provisioner }),
  },
};

export const byVolumeID = defineIndex<PersistentVolume>(volumeIDOf);
export const byPersistentVolume = defineIndex<VolumeAttachment>(({ spec }) => spec.source.persistentVolumeName);
export const byProvisionedName = defineIndex<Claim>(provisionedNameOf);

export function isOfDriver({ spec }: PersistentVolume): boolean {
  return spec.csi?.driver === DRIVER;
}

/** Undefined if the handle is no ID. */
export function volumeIDOf(volume: PersistentVolume): number | undefined {
  const handle = volume.spec.csi?.volumeHandle.trim() ?? '';
  return isOfDriver(volume) && /^\d{1,15}$/.test(handle) ? Number(handle) : undefined;
}

/** The name of the volume and the PersistentVolume that are provisioned for a claim. */
export function provisionedNameOf({ metadata }: Claim): string {
  return `pvc-${metadata.uid}`;
}

/** Kubernetes has found no PersistentVolume for it, and has asked the driver for one. */
export function awaitsProvisioning({ metadata, spec }: Claim): boolean {
  const [provisioner] = PROVISIONER_ANNOTATIONS.flatMap((key) => metadata.annotations?.[key] ?? []);
  return provisioner === DRIVER && !spec.volumeName && !metadata.deletionTimestamp;
}

export function classNameOf({ metadata, spec }: Claim): string {
  return metadata.annotations?.[CLASS_ANNOTATION] ?? spec.storageClassName ?? '';
}

export function hasFinalizer({ metadata }: { metadata: ObjectMeta }, finalizer: string): boolean {
  return metadata.finalizers?.includes(finalizer) ?? false;
}

/** The API server has checked the quantity and made it canonical. One that it has let through counts as no size. */
export function bytesOf(resources: Storage | undefined): number {
  try {
    return Number(quantityToScalar(resources?.storage?.slice(0, 64) ?? ''));
  } catch {
    return 0;
  }
}
