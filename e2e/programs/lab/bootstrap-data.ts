import assert from 'node:assert/strict';
import { stringify } from 'yaml';
import { KUBEADM_API } from './workload.ts';

export const SENTINEL = '/run/cluster-api/bootstrap-success.complete';
const JOIN_CONFIGURATION = '/run/kubeadm/kubeadm-join-config.yaml';
const UNINITIALIZED = { key: 'node.cluster.x-k8s.io/uninitialized', effect: 'NoSchedule' };

export interface KubeadmConfig {
  joinConfiguration: { nodeRegistration: object };
  files: object[];
  preKubeadmCommands: string[];
  postKubeadmCommands?: string[];
}

/** What Cluster API's kubeadm bootstrap provider makes of a worker's KubeadmConfig. */
export function bootstrapDataFor(config: KubeadmConfig, discovery: object): string {
  const { joinConfiguration, files, preKubeadmCommands, postKubeadmCommands = [], ...rest } = config;
  assert.deepEqual(rest, {}, 'The template has fields that the lab does not render');
  const nodeRegistration = { ...joinConfiguration.nodeRegistration, taints: [UNINITIALIZED] };
  const join = {
    apiVersion: KUBEADM_API,
    kind: 'JoinConfiguration',
    ...joinConfiguration,
    nodeRegistration,
    discovery,
  };
  const cloudConfig = {
    write_files: [
      ...files,
      { path: JOIN_CONFIGURATION, permissions: '0640', content: yaml(join) },
      { path: '/run/cluster-api/placeholder', permissions: '0640', content: 'Makes the folder' },
    ],
    runcmd: [
      ...preKubeadmCommands,
      `kubeadm join --config ${JOIN_CONFIGURATION}  && echo success > ${SENTINEL}`,
      ...postKubeadmCommands,
    ],
  };
  return `## template: jinja\n#cloud-config\n\n${yaml(cloudConfig)}`;
}

/** A folded line could cut a Jinja expression in two. */
function yaml(value: object): string {
  return stringify(value, { version: '1.1', lineWidth: 0 });
}
