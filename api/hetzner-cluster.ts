import { Type } from 'typebox';
import { cloudProvider, workloadSecretRef } from './cloud-provider.ts';
import { csrApproval } from './csr-approval.ts';
import { FAILOVER_RULES, failoverIP, failoverStatus } from './failover-ip.ts';
import {
  CLUSTER_COLUMN,
  conditionFields,
  initialization,
  READY_COLUMNS,
  REGIONS,
  sshKey,
  sshSecretRef,
} from './fields.ts';
import { firewall } from './firewall.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { loadBalancerSpec, loadBalancerStatus } from './load-balancer.ts';
import { NAT_GATEWAY_RULES, natGateway, natGatewayStatus } from './nat-gateway.ts';
import {
  atCreation,
  flag,
  id,
  immutable,
  integer,
  ipv4Range,
  list,
  object,
  oneOf,
  optional,
  rules,
  text,
} from './schema.ts';
import { vSwitchSpec, vSwitchStatus } from './vswitch.ts';

/** On a HetznerCluster: its resource ledger of what it owns in the Cloud project, a line each. Empty at first. */
export const LEDGER_ANNOTATION = 'capi.syself.com/cloud-record';
export const DEFAULT_SUBNET = '10.0.0.0/24';
export const DEFAULT_ROBOT_KEYS = {
  hetznerRobotUser: 'hetzner-robot-user',
  hetznerRobotPassword: 'hetzner-robot-password',
};

const KEYED_BY_NAME = { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'] };

const hcloudNetwork = object('The private cloud network. Immutable, except for routes and natGateway.', {
  enabled: flag('Whether the cluster has one.'),
  id: optional(id('Uses this existing network, and leaves it in place when the cluster is deleted.', { minimum: 1 })),
  cidrBlock: ipv4Range('The range of a network that we create.', { default: '10.0.0.0/16' }),
  subnetCidrBlock: ipv4Range(
    'The subnet for cloud servers and the load balancer. At its default, any cloud subnet of an existing network (see id) is accepted.',
    { default: DEFAULT_SUBNET },
  ),
  networkZone: oneOf("The subnet's zone.", ['eu-central', 'us-east', 'us-west', 'ap-southeast'], {
    default: 'eu-central',
  }),
  routes: optional(
    object('Routes to pods. Independent of the load balancer.', {
      enabled: flag("Keeps one route for each node's pod CIDR.", { default: false }),
    }),
  ),
  natGateway: optional(natGateway),
});

const hetznerSecretRef = object('The Secret in this namespace that holds the Hetzner credentials.', {
  name: text("The Secret's name.", { default: 'hetzner' }),
  key: object("The Secret's keys.", {
    hcloudToken: text('The key that holds the Cloud API token. It is read only when the cluster uses the cloud.', {
      default: 'hcloud',
    }),
    hetznerRobotUser: text('The key that holds the Robot webservice user.', {
      default: DEFAULT_ROBOT_KEYS.hetznerRobotUser,
    }),
    hetznerRobotPassword: text("The key that holds that user's password.", {
      default: DEFAULT_ROBOT_KEYS.hetznerRobotPassword,
    }),
    sshKey: text('An optional key that names one more Cloud SSH key for servers.', { default: 'hcloud-ssh-key-name' }),
  }),
});

export const clusterFields = {
  controlPlaneRegions: list(
    'The failure domains, all in one network zone. Dedicated servers need none.',
    oneOf(undefined, REGIONS),
    { default: [] },
  ),
  controlPlaneEndpoint: optional(
    object('Where the API server is reached.', {
      host: optional(
        text("An empty host becomes the load balancer's address, or the failover address.", { maxLength: 512 }),
      ),
      port: optional(
        integer(
          "The port, on which the load balancer listens. With a failover address, the API servers' own: by default 6443.",
          { format: 'int32' },
        ),
      ),
    }),
  ),
  controlPlaneLoadBalancer: optional(loadBalancerSpec),
  controlPlaneFailoverIP: optional(failoverIP),
  hcloudNetwork: optional(hcloudNetwork),
  hcloudPlacementGroups: optional(
    list(
      'Placement groups for machines to name.',
      object('A group of at most ten servers.', {
        name: text("Its name, which follows the cluster's name at Hetzner.", { minLength: 1 }),
        type: oneOf('Spread puts each server on another physical machine.', ['spread'], { default: 'spread' }),
      }),
    ),
  ),
  hcloudFirewalls: optional(list('Cloud firewalls.', firewall, { maxItems: 10, ...KEYED_BY_NAME })),
  vSwitch: optional(vSwitchSpec),
  csrApproval: optional(csrApproval),
  cloudProvider: optional(cloudProvider),
  sshKeys: object('SSH keys.', {
    hcloud: optional(list('Existing keys of the Cloud project, for cloud servers.', sshKey)),
    robotRescueSecretRef: optional({ ...sshSecretRef, description: 'The key pair for the rescue system.' }),
  }),
  hetznerSecretRef,
  workloadSecretRef: optional(workloadSecretRef),
  skipCreatingHetznerSecretInWorkloadCluster: optional(
    flag("Keeps the credentials out of the workload cluster's kube-system namespace."),
  ),
};

const spec = object(
  'The infrastructure that the machines share.',
  clusterFields,
  rules(
    ...immutable(
      'create a new cluster instead',
      ...['id', 'cidrBlock', 'subnetCidrBlock', 'networkZone', 'enabled'].map((field) => `hcloudNetwork.${field}`),
      ...['enabled', 'region', 'port'].map((field) => `controlPlaneLoadBalancer.${field}`),
    ),
    {
      rule: '!oldSelf.?controlPlaneLoadBalancer.?enableProxyProtocol.orValue(false) || self.?controlPlaneLoadBalancer.?enableProxyProtocol.orValue(false)',
      message: 'cannot be turned off again: the API servers expect the protocol',
      fieldPath: '.controlPlaneLoadBalancer.enableProxyProtocol',
    },
    atCreation({
      rule: '!self.?controlPlaneLoadBalancer.?enabled.orValue(false) || has(self.controlPlaneLoadBalancer.region) || has(self.controlPlaneLoadBalancer.name)',
      message: 'is required for a new load balancer, such as fsn1',
      fieldPath: '.controlPlaneLoadBalancer.region',
    }),
    {
      rule: 'self.?controlPlaneLoadBalancer.?publicInterface.orValue(true) || self.?hcloudNetwork.?enabled.orValue(false)',
      message: 'can be false only with hcloudNetwork.enabled: true',
      fieldPath: '.controlPlaneLoadBalancer.publicInterface',
    },
    {
      rule: '!has(self.hcloudNetwork) || self.hcloudNetwork.enabled || !(has(self.hcloudNetwork.id) || self.hcloudNetwork.?routes.?enabled.orValue(false))',
      message: 'must be true when id is set or routes are enabled',
      fieldPath: '.hcloudNetwork.enabled',
    },
    {
      rule: '!has(self.workloadSecretRef) || !self.?skipCreatingHetznerSecretInWorkloadCluster.orValue(false)',
      message: 'would not be copied: remove it, or skipCreatingHetznerSecretInWorkloadCluster',
      fieldPath: '.workloadSecretRef',
    },
    {
      rule: '!has(oldSelf.vSwitch) || (self.?vSwitch.?id == oldSelf.vSwitch.?id && self.?vSwitch.?vlanID == oldSelf.vSwitch.?vlanID)',
      message: 'id and vlanID are immutable once set: hosts are configured for that VLAN',
      fieldPath: '.vSwitch',
    },
    ...FAILOVER_RULES,
    ...NAT_GATEWAY_RULES,
  ),
);

const status = object('What was last observed.', {
  ready: flag('The same as initialization.provisioned, for older readers.', { default: false }),
  initialization,
  // With no type, the map that CAPH stored stays readable until we replace it.
  failureDomains: optional(
    Type.Unsafe<{ name: string; controlPlane: boolean }[]>({
      description: 'One {name, controlPlane} for each of controlPlaneRegions.',
      'x-kubernetes-preserve-unknown-fields': true,
    }),
  ),
  networkStatus: optional(
    object('The cloud network.', {
      id: optional(id('Its ID.')),
      ipRange: optional(text('Its range, which dedicated servers route through the vSwitch.')),
      attachedServers: optional(list('The cloud servers in it.', id())),
    }),
  ),
  ...natGatewayStatus,
  controlPlaneLoadBalancer: optional(loadBalancerStatus),
  controlPlaneFailoverIP: optional(failoverStatus),
  hcloudPlacementGroups: optional(
    list(
      'The placement groups.',
      object('A group.', {
        id: optional(id('Its ID.')),
        name: optional(text('Its name in the spec.')),
        type: optional(text('Its type.')),
        servers: optional(list('The servers in it.', id())),
      }),
    ),
  ),
  vSwitch: optional(vSwitchStatus),
  ...conditionFields,
});

export const HetznerCluster = defineKind({
  kind: 'HetznerCluster',
  shortName: 'hccl',
  description: "A cluster's network, vSwitch, load balancer and credentials.",
  spec,
  status,
  columns: [
    CLUSTER_COLUMN,
    { name: 'Endpoint', jsonPath: '.spec.controlPlaneEndpoint.host' },
    { name: 'Routed to', jsonPath: '.status.controlPlaneFailoverIP.host', isWide: true },
    { name: 'Egress', jsonPath: '.status.egressIPs', isWide: true },
    { name: 'Network', type: 'integer', jsonPath: '.status.networkStatus.id' },
    { name: 'vSwitch', type: 'integer', jsonPath: '.status.vSwitch.id' },
    ...READY_COLUMNS,
  ],
});
export type HetznerCluster = ObjectOf<typeof HetznerCluster>;
