import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { CSI_BIN_DIR } from '../../harness/csi.ts';
import { METADATA } from './addresses.ts';
import type { LabCluster } from './cluster.ts';
import { CSI_PROGRAMS } from './images.ts';
import { IMAGE_REPOSITORY } from './mirror.ts';

const DRIVER = 'csi.hetzner.cloud';
const PROVIDED_BY = 'instance.hetzner.cloud/provided-by';
const KUBELET = '/var/lib/kubelet';

export function whyNoNodePlugin(): string | undefined {
  const folder = CSI_BIN_DIR;
  if (!folder) return 'CSI_BIN_DIR is not set';
  const missing = CSI_PROGRAMS.find((name) => !existsSync(join(folder, name)));
  return missing && `CSI_BIN_DIR has no ${missing}`;
}

/** The pod of Hetzner's chart with the values of docs/how-to/use-volumes.md, less its liveness probe. */
function nodePluginPod(): object {
  const socket = { name: 'plugin', mountPath: '/run/csi' };
  const registrar = {
    name: 'registrar',
    image: `${IMAGE_REPOSITORY}/csi-node-driver-registrar:1`,
    args: [`--kubelet-registration-path=${KUBELET}/plugins/${DRIVER}/socket`],
    volumeMounts: [socket, { name: 'registration', mountPath: '/registration' }],
  };
  const driver = {
    name: 'driver',
    image: `${IMAGE_REPOSITORY}/hcloud-csi-driver:1`,
    args: ['-node'],
    env: [
      { name: 'CSI_ENDPOINT', value: 'unix:///run/csi/socket' },
      { name: 'ENABLE_METRICS', value: 'false' },
      { name: 'ENABLE_PROVIDED_BY_TOPOLOGY', value: 'true' },
      // The real metadata service's address is compiled in. With a proxy, the driver dials only that.
      { name: 'HTTP_PROXY', value: `http://${METADATA}` },
    ],
    securityContext: { privileged: true },
    volumeMounts: [
      socket,
      { name: 'kubelet', mountPath: KUBELET, mountPropagation: 'Bidirectional' },
      { name: 'devices', mountPath: '/dev' },
    ],
  };
  return {
    hostNetwork: true,
    nodeSelector: { [PROVIDED_BY]: 'cloud' },
    priorityClassName: 'system-node-critical',
    tolerations: [{ operator: 'Exists' }],
    containers: [registrar, driver],
    volumes: [
      { name: 'kubelet', hostPath: { path: KUBELET, type: 'Directory' } },
      { name: 'plugin', hostPath: { path: `${KUBELET}/plugins/${DRIVER}/`, type: 'DirectoryOrCreate' } },
      { name: 'registration', hostPath: { path: `${KUBELET}/plugins_registry/`, type: 'Directory' } },
      { name: 'devices', hostPath: { path: '/dev', type: 'Directory' } },
    ],
  };
}

/** Hetzner's node plugin with no controller, and a default StorageClass that keeps its pods off dedicated servers. */
export async function addNodePlugin(cluster: LabCluster): Promise<void> {
  const apiVersion = 'storage.k8s.io/v1';
  const labels = { app: 'hcloud-csi' };
  await cluster.workload.in('kube-system').apply(
    {
      apiVersion,
      kind: 'CSIDriver',
      metadata: { name: DRIVER },
      spec: { attachRequired: true, fsGroupPolicy: 'File', podInfoOnMount: true, seLinuxMount: true },
    },
    {
      apiVersion,
      kind: 'StorageClass',
      metadata: { name: 'hcloud-volumes', annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } },
      provisioner: DRIVER,
      volumeBindingMode: 'WaitForFirstConsumer',
      allowedTopologies: [{ matchLabelExpressions: [{ key: PROVIDED_BY, values: ['cloud'] }] }],
    },
    {
      apiVersion: 'apps/v1',
      kind: 'DaemonSet',
      metadata: { name: 'hcloud-csi-node' },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: nodePluginPod() } },
    },
  );
}
