import { CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, DEPLOYMENT_NAME_LABEL } from '../../api/names.ts';
import { autoscalerAnnotations } from './autoscaling.ts';
import { CLASS_NAME } from './cluster-class.ts';
import { ACCESS_VARIABLES, type NodeKind, nodesFirewall } from './firewalls.ts';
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
  remediation,
  SSH_SECRET_REF,
  STARTUP_VARIABLES,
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
const VLAN = '${HETZNER_VLAN_ID:=4000}';
const VSWITCH_RANGE = '${HETZNER_VSWITCH_RANGE:=10.0.16.0/24}';
/** It must contain the vSwitch's range, and so follows one that is given. */
const ON_LINK_RANGE = '${HETZNER_VSWITCH_ON_LINK_RANGE:=${HETZNER_VSWITCH_RANGE:=10.0.16.0/20}}';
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
    machineTemplate: { spec: { infrastructureRef: contractRef(machine) } },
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
        bootstrap: { configRef: contractRef(config) },
        infrastructureRef: contractRef(machine),
      },
    },
  });
  deployment.metadata.annotations = autoscalerAnnotations(node.servers);
  return [deployment, machine, config, ...healthCheckFor(name, node, labels, MAX_UNHEALTHY_WORKERS)];
}

const CLOUD: NodeKind = { servers: 'cloud' };
const PRIVATE: NodeKind = { ...CLOUD, isPrivate: true };
const DEDICATED: NodeKind = { servers: 'dedicated' };
const cloudKey = { hcloud: [{ name: SSH_KEY }] };
const rescueKey = { robotRescueSecretRef: SSH_SECRET_REF };
const hcloudNetwork = { enabled: true, networkZone: ZONE };
const vSwitch = { vlanID: VLAN, ipRange: VSWITCH_RANGE, onLinkRange: ON_LINK_RANGE };

const fromClass = manifest(CORE, 'Cluster', NAME, {
  clusterNetwork: CLUSTER_NETWORK,
  topology: {
    classRef: { name: CLASS_NAME },
    version: VERSION,
    controlPlane: { replicas: CONTROL_PLANE_COUNT },
    workers: { machineDeployments: [{ class: 'cloud', name: 'cloud', replicas: WORKER_COUNT }] },
    variables: [
      { name: 'region', value: REGION },
      { name: 'controlPlaneRegions', value: CONTROL_PLANE_REGIONS },
      { name: 'networkZone', value: ZONE },
      { name: 'sshKey', value: SSH_KEY },
      { name: 'controlPlaneType', value: CONTROL_PLANE_TYPE },
      { name: 'workerType', value: WORKER_TYPE },
      { name: 'cloudProvider', value: CLOUD_PROVIDER },
      { name: 'podRoutes', value: POD_ROUTES },
      { name: 'sshSourceRanges', value: listOf(ACCESS_VARIABLES.ssh) },
      { name: 'operatorSourceRanges', value: listOf(ACCESS_VARIABLES.operator) },
      { name: 'metadataServiceIP', value: ACCESS_VARIABLES.metadataIP },
    ],
  },
});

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
      // With no network, a Service's load balancer would come to the nodes' public ports, which are closed.
      {
        ...withNoCloud(FAILOVER_IP),
        cloudProvider: { mode: CLOUD_PROVIDER, loadBalancers: false },
        vSwitch,
        sshKeys: rescueKey,
      },
    ),
    ...workers(DEDICATED, WORKER_COUNT),
  ],
  'cluster-template-topology': [fromClass],
};
