import assert from 'node:assert/strict';
import type { Written } from '../../harness/kubernetes/kube.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import { fillTemplate } from '../../harness/release.ts';
import type { KubeadmConfig } from './bootstrap-data.ts';
import type { Mirror } from './mirror.ts';
import { PUBLIC, VSWITCH } from './network.ts';

export interface Template {
  hetznerCluster: Written;
  machineSpec: { installImage: object };
  kubeadmConfig: KubeadmConfig;
}

export const CLOUD_SSH_KEY = 'admin';

/** The released hybrid template's cluster and dedicated workers, filled in as clusterctl would. */
export function readTemplate(mirror: Mirror): Template {
  const variables: Record<string, string> = {
    CLUSTER_NAME: CLUSTER,
    KUBERNETES_VERSION: mirror.version,
    KUBERNETES_BINARY_MIRROR: mirror.url,
    CONTROL_PLANE_MACHINE_COUNT: '1',
    WORKER_MACHINE_COUNT: '0',
    HCLOUD_SSH_KEY: CLOUD_SSH_KEY,
    METADATA_SERVICE_IP: '192.0.2.254',
    OPERATOR_SOURCE_RANGES: `${PUBLIC.gateway}/32`,
    HETZNER_SWRAID: '1',
    HETZNER_VLAN_ID: String(VSWITCH.vlanID),
    HETZNER_VSWITCH_RANGE: VSWITCH.range,
  };
  const objects = fillTemplate('cluster-template-hybrid.yaml', variables);
  const find = (kind: string, name: string): Written =>
    objects.find((object) => object.kind === kind && object.metadata.name === name) ??
    assert.fail(`No ${kind} ${name}`);
  const workerSpec = <T>(kind: string): T =>
    (find(kind, `${CLUSTER}-dedicated`).spec as { template: { spec: T } }).template.spec;
  return {
    hetznerCluster: find('HetznerCluster', CLUSTER),
    machineSpec: workerSpec('HetznerBareMetalMachineTemplate'),
    kubeadmConfig: workerSpec('KubeadmConfigTemplate'),
  };
}
