import { MACHINE_VERSION_PLACEHOLDER } from '../../api/names.ts';
import chooseNameServers from './choose-name-servers.sh';
import {
  ACCESS_VARIABLES,
  type Access,
  type NodeKind,
  nodeFirewallArguments,
  nodeFirewallScript,
} from './firewalls.ts';
import installKubernetes from './install-kubernetes.sh';
import { MIRROR_VARIABLES, type Mirrors } from './mirrors.ts';
import { API_SERVER_SHUTDOWN, BOOTSTRAP, type Manifest, template } from './parts.ts';
import setNodeAddress from './set-node-address.sh';
import useNatGateway from './use-nat-gateway.sh';
import useUbuntuMirror from './use-ubuntu-mirror.sh';

// How a stock Ubuntu becomes a node.

/** What a user chooses for the nodes. */
export interface NodeSettings {
  mirrors: Mirrors;
  access: Access;
  /** For private nodes, with commas between them. */
  nameServers: string;
}

/** Hetzner's. They answer a private node, since its queries come from the gateway's address. */
export const NAME_SERVERS = ['185.12.64.1', '185.12.64.2'];

export const NODE_VARIABLES: NodeSettings = {
  mirrors: MIRROR_VARIABLES,
  access: ACCESS_VARIABLES,
  nameServers: `\${HCLOUD_NAME_SERVERS:=${NAME_SERVERS.join()}}`,
};

/** The operator gives a dedicated server its address in cloud-init's meta-data. A cloud server looks for its own. */
function nodeAddress({ servers }: NodeKind): string {
  return servers === 'cloud' ? 'NODE_ADDRESS' : '{{ ds.meta_data.vswitch_ip }}';
}

const MIRROR_COMMAND = '/usr/local/sbin/use-ubuntu-mirror';
const INSTALL_COMMAND = '/usr/local/sbin/install-kubernetes';
const FIREWALL_COMMAND = '/usr/local/sbin/node-firewall';
const ADDRESS_COMMAND = '/usr/local/sbin/set-node-address';
const NAME_SERVERS_COMMAND = '/usr/local/sbin/choose-name-servers';
const NAT_COMMAND = '/usr/local/sbin/use-nat-gateway';
export const RESOLV_CONF = '/etc/kubernetes/resolv.conf';
export const PATCHES = '/etc/kubernetes/patches';
const EXTERNAL_CLOUD_PROVIDER = { name: 'cloud-provider', value: 'external' };

export function preKubeadmCommands(node: NodeKind, { mirrors, access, nameServers }: NodeSettings): string[] {
  const commands = [
    // The first of these waits for the private interface, which a private node needs before any download.
    ...(node.isPrivate ? [ADDRESS_COMMAND, `${NAT_COMMAND} '${nameServers}'`] : []),
    `${MIRROR_COMMAND} '${mirrors.ubuntu}'`,
    // Cluster API puts no version into the data of a machine that joins, so the operator does.
    `${INSTALL_COMMAND} ${MACHINE_VERSION_PLACEHOLDER} '${mirrors.binaries}' '${mirrors.images}'`,
    `${FIREWALL_COMMAND} ${nodeFirewallArguments(node, access)}`,
    ...(node.servers === 'cloud' && !node.isPrivate ? [ADDRESS_COMMAND] : []),
    `${NAME_SERVERS_COMMAND} ${RESOLV_CONF}`,
  ];
  // cloud-init would go on after a failure, and report only the last command's status.
  return commands.map((command) => `${command} || exit`);
}

function script(path: string, content: string): object {
  return { path, permissions: '0755', content };
}

export const NAT_SCRIPT = script(NAT_COMMAND, useNatGateway);

function preparation(node: NodeKind, settings: NodeSettings): object {
  return {
    files: [
      {
        path: `${PATCHES}/kubeletconfiguration+merge.yaml`,
        content: `serverTLSBootstrap: true\nresolvConf: ${RESOLV_CONF}\n`,
      },
      script(MIRROR_COMMAND, useUbuntuMirror),
      script(INSTALL_COMMAND, installKubernetes),
      script(FIREWALL_COMMAND, nodeFirewallScript(node)),
      ...(node.servers === 'cloud' ? [script(ADDRESS_COMMAND, setNodeAddress)] : []),
      script(NAME_SERVERS_COMMAND, chooseNameServers),
      ...(node.isPrivate ? [NAT_SCRIPT] : []),
    ],
    preKubeadmCommands: preKubeadmCommands(node, settings),
  };
}

export function registration(node: NodeKind): object {
  const kubeletExtraArgs = [EXTERNAL_CLOUD_PROVIDER, { name: 'node-ip', value: nodeAddress(node) }];
  return { nodeRegistration: { kubeletExtraArgs }, patches: { directory: PATCHES } };
}

export function workerConfig(name: string, node: NodeKind, settings: NodeSettings): Manifest {
  const spec = { joinConfiguration: registration(node), ...preparation(node, settings) };
  return template(BOOTSTRAP, 'KubeadmConfig', name, spec);
}

export const CONTROL_PLANE_ROLLOUT = {
  // kubeadm's certificates last a year, and only a new machine gets new ones. Two months leave time to find a host.
  before: { certificatesExpiryDays: 60 },
  strategy: { type: 'RollingUpdate', rollingUpdate: { maxSurge: 1 } },
};

export function controlPlaneConfig(node: NodeKind, settings: NodeSettings): object {
  const localAPIEndpoint = { advertiseAddress: nodeAddress(node) };
  const apiServerFlags = {
    // Kubelets have serving certificates from the cluster's own authority, so the API server can check them.
    'kubelet-certificate-authority': '/etc/kubernetes/pki/ca.crt',
    ...API_SERVER_SHUTDOWN,
  };
  return {
    clusterConfiguration: {
      imageRepository: settings.mirrors.images,
      apiServer: { extraArgs: Object.entries(apiServerFlags).map(([name, value]) => ({ name, value })) },
      controllerManager: { extraArgs: [EXTERNAL_CLOUD_PROVIDER] },
    },
    // kubeadm would give the load balancer one minute to find the first API server healthy, which can take 45 s.
    initConfiguration: { localAPIEndpoint, timeouts: { kubernetesAPICallSeconds: 300 }, ...registration(node) },
    joinConfiguration: { controlPlane: { localAPIEndpoint }, ...registration(node) },
    ...preparation(node, settings),
  };
}
