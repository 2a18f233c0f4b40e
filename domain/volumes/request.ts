import { createHash } from 'node:crypto';
import { MAX_VOLUME_GB, MIN_VOLUME_GB, type Volume } from '../../hetzner/cloud/volumes.ts';
import { keyOf, type Manifest } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import {
  bytesOf,
  type Claim,
  classNameOf,
  DRIVER,
  GIB,
  LOCATION_KEY,
  type PersistentVolume,
  PROVISIONED_BY_ANNOTATION,
  PROVISIONER_FINALIZER,
  provisionedNameOf,
  type StorageClass,
} from './objects.ts';
import type { Parameters } from './parameters.ts';

// What a claim asks for, whether Hetzner can do it, and the PersistentVolume that answers it.

const SINGLE_NODE_MODES = ['ReadWriteOnce', 'ReadWriteOncePod'];
const COPIED_KINDS = ['VolumeSnapshot', 'PersistentVolumeClaim'];

function unsupported(cause: string, remedy: string): Stalled {
  return new Stalled('VolumeRequestUnsupported', `${cause}: ${remedy}`);
}

/** Another data source is for a volume populator, which makes a claim of its own. */
export function isForPopulator({ spec }: Claim): boolean {
  return spec.dataSourceRef !== undefined && !COPIED_KINDS.includes(spec.dataSourceRef.kind);
}

export function assertSingleNode({ kind, spec }: Claim | PersistentVolume): void {
  const shared = spec.accessModes?.find((mode) => !SINGLE_NODE_MODES.includes(mode));
  if (!shared) return;
  const cause = `A Hetzner volume serves one node at a time, so it cannot be ${shared}`;
  throw unsupported(cause, `give the ${kind} the access mode ReadWriteOnce`);
}

export function assertSupported(claim: Claim): void {
  const { dataSourceRef, selector, volumeAttributesClassName } = claim.spec;
  const without = (field: string): string => `create the claim again without ${field}`;
  assertSingleNode(claim);
  if (dataSourceRef) {
    throw unsupported('Hetzner has no snapshots or clones of volumes', `${without('dataSource')}, and copy the data`);
  }
  if (selector) throw unsupported('A claim with a selector only binds to an existing volume', without('selector'));
  if (volumeAttributesClassName) {
    throw unsupported("Hetzner's volumes have no attributes to set", without('volumeAttributesClassName'));
  }
}

/** The size in Hetzner's GB that covers the claim. */
export function sizeFor({ spec }: Claim): number {
  const size = Math.max(Math.ceil(bytesOf(spec.resources?.requests) / GIB), MIN_VOLUME_GB);
  if (size <= MAX_VOLUME_GB) return size;
  throw unsupported(`Hetzner's largest volume has ${MAX_VOLUME_GB}Gi`, 'lower spec.resources.requests.storage');
}

/** A cloud Node has its location under both keys. */
const LOCATION_KEYS = [LOCATION_KEY, 'topology.kubernetes.io/region'];
const PROVIDED_BY_KEY = 'instance.hetzner.cloud/provided-by';

/** For a class that binds at once. Undefined if it allows every location. */
export function allowedLocationsOf({ metadata, allowedTopologies = [] }: StorageClass): string[] | undefined {
  const terms = allowedTopologies.map(({ matchLabelExpressions = [] }) => {
    const rules = matchLabelExpressions.filter(
      ({ key, values }) => key !== PROVIDED_BY_KEY || !values.includes('cloud'),
    );
    const unknown = rules.find(({ key }) => !LOCATION_KEYS.includes(key));
    if (unknown) {
      const cause = `StorageClass ${metadata.name} binds at once, and ${unknown.key} in allowedTopologies names no location`;
      throw new Stalled('StorageClassInvalid', `${cause}: create it again with the key ${LOCATION_KEY}`);
    }
    return rules[0]?.values.filter((value) => rules.every(({ values }) => values.includes(value)));
  });
  if (terms.length === 0 || terms.includes(undefined)) return undefined;
  return [...new Set(terms.flatMap((locations = []) => locations))];
}

/** The claims of a StatefulSet go round the locations by their ordinal, so that its replicas do not share one. */
export function spreadOver(locations: string[], { metadata }: Claim): string | undefined {
  const [, stem = '', ordinal = '0'] = /^(.*?)(?:-(\d{1,9}))?$/.exec(metadata.name) ?? [];
  // A pod's claims are named <template>-<set>-<ordinal>, and must share a location.
  const group = keyOf({ namespace: metadata.namespace, name: stem.split('-').at(-1) ?? '' });
  const start = createHash('sha256').update(group).digest().readUInt32BE();
  return locations.toSorted()[(start + Number(ordinal)) % locations.length];
}

/**
 * The same as Kubernetes' external provisioner writes for Hetzner's driver. With no parameters it gets no class, so
 * that no claim takes it for an encrypted one.
 */
export function persistentVolumeFor(
  claim: Claim,
  { id, size, location }: Volume,
  storageClass: StorageClass | undefined,
  parameters: Parameters | undefined,
): Manifest<PersistentVolume> {
  const { reclaimPolicy = 'Retain', mountOptions } = storageClass ?? {};
  const { fsType, fsFormatOptions, secrets = {} } = parameters ?? {};
  const { namespace, name, uid, resourceVersion } = claim.metadata;
  const { accessModes, volumeMode } = claim.spec;
  const spec = {
    accessModes,
    volumeMode,
    mountOptions,
    capacity: { storage: `${size}Gi` },
    storageClassName: parameters && classNameOf(claim),
    persistentVolumeReclaimPolicy: reclaimPolicy,
    claimRef: { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace, name, uid, resourceVersion },
    nodeAffinity: {
      required: {
        nodeSelectorTerms: [{ matchExpressions: [{ key: LOCATION_KEY, operator: 'In', values: [location.name] }] }],
      },
    },
    csi: {
      driver: DRIVER,
      volumeHandle: String(id),
      fsType: volumeMode === 'Block' ? undefined : fsType,
      volumeAttributes: { fsFormatOptions, 'storage.kubernetes.io/csiProvisionerIdentity': 'capi-hetzner' },
      controllerPublishSecretRef: secrets.controllerPublish,
      nodeStageSecretRef: secrets.nodeStage,
      nodePublishSecretRef: secrets.nodePublish,
      controllerExpandSecretRef: secrets.controllerExpand,
      nodeExpandSecretRef: secrets.nodeExpand,
    },
  };
  const annotations = {
    [PROVISIONED_BY_ANNOTATION]: DRIVER,
    'volume.kubernetes.io/provisioner-deletion-secret-name': secrets.provisioner?.name ?? '',
    'volume.kubernetes.io/provisioner-deletion-secret-namespace': secrets.provisioner?.namespace ?? '',
  };
  const finalizers = reclaimPolicy === 'Delete' ? [PROVISIONER_FINALIZER] : [];
  return { metadata: { name: provisionedNameOf(claim), annotations, finalizers }, spec };
}
