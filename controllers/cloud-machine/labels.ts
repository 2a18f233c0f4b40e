import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { isControlPlane } from '../../domain/clusters/owners.ts';
import {
  CAPH_CLUSTER_PREFIX,
  clusterLabels,
  MACHINE_LABEL,
  MACHINE_TYPE_LABEL,
  OUR_PREFIX,
  shortened,
} from '../../domain/ownership/labels.ts';
import type { Labels } from '../../hetzner/cloud/collection.ts';
import { type KubeObject, setEntry } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';

/** The keys of `spec.labels` that the server has been given, so that one which leaves the spec can be taken off. */
const GIVEN_KEYS_ANNOTATION = 'capi.syself.com/server-labels';

const WORD = '[a-zA-Z0-9]([\\w.-]{0,61}[a-zA-Z0-9])?';
const KEY = new RegExp(`^([a-z0-9][a-z0-9.-]{0,252}/)?${WORD}$`);
const VALUE = new RegExp(`^(${WORD})?$`);

/** The labels that prove a server to be this machine's. */
export function identityLabels(cluster: HetznerCluster, { metadata }: HCloudMachine): Labels {
  return { ...clusterLabels(cluster), [MACHINE_LABEL]: shortened(metadata.name) };
}

function isOurKey(key: string): boolean {
  const prefixes = [CAPH_CLUSTER_PREFIX, OUR_PREFIX];
  return [MACHINE_LABEL, MACHINE_TYPE_LABEL].includes(key) || prefixes.some((prefix) => key.startsWith(prefix));
}

function checkedSpecLabels({ spec: { labels = {} } }: HCloudMachine): Labels {
  for (const [key, value] of Object.entries(labels)) {
    const refuse = (problem: string): Error => new Stalled('LabelsInvalid', `spec.labels["${key}"] ${problem}`);
    if (isOurKey(key) || key.startsWith('hetzner.cloud/')) throw refuse('is reserved: choose another key');
    if (KEY.test(key) && VALUE.test(value)) continue;
    throw refuse('is not a Hetzner label: use at most 63 letters and digits, with -, _ or . only between them');
  }
  return labels;
}

function givenKeys({ metadata }: HCloudMachine): string[] {
  return metadata.annotations?.[GIVEN_KEYS_ANNOTATION]?.split(',') ?? [];
}

/**
 * Notes the keys of `spec.labels` in the annotation. Before a write to Hetzner, pass `isAdding` to keep the old keys
 * too, since the write may fail. After the write, leave it out to drop them.
 */
export function noteGivenKeys(draft: HCloudMachine, isAdding = false): void {
  const keys = new Set([...Object.keys(draft.spec.labels ?? {}), ...(isAdding ? givenKeys(draft) : [])]);
  setEntry(draft, 'annotations', GIVEN_KEYS_ANNOTATION, [...keys].sort().join(',') || undefined);
}

/** All that the server should have. Labels that others have added stay. */
export function wantedLabels(
  cluster: HetznerCluster,
  machine: HCloudMachine,
  owner: KubeObject,
  current: Labels = {},
): Labels {
  return {
    ...Object.fromEntries(Object.entries(current).filter(([key]) => !givenKeys(machine).includes(key))),
    ...checkedSpecLabels(machine),
    ...identityLabels(cluster, machine),
    [MACHINE_TYPE_LABEL]: isControlPlane(owner) ? 'control_plane' : 'worker',
  };
}

export function hasSetLabel(machine: HCloudMachine, key: string): boolean {
  return isOurKey(key) || givenKeys(machine).includes(key);
}
