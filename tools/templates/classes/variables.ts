import { REGIONS } from '../../../api/fields.ts';
import { ANYWHERE, METADATA_IP } from '../firewalls.ts';
import { NAME_SERVERS } from '../kubeadm.ts';
import { NO_MIRRORS } from '../mirrors.ts';
import { VSWITCH } from '../parts.ts';

// A class holds none of clusterctl's variables, so that kubectl and GitOps tools can apply it as it is.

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

const optional = (name: string, description: string, schema: object): object =>
  variable(name, description, schema, false);

const cloudProvider = variable('cloudProvider', "External leaves Nodes and Services to Hetzner's cloud controller.", {
  enum: ['Builtin', 'External'],
  default: 'Builtin',
});

const ofNodes = [
  variable('sshSourceRanges', 'Who may connect to the nodes with SSH.', listOfText(RANGE_PATTERN, [])),
  variable('operatorSourceRanges', 'Where the operator connects to dedicated servers from.', {
    ...listOfText(RANGE_PATTERN, [ANYWHERE]),
    minItems: 1,
  }),
  variable('publicPorts', 'Ports, or ranges of them, that dedicated servers open to all.', {
    type: 'array',
    items: { 'x-kubernetes-int-or-string': true, pattern: '^[0-9]{1,5}(-[0-9]{1,5})?$', minimum: 1, maximum: 65_535 },
    default: [],
  }),
  variable('metadataServiceIP', 'The address that pods may not reach.', { format: 'ipv4', default: METADATA_IP }),
  variable('hostPool', "The baremetal-pool label of dedicated workers' hosts.", { default: 'workers' }),
  variable('swraid', '1 installs dedicated servers on a software RAID.', { type: 'integer', enum: [0, 1], default: 0 }),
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
];

const VSWITCH_SCHEMA = {
  type: 'object',
  properties: {
    id: { type: 'integer' },
    vlanID: { type: 'integer' },
    ipRange: { type: 'string' },
    onLinkRange: { type: 'string' },
  },
};
const SERVER_TYPES = { type: 'array', items: { type: 'string', minLength: 1 }, maxItems: 16 };
const AT_LEAST_ONE = { type: 'integer', minimum: 1 };

export const CLOUD_CLASS_VARIABLES = [
  variable('region', 'Where the control plane and its load balancer run.', { enum: REGIONS, default: 'fsn1' }),
  optional('controlPlaneRegions', "Locations of the region's zone to spread the servers over. Default: the region.", {
    type: 'array',
    items: { type: 'string', enum: REGIONS },
  }),
  variable('networkZone', "The region's network zone.", { default: 'eu-central' }),
  variable('sshKey', 'The name of an SSH key in the Cloud project.', {}),
  variable('controlPlaneType', "The control plane's server type.", { default: 'cpx32' }),
  variable('workerType', "Cloud workers' server type.", { default: 'cpx32' }),
  cloudProvider,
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
  optional('natGateway', "With privateNodes: the HetznerCluster's natGateway. Default: two, of the cheapest type.", {
    type: 'object',
    properties: {
      replicas: { type: 'integer', enum: [1, 2] },
      type: { type: 'string' },
      primaryIPs: { type: 'array', items: { type: 'string' }, maxItems: 2 },
    },
  }),
  variable('nameServers', "With privateNodes: the nodes' name servers.", {
    type: 'array',
    items: { type: 'string', format: 'ipv4' },
    minItems: 1,
    default: NAME_SERVERS,
  }),
  ...ofNodes,
  optional('vSwitch', "The HetznerCluster's vSwitch. Dedicated workers need it.", VSWITCH_SCHEMA),
  optional('typeRequirements', 'In place of workerType: the cheapest type that meets these and is in stock.', {
    type: 'object',
    properties: {
      minCores: AT_LEAST_ONE,
      minMemoryGB: AT_LEAST_ONE,
      minDiskGB: AT_LEAST_ONE,
      architecture: { type: 'string', enum: ['x86', 'arm'] },
      cpuType: { type: 'string', enum: ['shared', 'dedicated'] },
    },
  }),
  optional('fallbackTypes', 'Server types to try, in order, while workerType is sold out.', SERVER_TYPES),
  optional('fallbackLocations', "Locations to try, in order, while a cloud worker's type is sold out.", {
    type: 'array',
    items: { type: 'string', enum: REGIONS },
    maxItems: REGIONS.length,
  }),
  optional(
    'controlPlaneFallbackTypes',
    'Server types to try, in order, while controlPlaneType is sold out.',
    SERVER_TYPES,
  ),
  optional('flatcar', "Flatcar's whole-disk image, to run in place of Ubuntu.", {
    type: 'object',
    properties: {
      url: { type: 'string' },
      sha256: { type: 'string' },
      architecture: { type: 'string', enum: ['amd64', 'arm64'] },
    },
  }),
  optional('allowRescue', "Lets the operator into cloud servers' rescue system, to write an image.", {
    type: 'boolean',
  }),
];

export const DEDICATED_CLASS_VARIABLES = [
  optional('failoverIP', 'A failover address of the Robot account, in place of the load balancer. Immutable.', {
    format: 'ipv4',
    maxLength: 15,
    'x-kubernetes-validations': [{ rule: 'self == oldSelf', message: 'is immutable: create a new cluster instead' }],
  }),
  // With no default in the schema, so that they can be refused beside failoverIP.
  optional('region', 'Where the load balancer runs. Default: fsn1.', { enum: REGIONS }),
  optional('networkZone', "The region's network zone. Default: eu-central.", {}),
  cloudProvider,
  variable('controlPlanePool', "The baremetal-pool label of the control plane's hosts.", { default: 'control-plane' }),
  ...ofNodes,
  variable('vSwitch', "The HetznerCluster's vSwitch.", { ...VSWITCH_SCHEMA, default: VSWITCH }),
];
