import { CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, DEPLOYMENT_NAME_LABEL } from '../../api/names.ts';
import { autoscalerAnnotations } from './autoscaling.ts';
import { CLOUD_CLASS_NAME, DEDICATED_CLASS_NAME } from './classes/names.ts';
import { ACCESS_VARIABLES, CLOUD, DEDICATED, type NodeKind, nodesFirewall, PRIVATE } from './firewalls.ts';
import { CONTROL_PLANE_ROLLOUT, controlPlaneConfig, NODE_VARIABLES, workerConfig } from './kubeadm.ts';
import { MIRROR_VARIABLES } from './mirrors.ts';
import {
  behindLoadBalancer,
  CLUSTER_ANNOTATIONS,
  CLUSTER_NETWORK,
  CONTROL_PLANE,
  CORE,
  cloudMachine,
  cloudProvider,
  clusterSpec,
  contractRef,
  DELETION,
  dedicatedMachine,
  healthCheck,
  INFRASTRUCTURE,
  listOf,
  MAX_IN_FLIGHT,
  MAX_UNHEALTHY,
  type Manifest,
  MIN_READY_SECONDS,
  manifest,
  NAT_GATEWAY_REPLICAS,
  POOL_ROLLOUT,
  postInstallScript,
  providerWithNoCloud,
  remediation,
  SSH_SECRET_REF,
  STARTUP_VARIABLES,
  VSWITCH,
  withNoCloud,
} from './parts.ts';

// clusterctl fills these in. Those with := have a default.
const NAME = '${CLUSTER_NAME}';
const VERSION = '${KUBERNETES_VERSION}';
const CONTROL_PLANE_COUNT = '${CONTROL_PLANE_MACHINE_COUNT}';
const WORKER_COUNT = '${WORKER_MACHINE_COUNT}';
const REGION = '${HCLOUD_REGION:=fsn1}';
const CONTROL_PLANE_REGIONS = listOf(`\${HCLOUD_CONTROL_PLANE_REGIONS:=${REGION}}`);
const ZONE = '${HCLOUD_NETWORK_ZONE:=eu-central}';
const POD_ROUTES = '${HCLOUD_POD_ROUTES:=false}';
const SSH_KEY = '${HCLOUD_SSH_KEY}';
const CONTROL_PLANE_TYPE = '${HCLOUD_CONTROL_PLANE_MACHINE_TYPE:=cpx32}';
const WORKER_TYPE = '${HCLOUD_WORKER_MACHINE_TYPE:=cpx32}';
const DEDICATED_COUNT = '${HETZNER_DEDICATED_MACHINE_COUNT:=1}';
const CONTROL_PLANE_POOL = '${HETZNER_CONTROL_PLANE_POOL:=control-plane}';
const WORKER_POOL = '${HETZNER_WORKER_POOL:=workers}';
const SWRAID = '${HETZNER_SWRAID:=0}';
const VLAN = `\${HETZNER_VLAN_ID:=${VSWITCH.vlanID}}`;
const VSWITCH_RANGE = `\${HETZNER_VSWITCH_RANGE:=${VSWITCH.ipRange}}`;
/** It must contain the vSwitch's range, and so follows one that is given. */
const ON_LINK_RANGE = `\${HETZNER_VSWITCH_ON_LINK_RANGE:=\${HETZNER_VSWITCH_RANGE:=${VSWITCH.onLinkRange}}}`;
const MAX_UNHEALTHY_WORKERS = `\${WORKER_MAX_UNHEALTHY:=${MAX_UNHEALTHY.workers}}`;
const NAT_GATEWAYS = `\${HCLOUD_NAT_GATEWAY_COUNT:=${NAT_GATEWAY_REPLICAS}}`;
const EGRESS_IPS = listOf('${HCLOUD_EGRESS_IPS:= }');
const FAILOVER_IP = '${HETZNER_FAILOVER_IP}';
const CLOUD_PROVIDER = '${HETZNER_CLOUD_PROVIDER:=Builtin}';
const POST_INSTALL = postInstallScript(MIRROR_VARIABLES.ubuntu);

/** Variables that must stay text, whatever they are set to. */
export const TEXT_VARIABLES = [NAME, SSH_KEY, CONTROL_PLANE_POOL, WORKER_POOL, ...Object.values(MIRROR_VARIABLES)];

function healthCheckFor(
  name: string,
  node: NodeKind,
  matchLabels: Record<string, string>,
  maxUnhealthy?: string,
): Manifest[] {
  const reboot = remediation(name, node);
  const spec = {
    clusterName: NAME,
    selector: { matchLabels },
    ...healthCheck(STARTUP_VARIABLES[node.servers], reboot, maxUnhealthy),
  };
  return [manifest(CORE, 'MachineHealthCheck', name, spec), reboot];
}

function clusterWithControlPlane(node: NodeKind, infrastructure: object): Manifest[] {
  const name = `${NAME}-control-plane`;
  const isCloud = node.servers === 'cloud';
  const hetznerCluster = manifest(INFRASTRUCTURE, 'HetznerCluster', NAME, {
    ...clusterSpec(REGION),
    cloudProvider: cloudProvider(CLOUD_PROVIDER),
    ...(isCloud && {
      controlPlaneRegions: CONTROL_PLANE_REGIONS,
      hcloudPlacementGroups: [{ name: 'control-plane' }],
      hcloudFirewalls: [nodesFirewall(listOf(ACCESS_VARIABLES.ssh))],
    }),
    ...infrastructure,
  });
  hetznerCluster.metadata.annotations = CLUSTER_ANNOTATIONS;
  const machine = isCloud
    ? cloudMachine(name, CONTROL_PLANE_TYPE, 'control-plane', node.isPrivate)
    : dedicatedMachine(name, CONTROL_PLANE_POOL, SWRAID, POST_INSTALL, false);
  const controlPlane = manifest(CONTROL_PLANE, 'KubeadmControlPlane', name, {
    replicas: CONTROL_PLANE_COUNT,
    version: VERSION,
    rollout: CONTROL_PLANE_ROLLOUT,
    machineTemplate: { spec: { infrastructureRef: contractRef(machine), deletion: DELETION } },
    kubeadmConfigSpec: controlPlaneConfig(node, NODE_VARIABLES),
  });
  const cluster = manifest(CORE, 'Cluster', NAME, {
    clusterNetwork: CLUSTER_NETWORK,
    infrastructureRef: contractRef(hetznerCluster),
    controlPlaneRef: contractRef(controlPlane),
  });
  const checks = healthCheckFor(name, node, { [CONTROL_PLANE_LABEL]: '' });
  return [cluster, hetznerCluster, controlPlane, node.failoverIP ? machine : behindLoadBalancer(machine), ...checks];
}

function workers(node: NodeKind, replicas: string): Manifest[] {
  const name = `${NAME}-${node.servers}`;
  const isCloud = node.servers === 'cloud';
  const machine = isCloud
    ? cloudMachine(name, WORKER_TYPE, undefined, node.isPrivate)
    : dedicatedMachine(name, WORKER_POOL, SWRAID, POST_INSTALL);
  const config = workerConfig(name, node, NODE_VARIABLES);
  const labels = { [CLUSTER_NAME_LABEL]: NAME, [DEPLOYMENT_NAME_LABEL]: name };
  const deployment = manifest(CORE, 'MachineDeployment', name, {
    clusterName: NAME,
    replicas,
    selector: { matchLabels: labels },
    rollout: POOL_ROLLOUT[node.servers],
    remediation: { maxInFlight: MAX_IN_FLIGHT },
    template: {
      metadata: { labels },
      spec: {
        clusterName: NAME,
        version: VERSION,
        minReadySeconds: MIN_READY_SECONDS,
        deletion: DELETION,
        bootstrap: { configRef: contractRef(config) },
        infrastructureRef: contractRef(machine),
      },
    },
  });
  deployment.metadata.annotations = autoscalerAnnotations(node.servers);
  return [deployment, machine, config, ...healthCheckFor(name, node, labels, MAX_UNHEALTHY_WORKERS)];
}

const cloudKey = { hcloud: [{ name: SSH_KEY }] };
const rescueKey = { robotRescueSecretRef: SSH_SECRET_REF };
const hcloudNetwork = { enabled: true, networkZone: ZONE };
const vSwitch = { vlanID: VLAN, ipRange: VSWITCH_RANGE, onLinkRange: ON_LINK_RANGE };

function ofClass(name: string, { servers }: NodeKind, values: object): Manifest[] {
  const variables = {
    ...values,
    cloudProvider: CLOUD_PROVIDER,
    sshSourceRanges: listOf(ACCESS_VARIABLES.ssh),
    operatorSourceRanges: listOf(ACCESS_VARIABLES.operator),
    metadataServiceIP: ACCESS_VARIABLES.metadataIP,
    ubuntuMirror: MIRROR_VARIABLES.ubuntu,
    binaryMirror: MIRROR_VARIABLES.binaries,
    imageRepository: MIRROR_VARIABLES.images,
  };
  const topology = {
    classRef: { name },
    version: VERSION,
    controlPlane: { replicas: CONTROL_PLANE_COUNT },
    workers: { machineDeployments: [{ class: servers, name: servers, replicas: WORKER_COUNT }] },
    variables: Object.entries(variables).map(([key, value]) => ({ name: key, value })),
  };
  return [manifest(CORE, 'Cluster', NAME, { clusterNetwork: CLUSTER_NETWORK, topology })];
}

const dedicatedValues = {
  controlPlanePool: CONTROL_PLANE_POOL,
  hostPool: WORKER_POOL,
  swraid: SWRAID,
  vSwitch,
  publicPorts: listOf(ACCESS_VARIABLES.publicPorts),
};

const cloudOnly = [
  ...clusterWithControlPlane(CLOUD, {
    hcloudNetwork: { ...hcloudNetwork, routes: { enabled: POD_ROUTES } },
    sshKeys: cloudKey,
  }),
  ...workers(CLOUD, WORKER_COUNT),
];

export const FLAVOURS: Record<string, Manifest[]> = {
  'cluster-template': cloudOnly,
  'cluster-template-network': cloudOnly,
  'cluster-template-private': [
    ...clusterWithControlPlane(PRIVATE, {
      hcloudNetwork: {
        ...hcloudNetwork,
        routes: { enabled: POD_ROUTES },
        natGateway: { enabled: true, replicas: NAT_GATEWAYS, primaryIPs: EGRESS_IPS },
      },
      sshKeys: cloudKey,
    }),
    ...workers(PRIVATE, WORKER_COUNT),
  ],
  'cluster-template-hybrid': [
    ...clusterWithControlPlane(CLOUD, { hcloudNetwork, vSwitch, sshKeys: { ...cloudKey, ...rescueKey } }),
    ...workers(CLOUD, WORKER_COUNT),
    ...workers(DEDICATED, DEDICATED_COUNT),
  ],
  // Its network holds no server. It takes the load balancers to the vSwitch.
  'cluster-template-dedicated': [
    ...clusterWithControlPlane(DEDICATED, { hcloudNetwork, vSwitch, sshKeys: rescueKey }),
    ...workers(DEDICATED, WORKER_COUNT),
  ],
  'cluster-template-failover': [
    ...clusterWithControlPlane(
      { ...DEDICATED, failoverIP: FAILOVER_IP },
      {
        ...withNoCloud(FAILOVER_IP),
        cloudProvider: providerWithNoCloud(CLOUD_PROVIDER),
        vSwitch,
        sshKeys: rescueKey,
      },
    ),
    ...workers(DEDICATED, WORKER_COUNT),
  ],
  'cluster-template-topology': ofClass(CLOUD_CLASS_NAME, CLOUD, {
    region: REGION,
    controlPlaneRegions: CONTROL_PLANE_REGIONS,
    networkZone: ZONE,
    sshKey: SSH_KEY,
    controlPlaneType: CONTROL_PLANE_TYPE,
    workerType: WORKER_TYPE,
    podRoutes: POD_ROUTES,
  }),
  'cluster-template-topology-dedicated': ofClass(DEDICATED_CLASS_NAME, DEDICATED, {
    region: REGION,
    networkZone: ZONE,
    ...dedicatedValues,
  }),
  'cluster-template-topology-failover': ofClass(DEDICATED_CLASS_NAME, DEDICATED, {
    failoverIP: FAILOVER_IP,
    ...dedicatedValues,
  }),
};
