import { GROUP, VERSION } from '../../api/kind.ts';
import { HROBOT_PROVIDER_ID_ANNOTATION } from '../../api/names.ts';
import chooseNameServers from './choose-name-servers.sh';
import installCloudInit from './install-cloud-init.sh';
import installKubernetes from './install-kubernetes.sh';
import type { Mirrors } from './mirrors.ts';
import setNodeAddress from './set-node-address.sh';
import useUbuntuMirror from './use-ubuntu-mirror.sh';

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

/** On a private network, Services' balancers reach the nodes there. */
export function cloudProvider(mode: string, address: NodeKind['address']): object {
  return { mode, loadBalancerDefaults: address === 'private' ? { 'use-private-ip': 'true' } : undefined };
}

export const SSH_SECRET_REF = {
  name: 'robot-ssh',
  key: { name: 'sshkey-name', publicKey: 'ssh-publickey', privateKey: 'ssh-privatekey' },
};

export function clusterSpec(region: string): object {
  return {
    controlPlaneRegions: [region],
    controlPlaneLoadBalancer: { region, targetAddressFamily: 'ipv4' },
    hetznerSecretRef: { name: 'hetzner', key: { hcloudToken: 'hcloud' } },
  };
}

/** Laid over `clusterSpec`: a failover address in place of the balancer, and so no region and no token. */
export function withNoCloud(failoverIP: string): object {
  return {
    controlPlaneRegions: undefined,
    controlPlaneLoadBalancer: undefined,
    controlPlaneFailoverIP: failoverIP,
    hetznerSecretRef: {
      name: 'hetzner',
      key: { hetznerRobotUser: 'hetzner-robot-user', hetznerRobotPassword: 'hetzner-robot-password' },
    },
  };
}

export function cloudMachine(name: string, type: string, placementGroupName?: string): Manifest {
  return template(INFRASTRUCTURE, 'HCloudMachine', name, { type, imageName: 'ubuntu-24.04', placementGroupName });
}

/** installimage runs one script, and gives it no arguments. */
export function postInstallScript(ubuntuMirror: string): string {
  const bodies = [useUbuntuMirror, installCloudInit].map((script) => script.replace('#!/bin/bash\n', ''));
  return ['#!/bin/bash', `set -- '${ubuntuMirror}'`, ...bodies].join('\n');
}

export function dedicatedMachine(name: string, pool: string, swraid: string | number, script: string): Manifest {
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
      postInstallScript: script,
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

/**
 * The clock starts with the Machine, and again once its server is up. A dedicated server gets longer than the operator's
 * default deadlines add up to, 150 minutes, so that a failed install is reported with its cause.
 */
export const STARTUP_SECONDS = { cloud: 1800, dedicated: 10_800 };
export const STARTUP_VARIABLES = {
  cloud: `\${HCLOUD_NODE_STARTUP_TIMEOUT_SECONDS:=${STARTUP_SECONDS.cloud}}`,
  dedicated: `\${HETZNER_NODE_STARTUP_TIMEOUT_SECONDS:=${STARTUP_SECONDS.dedicated}}`,
};

export function healthCheck(nodeStartupTimeoutSeconds: number | string, remediationTemplate: Manifest): object {
  return {
    checks: {
      nodeStartupTimeoutSeconds,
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

const MIRROR_COMMAND = '/usr/local/sbin/use-ubuntu-mirror';
const INSTALL_COMMAND = '/usr/local/sbin/install-kubernetes';
const ADDRESS_COMMAND = '/usr/local/sbin/set-node-address';
const NAME_SERVERS_COMMAND = '/usr/local/sbin/choose-name-servers';
export const RESOLV_CONF = '/etc/kubernetes/resolv.conf';
export const PATCHES = '/etc/kubernetes/patches';
const EXTERNAL_CLOUD_PROVIDER = { name: 'cloud-provider', value: 'external' };

export function preKubeadmCommands({ servers, address }: NodeKind, version: string, mirrors: Mirrors): string[] {
  const commands = [
    `${MIRROR_COMMAND} '${mirrors.ubuntu}'`,
    `${INSTALL_COMMAND} ${version} '${mirrors.binaries}' '${mirrors.images}'`,
    ...(servers === 'cloud' ? [`${ADDRESS_COMMAND} ${address}`] : []),
    `${NAME_SERVERS_COMMAND} ${RESOLV_CONF}`,
  ];
  // cloud-init would go on after a failure, and report only the last command's status.
  return commands.map((command) => `${command} || exit`);
}

function preparation(node: NodeKind, version: string, mirrors: Mirrors): object {
  const script = (path: string, content: string): object => ({ path, permissions: '0755', content });
  return {
    files: [
      {
        path: `${PATCHES}/kubeletconfiguration+merge.yaml`,
        content: `serverTLSBootstrap: true\nresolvConf: ${RESOLV_CONF}\n`,
      },
      script(MIRROR_COMMAND, useUbuntuMirror),
      script(INSTALL_COMMAND, installKubernetes),
      ...(node.servers === 'cloud' ? [script(ADDRESS_COMMAND, setNodeAddress)] : []),
      script(NAME_SERVERS_COMMAND, chooseNameServers),
    ],
    preKubeadmCommands: preKubeadmCommands(node, version, mirrors),
  };
}

function registration(node: NodeKind): object {
  const kubeletExtraArgs = [EXTERNAL_CLOUD_PROVIDER, { name: 'node-ip', value: nodeAddress(node) }];
  return { nodeRegistration: { kubeletExtraArgs }, patches: { directory: PATCHES } };
}

export function workerConfig(name: string, node: NodeKind, version: string, mirrors: Mirrors): Manifest {
  const spec = { joinConfiguration: registration(node), ...preparation(node, version, mirrors) };
  return template(BOOTSTRAP, 'KubeadmConfig', name, spec);
}

/** kubeadm's certificates last a year, and only a new machine gets new ones. Two months leave time to find a host. */
export const ROLLOUT_BEFORE_EXPIRY = { before: { certificatesExpiryDays: 60 } };

export function controlPlaneConfig(node: NodeKind, version: string, mirrors: Mirrors): object {
  const localAPIEndpoint = { advertiseAddress: nodeAddress(node) };
  return {
    clusterConfiguration: {
      imageRepository: mirrors.images,
      // Kubelets have serving certificates from the cluster's own authority, so the API server can check them.
      apiServer: { extraArgs: [{ name: 'kubelet-certificate-authority', value: '/etc/kubernetes/pki/ca.crt' }] },
      controllerManager: { extraArgs: [EXTERNAL_CLOUD_PROVIDER] },
    },
    // kubeadm would give the balancer one minute to find the first API server healthy, which can take 45 s.
    initConfiguration: { localAPIEndpoint, timeouts: { kubernetesAPICallSeconds: 300 }, ...registration(node) },
    joinConfiguration: { controlPlane: { localAPIEndpoint }, ...registration(node) },
    ...preparation(node, version, mirrors),
  };
}
