import { CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, DEPLOYMENT_NAME_LABEL } from '../../api/names.ts';
import { CLASS_NAME } from './cluster-class.ts';
import { MIRROR_VARIABLES } from './mirrors.ts';
import {
  CLUSTER_ANNOTATIONS,
  CLUSTER_NETWORK,
  CONTROL_PLANE,
  CORE,
  cloudMachine,
  cloudProvider,
  clusterSpec,
  contractRef,
  controlPlaneConfig,
  dedicatedMachine,
  healthCheck,
  INFRASTRUCTURE,
  type Manifest,
  manifest,
  type NodeKind,
  postInstallScript,
  ROLLOUT_BEFORE_EXPIRY,
  ROLLOUT_WITH_NO_SPARE,
  remediation,
  SSH_SECRET_REF,
  STARTUP_VARIABLES,
  withNoCloud,
  workerConfig,
} from './parts.ts';

// clusterctl fills these in. Those with := have a default.
const NAME = '${CLUSTER_NAME}';
const VERSION = '${KUBERNETES_VERSION}';
const CONTROL_PLANE_COUNT = '${CONTROL_PLANE_MACHINE_COUNT}';
const WORKER_COUNT = '${WORKER_MACHINE_COUNT}';
const REGION = '${HCLOUD_REGION:=fsn1}';
const ZONE = '${HCLOUD_NETWORK_ZONE:=eu-central}';
const SSH_KEY = '${HCLOUD_SSH_KEY}';
const CONTROL_PLANE_TYPE = '${HCLOUD_CONTROL_PLANE_MACHINE_TYPE:=cpx32}';
const WORKER_TYPE = '${HCLOUD_WORKER_MACHINE_TYPE:=cpx32}';
const DEDICATED_COUNT = '${HETZNER_DEDICATED_MACHINE_COUNT:=1}';
const CONTROL_PLANE_POOL = '${HETZNER_CONTROL_PLANE_POOL:=control-plane}';
const WORKER_POOL = '${HETZNER_WORKER_POOL:=workers}';
const SWRAID = '${HETZNER_SWRAID:=0}';
const VLAN = '${HETZNER_VLAN_ID:=4000}';
const VSWITCH_RANGE = '${HETZNER_VSWITCH_RANGE:=10.0.16.0/24}';
const FAILOVER_IP = '${HETZNER_FAILOVER_IP}';
const CLOUD_PROVIDER = '${HETZNER_CLOUD_PROVIDER:=Builtin}';
const POST_INSTALL = postInstallScript(MIRROR_VARIABLES.ubuntu);

/** Variables that must stay text, whatever they are set to. */
export const TEXT_VARIABLES = [NAME, SSH_KEY, CONTROL_PLANE_POOL, WORKER_POOL, ...Object.values(MIRROR_VARIABLES)];

function healthCheckFor(name: string, node: NodeKind, matchLabels: Record<string, string>): Manifest[] {
  const reboot = remediation(name, node);
  const spec = {
    clusterName: NAME,
    selector: { matchLabels },
    ...healthCheck(STARTUP_VARIABLES[node.servers], reboot),
  };
  return [manifest(CORE, 'MachineHealthCheck', name, spec), reboot];
}

function clusterWithControlPlane(node: NodeKind, infrastructure: object): Manifest[] {
  const name = `${NAME}-control-plane`;
  const isCloud = node.servers === 'cloud';
  const hetznerCluster = manifest(INFRASTRUCTURE, 'HetznerCluster', NAME, {
    ...clusterSpec(REGION),
    cloudProvider: cloudProvider(CLOUD_PROVIDER, node.address),
    hcloudPlacementGroups: isCloud ? [{ name: 'control-plane' }] : undefined,
    ...infrastructure,
  });
  hetznerCluster.metadata.annotations = CLUSTER_ANNOTATIONS;
  const machine = isCloud
    ? cloudMachine(name, CONTROL_PLANE_TYPE, 'control-plane')
    : dedicatedMachine(name, CONTROL_PLANE_POOL, SWRAID, POST_INSTALL);
  const controlPlane = manifest(CONTROL_PLANE, 'KubeadmControlPlane', name, {
    replicas: CONTROL_PLANE_COUNT,
    version: VERSION,
    rollout: ROLLOUT_BEFORE_EXPIRY,
    machineTemplate: { spec: { infrastructureRef: contractRef(machine) } },
    kubeadmConfigSpec: controlPlaneConfig(node, VERSION, MIRROR_VARIABLES),
  });
  const cluster = manifest(CORE, 'Cluster', NAME, {
    clusterNetwork: CLUSTER_NETWORK,
    infrastructureRef: contractRef(hetznerCluster),
    controlPlaneRef: contractRef(controlPlane),
  });
  return [cluster, hetznerCluster, controlPlane, machine, ...healthCheckFor(name, node, { [CONTROL_PLANE_LABEL]: '' })];
}

function workers(node: NodeKind, replicas: string): Manifest[] {
  const name = `${NAME}-${node.servers}`;
  const isCloud = node.servers === 'cloud';
  const machine = isCloud ? cloudMachine(name, WORKER_TYPE) : dedicatedMachine(name, WORKER_POOL, SWRAID, POST_INSTALL);
  const config = workerConfig(name, node, VERSION, MIRROR_VARIABLES);
  const labels = { [CLUSTER_NAME_LABEL]: NAME, [DEPLOYMENT_NAME_LABEL]: name };
  const deployment = manifest(CORE, 'MachineDeployment', name, {
    clusterName: NAME,
    replicas,
    selector: { matchLabels: labels },
    rollout: isCloud ? undefined : ROLLOUT_WITH_NO_SPARE,
    template: {
      metadata: { labels },
      spec: {
        clusterName: NAME,
        version: VERSION,
        bootstrap: { configRef: contractRef(config) },
        infrastructureRef: contractRef(machine),
      },
    },
  });
  return [deployment, machine, config, ...healthCheckFor(name, node, labels)];
}

const cloud = (address: NodeKind['address']): NodeKind => ({ servers: 'cloud', address });
const dedicated = (address: NodeKind['address']): NodeKind => ({ servers: 'dedicated', address });
const cloudKey = { hcloud: [{ name: SSH_KEY }] };
const rescueKey = { robotRescueSecretRef: SSH_SECRET_REF };
const hcloudNetwork = { enabled: true, networkZone: ZONE };

const fromClass = manifest(CORE, 'Cluster', NAME, {
  clusterNetwork: CLUSTER_NETWORK,
  topology: {
    classRef: { name: CLASS_NAME },
    version: VERSION,
    controlPlane: { replicas: CONTROL_PLANE_COUNT },
    workers: { machineDeployments: [{ class: 'cloud', name: 'cloud', replicas: WORKER_COUNT }] },
    variables: [
      { name: 'region', value: REGION },
      { name: 'networkZone', value: ZONE },
      { name: 'sshKey', value: SSH_KEY },
      { name: 'controlPlaneType', value: CONTROL_PLANE_TYPE },
      { name: 'workerType', value: WORKER_TYPE },
      { name: 'cloudProvider', value: CLOUD_PROVIDER },
    ],
  },
});

export const FLAVOURS: Record<string, Manifest[]> = {
  'cluster-template': [
    ...clusterWithControlPlane(cloud('public'), { sshKeys: cloudKey }),
    ...workers(cloud('public'), WORKER_COUNT),
  ],
  'cluster-template-network': [
    ...clusterWithControlPlane(cloud('private'), { hcloudNetwork, sshKeys: cloudKey }),
    ...workers(cloud('private'), WORKER_COUNT),
  ],
  'cluster-template-hybrid': [
    ...clusterWithControlPlane(cloud('private'), {
      hcloudNetwork,
      vSwitch: { vlanID: VLAN, ipRange: VSWITCH_RANGE },
      sshKeys: { ...cloudKey, ...rescueKey },
    }),
    ...workers(cloud('private'), WORKER_COUNT),
    ...workers(dedicated('private'), DEDICATED_COUNT),
  ],
  'cluster-template-dedicated': [
    ...clusterWithControlPlane(dedicated('public'), { sshKeys: rescueKey }),
    ...workers(dedicated('public'), WORKER_COUNT),
  ],
  'cluster-template-failover': [
    ...clusterWithControlPlane(dedicated('public'), { ...withNoCloud(FAILOVER_IP), sshKeys: rescueKey }),
    ...workers(dedicated('public'), WORKER_COUNT),
  ],
  'cluster-template-topology': [fromClass],
};
