import { REGIONS } from '../../api/fields.ts';
import { autoscalerAnnotations } from './autoscaling.ts';
import { type Access, ANYWHERE, METADATA_IP, type NodeKind, nodesFirewall } from './firewalls.ts';
import installCloudInit from './install-cloud-init.sh';
import {
  CONTROL_PLANE_ROLLOUT,
  controlPlaneConfig,
  NAME_SERVERS,
  NAT_SCRIPT,
  type NodeSettings,
  preKubeadmCommands,
  workerConfig,
} from './kubeadm.ts';
import { type Mirrors, NO_MIRRORS } from './mirrors.ts';
import {
  behindLoadBalancer,
  CLUSTER_ANNOTATIONS,
  CONTROL_PLANE,
  CORE,
  cloudMachine,
  cloudProvider,
  clusterSpec,
  dedicatedMachine,
  HTTP_CHECK_METADATA,
  healthCheck,
  INFRASTRUCTURE,
  MAX_IN_FLIGHT,
  MAX_UNHEALTHY,
  type Manifest,
  MIN_READY_SECONDS,
  manifest,
  NAT_GATEWAY_REPLICAS,
  NO_PUBLIC_NETWORK,
  POOL_ROLLOUT,
  postInstallScript,
  remediation,
  SSH_SECRET_REF,
  STARTUP_SECONDS,
  template,
  templateRef,
} from './parts.ts';

// A cloud control plane on a private network, with cloud workers and, given a vSwitch, dedicated ones.

export const CLASS_NAME = 'hetzner';
/** Stands where a patch puts the real value. */
const PATCHED = 'patched';
const PATCHED_SETTINGS: NodeSettings = {
  mirrors: { ubuntu: PATCHED, binaries: PATCHED, images: PATCHED },
  access: { metadataIP: PATCHED, operator: PATCHED, ssh: PATCHED, publicPorts: PATCHED },
  nameServers: PATCHED,
};
const CLOUD: NodeKind = { servers: 'cloud' };
const PRIVATE: NodeKind = { ...CLOUD, isPrivate: true };
const DEDICATED: NodeKind = { servers: 'dedicated' };

// Templates are immutable, so each change needs a new name if it is to apply over an older class.
const cluster = manifest(INFRASTRUCTURE, 'HetznerClusterTemplate', `${CLASS_NAME}-v3`, {
  template: {
    metadata: { annotations: CLUSTER_ANNOTATIONS },
    spec: {
      ...clusterSpec('fsn1'),
      hcloudNetwork: { enabled: true },
      hcloudPlacementGroups: [{ name: 'control-plane' }],
      hcloudFirewalls: [nodesFirewall([])],
      sshKeys: { hcloud: [{ name: PATCHED }] },
    },
  },
});
const controlPlane = template(CONTROL_PLANE, 'KubeadmControlPlane', `${CLASS_NAME}-control-plane-v3`, {
  rollout: CONTROL_PLANE_ROLLOUT,
  kubeadmConfigSpec: controlPlaneConfig(CLOUD, PATCHED_SETTINGS),
});
const controlPlaneMachine = behindLoadBalancer(
  cloudMachine(`${CLASS_NAME}-control-plane-v3`, PATCHED, 'control-plane'),
);

function workerClass(node: NodeKind, machine: Manifest): Record<'machine' | 'config' | 'reboot', Manifest> {
  const { name } = machine.metadata;
  return { machine, config: workerConfig(name, node, PATCHED_SETTINGS), reboot: remediation(name, node) };
}
const cloud = workerClass(CLOUD, cloudMachine(`${CLASS_NAME}-cloud-v3`, PATCHED));
const dedicated = workerClass(DEDICATED, dedicatedMachine(`${CLASS_NAME}-dedicated-v4`, PATCHED, 0, installCloudInit));

function variable(name: string, description: string, schema: object, required = true): object {
  return { name, required, schema: { openAPIV3Schema: { type: 'string', description, ...schema } } };
}

/** With no quote, which would end it in a command, and no login, which would show there. */
const URL_PATTERN = 'https?://[A-Za-z0-9._~:/%+\\[\\]-]+';

const listOfText = (pattern: string, fallback: string[]): object => ({
  type: 'array',
  items: { type: 'string', pattern },
  default: fallback,
});
const RANGE_PATTERN = '^[0-9A-Fa-f:.]+/[0-9]{1,3}$';

// The class holds none of clusterctl's variables, so that kubectl and GitOps tools can apply it as it is.
const variables = [
  variable('region', 'Where the control plane and its load balancer run.', { enum: REGIONS, default: 'fsn1' }),
  variable(
    'controlPlaneRegions',
    "Locations of the region's zone to spread the servers over. Default: the region.",
    { type: 'array', items: { type: 'string', enum: REGIONS } },
    false,
  ),
  variable('networkZone', "The region's network zone.", { default: 'eu-central' }),
  variable('sshKey', 'The name of an SSH key in the Cloud project.', {}),
  variable('controlPlaneType', "The control plane's server type.", { default: 'cpx32' }),
  variable('workerType', "Cloud workers' server type.", { default: 'cpx32' }),
  variable('cloudProvider', "External leaves Nodes and Services to Hetzner's cloud controller.", {
    enum: ['Builtin', 'External'],
    default: 'Builtin',
  }),
  variable('volumes', "false leaves persistent volumes to Hetzner's CSI controller.", {
    type: 'boolean',
    default: true,
  }),
  variable('podRoutes', "Keeps a route to each cloud node's pods, for a CNI with no tunnel.", {
    type: 'boolean',
    default: false,
  }),
  variable('privateNodes', 'Cloud nodes get no public address, and go out through NAT gateways.', {
    type: 'boolean',
    default: false,
  }),
  variable(
    'natGateway',
    "With privateNodes: the HetznerCluster's natGateway. Default: two, of the cheapest type.",
    {
      type: 'object',
      properties: {
        replicas: { type: 'integer', enum: [1, 2] },
        type: { type: 'string' },
        primaryIPs: { type: 'array', items: { type: 'string' }, maxItems: 2 },
      },
    },
    false,
  ),
  variable('nameServers', "With privateNodes: the nodes' name servers.", {
    type: 'array',
    items: { type: 'string', format: 'ipv4' },
    minItems: 1,
    default: NAME_SERVERS,
  }),
  variable('sshSourceRanges', 'Who may connect to the nodes with SSH.', listOfText(RANGE_PATTERN, [])),
  variable('operatorSourceRanges', 'Where the operator connects to dedicated workers from.', {
    ...listOfText(RANGE_PATTERN, [ANYWHERE]),
    minItems: 1,
  }),
  variable(
    'publicPorts',
    'Ports, or ranges of them, that dedicated workers open to all.',
    listOfText('^[0-9]{1,5}(-[0-9]{1,5})?$', []),
  ),
  variable('metadataServiceIP', 'The address that pods may not reach.', { format: 'ipv4', default: METADATA_IP }),
  variable('hostPool', "The baremetal-pool label of dedicated workers' hosts.", { default: 'workers' }),
  variable('swraid', '1 installs dedicated workers on a software RAID.', { type: 'integer', enum: [0, 1], default: 0 }),
  variable('ubuntuMirror', "An archive of Ubuntu's packages, or none for the image's own sources.", {
    pattern: `^(none|${URL_PATTERN})$`,
    default: NO_MIRRORS.ubuntu,
  }),
  variable('binaryMirror', 'Where kubeadm, the kubelet and kubectl come from.', {
    pattern: `^${URL_PATTERN}$`,
    default: NO_MIRRORS.binaries,
  }),
  variable('imageRepository', "Where Kubernetes' own images come from.", {
    pattern: '^[A-Za-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)*$',
    default: NO_MIRRORS.images,
  }),
  variable(
    'vSwitch',
    "The HetznerCluster's vSwitch. Dedicated workers need it.",
    {
      type: 'object',
      properties: {
        id: { type: 'integer' },
        vlanID: { type: 'integer' },
        ipRange: { type: 'string' },
        onLinkRange: { type: 'string' },
      },
    },
    false,
  ),
];

/** `changes` maps a path under the template's spec to where its value comes from. */
function patching({ apiVersion, kind }: Manifest, matchResources: object, changes: Record<string, object>): object {
  const jsonPatches = Object.entries(changes).map(([path, source]) => ({
    op: 'add',
    path: `/spec/template/spec/${path}`,
    ...source,
  }));
  return { selector: { apiVersion, kind, matchResources }, jsonPatches };
}

const from = (name: string): object => ({ valueFrom: { variable: name } });
const rendered = (text: string): object => ({ valueFrom: { template: text } });
const MIRRORS: Mirrors = {
  ubuntu: '{{ .ubuntuMirror }}',
  binaries: '{{ .binaryMirror }}',
  images: '{{ .imageRepository }}',
};
/** With backquotes, which JSON leaves as they are. */
const joined = (name: string): string => `{{ join \`,\` .${name} }}`;
const ACCESS: Access = {
  metadataIP: '{{ .metadataServiceIP }}',
  operator: joined('operatorSourceRanges'),
  ssh: joined('sshSourceRanges'),
  publicPorts: joined('publicPorts'),
};
const installing = (node: NodeKind): object =>
  rendered(
    JSON.stringify(preKubeadmCommands(node, { mirrors: MIRRORS, access: ACCESS, nameServers: joined('nameServers') })),
  );
const ofWorkers = (...names: string[]): object => ({ machineDeploymentClass: { names } });
const OF_CLUSTER = { infrastructureCluster: true };
const OF_CONTROL_PLANE = { controlPlane: true };
const NEEDS_VSWITCH = '{{ if not .vSwitch }}{{ fail "dedicated workers need the variable vSwitch" }}{{ end }}';
const NEEDS_PRIVATE_NODES =
  '{{ if and .natGateway (not .privateNodes) }}{{ fail "natGateway needs the variable privateNodes" }}{{ end }}';

const patches = [
  {
    name: 'cluster',
    definitions: [
      patching(cluster, OF_CLUSTER, {
        controlPlaneRegions: rendered('{{ default (list .region) .controlPlaneRegions | toJson }}'),
        'controlPlaneLoadBalancer/region': from('region'),
        'hcloudNetwork/networkZone': from('networkZone'),
        'hcloudNetwork/routes': rendered('{enabled: {{ .podRoutes }}}'),
        'hcloudFirewalls/0/rules/0/sourceIPs': from('sshSourceRanges'),
        cloudProvider: rendered(JSON.stringify(cloudProvider('{{ .cloudProvider }}'))),
        'cloudProvider/volumes/enabled': from('volumes'),
        'sshKeys/hcloud': rendered('[{name: {{ toJson .sshKey }}}]'),
      }),
    ],
  },
  {
    name: 'vSwitch',
    enabledIf: '{{ if .vSwitch }}true{{ end }}',
    definitions: [
      patching(cluster, OF_CLUSTER, {
        vSwitch: from('vSwitch'),
        'sshKeys/robotRescueSecretRef': { value: SSH_SECRET_REF },
      }),
    ],
  },
  {
    name: 'servers',
    definitions: [
      patching(controlPlaneMachine, OF_CONTROL_PLANE, { type: from('controlPlaneType') }),
      patching(cloud.machine, ofWorkers('cloud'), { type: from('workerType') }),
      patching(dedicated.machine, ofWorkers('dedicated'), {
        'hostSelector/matchLabels/baremetal-pool': rendered(`${NEEDS_VSWITCH}{{ toJson .hostPool }}`),
        'installImage/swraid': from('swraid'),
      }),
    ],
  },
  {
    name: 'mirrors',
    definitions: [
      patching(controlPlane, OF_CONTROL_PLANE, {
        'kubeadmConfigSpec/clusterConfiguration/imageRepository': from('imageRepository'),
      }),
      patching(dedicated.machine, ofWorkers('dedicated'), {
        'installImage/postInstallScript': rendered(JSON.stringify(postInstallScript(MIRRORS.ubuntu))),
      }),
    ],
  },
  {
    name: 'nodes',
    definitions: [
      patching(controlPlane, OF_CONTROL_PLANE, {
        'kubeadmConfigSpec/preKubeadmCommands': installing(CLOUD),
      }),
      patching(cloud.config, ofWorkers('cloud'), { preKubeadmCommands: installing(CLOUD) }),
      patching(dedicated.config, ofWorkers('dedicated'), {
        preKubeadmCommands: installing(DEDICATED),
      }),
    ],
  },
  {
    name: 'privateNodes',
    enabledIf: `${NEEDS_PRIVATE_NODES}{{ .privateNodes }}`,
    definitions: [
      patching(cluster, OF_CLUSTER, {
        'hcloudNetwork/natGateway': rendered(
          `{{ merge (dict "enabled" true) (default dict .natGateway) (dict "replicas" ${NAT_GATEWAY_REPLICAS}) | toJson }}`,
        ),
      }),
      patching(controlPlaneMachine, OF_CONTROL_PLANE, { publicNetwork: { value: NO_PUBLIC_NETWORK } }),
      patching(cloud.machine, ofWorkers('cloud'), { publicNetwork: { value: NO_PUBLIC_NETWORK } }),
      patching(controlPlane, OF_CONTROL_PLANE, {
        'kubeadmConfigSpec/files/-': { value: NAT_SCRIPT },
        'kubeadmConfigSpec/preKubeadmCommands': installing(PRIVATE),
      }),
      patching(cloud.config, ofWorkers('cloud'), {
        'files/-': { value: NAT_SCRIPT },
        preKubeadmCommands: installing(PRIVATE),
      }),
    ],
  },
];

const clusterClass = manifest(CORE, 'ClusterClass', CLASS_NAME, {
  infrastructure: { templateRef: templateRef(cluster) },
  controlPlane: {
    // It reaches running machines too. A load balancer that waited for their successors would keep health checks off.
    metadata: HTTP_CHECK_METADATA,
    templateRef: templateRef(controlPlane),
    machineInfrastructure: { templateRef: templateRef(controlPlaneMachine) },
    healthCheck: healthCheck(STARTUP_SECONDS.cloud, cloud.reboot),
  },
  workers: {
    machineDeployments: (['cloud', 'dedicated'] as const).map((name) => {
      const { machine, config, reboot } = { cloud, dedicated }[name];
      const { checks, remediation } = healthCheck(STARTUP_SECONDS[name], reboot, MAX_UNHEALTHY.workers);
      return {
        class: name,
        metadata: { annotations: autoscalerAnnotations(name) },
        bootstrap: { templateRef: templateRef(config) },
        infrastructure: { templateRef: templateRef(machine) },
        healthCheck: { checks, remediation: { ...remediation, maxInFlight: MAX_IN_FLIGHT } },
        minReadySeconds: MIN_READY_SECONDS,
        rollout: POOL_ROLLOUT[name],
      };
    }),
  },
  variables,
  patches,
});

export const CLUSTER_CLASS: Manifest[] = [
  cluster,
  controlPlane,
  controlPlaneMachine,
  ...Object.values(cloud),
  ...Object.values(dedicated),
  clusterClass,
];
