import { GROUP, VERSION } from '../../api/kind.ts';
import { HROBOT_PROVIDER_ID_ANNOTATION } from '../../api/names.ts';
import installCloudInit from './install-cloud-init.sh';
import installKubernetes from './install-kubernetes.sh';
import setNodeAddress from './set-node-address.sh';

// What the cluster templates and the ClusterClass share.

export const CORE = 'cluster.x-k8s.io/v1beta2';
export const BOOTSTRAP = 'bootstrap.cluster.x-k8s.io/v1beta2';
export const CONTROL_PLANE = 'controlplane.cluster.x-k8s.io/v1beta2';
export const INFRASTRUCTURE = `${GROUP}/${VERSION}`;

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string; annotations?: Record<string, string> };
  spec: object;
}

export function manifest(apiVersion: string, kind: string, name: string, spec: object): Manifest {
  return { apiVersion, kind, metadata: { name }, spec };
}

export function template(apiVersion: string, kind: string, name: string, spec: object): Manifest {
  return manifest(apiVersion, `${kind}Template`, name, { template: { spec } });
}

export function contractRef({ apiVersion, kind, metadata }: Manifest): object {
  return { apiGroup: apiVersion.split('/')[0], kind, name: metadata.name };
}

export function templateRef({ apiVersion, kind, metadata }: Manifest): object {
  return { apiVersion, kind, name: metadata.name };
}

/** Clear of the cloud network's 10.0.0.0/16. */
export const CLUSTER_NETWORK = { pods: { cidrBlocks: ['10.244.0.0/16'] }, services: { cidrBlocks: ['10.96.0.0/12'] } };

/** The form of provider ID that Hetzner's cloud controller gives a new dedicated node. */
export const CLUSTER_ANNOTATIONS = { [HROBOT_PROVIDER_ID_ANNOTATION]: 'true' };

export const SSH_SECRET_REF = {
  name: 'robot-ssh',
  key: { name: 'sshkey-name', publicKey: 'ssh-publickey', privateKey: 'ssh-privatekey' },
};

export function clusterSpec(region: string): object {
  return {
    controlPlaneRegions: [region],
    controlPlaneEndpoint: { host: '', port: 6443 },
    controlPlaneLoadBalancer: { region, targetAddressFamily: 'ipv4' },
    hetznerSecretRef: { name: 'hetzner', key: { hcloudToken: 'hcloud' } },
  };
}

export function cloudMachine(name: string, type: string, placementGroupName?: string): Manifest {
  return template(INFRASTRUCTURE, 'HCloudMachine', name, { type, imageName: 'ubuntu-24.04', placementGroupName });
}

export function dedicatedMachine(name: string, pool: string, swraid: string | number): Manifest {
  return template(INFRASTRUCTURE, 'HetznerBareMetalMachine', name, {
    hostSelector: { matchLabels: { 'baremetal-pool': pool } },
    sshSpec: { secretRef: SSH_SECRET_REF },
    installImage: {
      image: { path: '/root/.oldroot/nfs/images/Ubuntu-2404-noble-amd64-base.tar.zst' },
      swraid,
      partitions: [
        { mount: '/boot/efi', fileSystem: 'esp', size: '512M' },
        { mount: '/boot', fileSystem: 'ext4', size: '1024M' },
        { mount: '/', fileSystem: 'ext4', size: 'all' },
      ],
      postInstallScript: installCloudInit,
    },
  });
}

/** A pool may have no spare host, so an old machine goes before its successor comes. */
export const ROLLOUT_WITH_NO_SPARE = {
  strategy: { type: 'RollingUpdate', rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } },
};

export interface NodeKind {
  servers: 'cloud' | 'dedicated';
  address: 'public' | 'private';
}

/** One reboot before a machine is replaced. */
export function remediation(name: string, { servers }: NodeKind): Manifest {
  const [kind, timeout] = servers === 'cloud' ? ['HCloudRemediation', '5m'] : ['HetznerBareMetalRemediation', '15m'];
  return template(INFRASTRUCTURE, kind, name, { strategy: { type: 'Reboot', retryLimit: 1, timeout } });
}

export function healthCheck(remediationTemplate: Manifest): object {
  return {
    checks: {
      // Off: the clock would also run for a machine that waits for a free host, or for the cloud controller.
      nodeStartupTimeoutSeconds: 0,
      // Not Ready=False, which every node reports until a CNI is installed.
      unhealthyNodeConditions: [{ type: 'Ready', status: 'Unknown', timeoutSeconds: 300 }],
    },
    remediation: { templateRef: templateRef(remediationTemplate) },
  };
}

/** The operator gives a dedicated server its addresses in cloud-init's meta-data. A cloud server looks for its own. */
function nodeAddress({ servers, address }: NodeKind): string {
  if (servers === 'cloud') return 'NODE_ADDRESS';
  return `{{ ds.meta_data.${address === 'private' ? 'vswitch_ip' : 'public_ipv4'} }}`;
}

const INSTALL_COMMAND = '/usr/local/sbin/install-kubernetes';
const ADDRESS_COMMAND = '/usr/local/sbin/set-node-address';
const PATCHES = '/etc/kubernetes/patches';
const EXTERNAL_CLOUD_PROVIDER = { name: 'cloud-provider', value: 'external' };

export function preKubeadmCommands({ servers, address }: NodeKind, version: string): string[] {
  const commands = [`${INSTALL_COMMAND} ${version}`, ...(servers === 'cloud' ? [`${ADDRESS_COMMAND} ${address}`] : [])];
  // cloud-init would go on after a failure, and report only the last command's status.
  return commands.map((command) => `${command} || exit`);
}

function preparation(node: NodeKind, version: string): object {
  const isCloud = node.servers === 'cloud';
  return {
    files: [
      { path: `${PATCHES}/kubeletconfiguration+merge.yaml`, content: 'serverTLSBootstrap: true\n' },
      { path: INSTALL_COMMAND, permissions: '0755', content: installKubernetes },
      ...(isCloud ? [{ path: ADDRESS_COMMAND, permissions: '0755', content: setNodeAddress }] : []),
    ],
    preKubeadmCommands: preKubeadmCommands(node, version),
  };
}

function registration(node: NodeKind): object {
  const kubeletExtraArgs = [EXTERNAL_CLOUD_PROVIDER, { name: 'node-ip', value: nodeAddress(node) }];
  return { nodeRegistration: { kubeletExtraArgs }, patches: { directory: PATCHES } };
}

export function workerConfig(name: string, node: NodeKind, version: string): Manifest {
  const spec = { joinConfiguration: registration(node), ...preparation(node, version) };
  return template(BOOTSTRAP, 'KubeadmConfig', name, spec);
}

export function controlPlaneConfig(node: NodeKind, version: string): object {
  const localAPIEndpoint = { advertiseAddress: nodeAddress(node) };
  return {
    clusterConfiguration: {
      // Kubelets have serving certificates from the cluster's own authority, so the API server can check them.
      apiServer: { extraArgs: [{ name: 'kubelet-certificate-authority', value: '/etc/kubernetes/pki/ca.crt' }] },
      controllerManager: { extraArgs: [EXTERNAL_CLOUD_PROVIDER] },
    },
    initConfiguration: { localAPIEndpoint, ...registration(node) },
    joinConfiguration: { controlPlane: { localAPIEndpoint }, ...registration(node) },
    ...preparation(node, version),
  };
}
