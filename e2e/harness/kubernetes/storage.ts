import type { KubeObject, Resource } from '../../../operator/objects.ts';
import type { Written } from './kube.ts';

// A workload cluster's objects for persistent volumes, and manifests as in the chart of Hetzner's CSI driver.

export const CSI_DRIVER = 'csi.hetzner.cloud';
export const LOCATION_LABEL = `${CSI_DRIVER}/location`;
export const DEFAULT_CLASS = 'hcloud-volumes';
const STORAGE_API = 'storage.k8s.io/v1';

export interface Pod extends KubeObject {
  spec: { nodeName?: string; volumes?: { persistentVolumeClaim?: { claimName: string } }[] };
  status: { phase: string };
}
export const Pod: Resource<Pod> = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };

export const StatefulSet: Resource = { apiVersion: 'apps/v1', kind: 'StatefulSet', plural: 'statefulsets' };

export interface Claim extends KubeObject {
  spec: { volumeName?: string; resources: { requests: { storage: string } } };
  status: {
    phase: string;
    capacity?: { storage: string };
    conditions?: { type: string; status: string; message?: string }[];
    allocatedResources?: { storage: string };
    allocatedResourceStatuses?: { storage?: string };
  };
}
export const Claim: Resource<Claim> = {
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  plural: 'persistentvolumeclaims',
};

export interface PersistentVolume extends KubeObject {
  spec: { capacity: { storage: string }; csi?: { driver: string; volumeHandle: string } };
  status: { phase: string };
}
export const PersistentVolume: Resource<PersistentVolume> = {
  apiVersion: 'v1',
  kind: 'PersistentVolume',
  plural: 'persistentvolumes',
  clusterScoped: true,
};

export interface VolumeAttachment extends KubeObject {
  spec: { attacher: string; nodeName: string; source: { persistentVolumeName?: string } };
  status: {
    attached: boolean;
    attachmentMetadata?: { devicePath?: string };
    attachError?: { message: string };
    detachError?: { message: string };
  };
}

function ofStorageApi<T extends KubeObject>(kind: string, plural: string): Resource<T> {
  return { apiVersion: STORAGE_API, kind, plural, clusterScoped: true };
}

export const VolumeAttachment: Resource<VolumeAttachment> = ofStorageApi('VolumeAttachment', 'volumeattachments');
export const StorageClass: Resource = ofStorageApi('StorageClass', 'storageclasses');
export const CSINode: Resource = ofStorageApi('CSINode', 'csinodes');

export function csiDriver(): Written {
  const spec = {
    attachRequired: true,
    fsGroupPolicy: 'File',
    podInfoOnMount: true,
    seLinuxMount: true,
    volumeLifecycleModes: ['Persistent'],
  };
  return { apiVersion: STORAGE_API, kind: 'CSIDriver', metadata: { name: CSI_DRIVER }, spec };
}

/** Only `hcloud-volumes` is the cluster's default. */
export function storageClass(name = DEFAULT_CLASS, fields: object = {}): Written {
  const annotations = { 'storageclass.kubernetes.io/is-default-class': String(name === DEFAULT_CLASS) };
  return {
    apiVersion: STORAGE_API,
    kind: 'StorageClass',
    metadata: { name, annotations },
    provisioner: CSI_DRIVER,
    volumeBindingMode: 'WaitForFirstConsumer',
    allowVolumeExpansion: true,
    reclaimPolicy: 'Delete',
    ...fields,
  };
}

export interface ClaimOptions {
  /** Default: 10Gi. */
  size?: string;
  volumeMode?: 'Filesystem' | 'Block';
  /** Any other field of the claim's spec. */
  [field: string]: unknown;
}

export function claim(name: string, { size = '10Gi', ...fields }: ClaimOptions = {}): Written {
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: size } }, ...fields };
  return { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name }, spec };
}

function podSpec(claimNames: string[], volumeMode?: string): object {
  const uses =
    volumeMode === 'Block'
      ? { volumeDevices: claimNames.map((name) => ({ name, devicePath: `/dev/${name}` })) }
      : { volumeMounts: claimNames.map((name) => ({ name, mountPath: `/${name}` })) };
  return { containers: [{ name: 'main', image: 'none', ...uses }], automountServiceAccountToken: false };
}

/** A pod on claims that exist. `fields` go into its spec. */
export function pod(
  name: string,
  claimNames: string[],
  { volumeMode, ...fields }: { volumeMode?: ClaimOptions['volumeMode']; [field: string]: unknown } = {},
): Written {
  const volumes = claimNames.map((claimName) => ({ name: claimName, persistentVolumeClaim: { claimName } }));
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name },
    spec: { ...podSpec(claimNames, volumeMode), volumes, ...fields },
  };
}

/** Its pods are `NAME-0` and so on, and their claims `data-NAME-0`. */
export function statefulSet(name: string, replicas = 1, claimOptions: ClaimOptions = {}): Written {
  const labels = { app: name };
  const spec = {
    replicas,
    podManagementPolicy: 'Parallel',
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: podSpec(['data'], claimOptions.volumeMode) },
    volumeClaimTemplates: [claim('data', claimOptions)],
  };
  return { apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name }, spec };
}
