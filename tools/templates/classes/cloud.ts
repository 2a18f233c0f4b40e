import { CLOUD, DEDICATED, nodesFirewall, PRIVATE } from '../firewalls.ts';
import installCloudInit from '../install-cloud-init.sh';
import { NAT_SCRIPT } from '../kubeadm.ts';
import {
  behindLoadBalancer,
  cloudMachine,
  cloudProvider,
  clusterSpec,
  dedicatedMachine,
  NAT_GATEWAY_REPLICAS,
  NO_PUBLIC_NETWORK,
  SSH_SECRET_REF,
} from '../parts.ts';
import { clusterClass, clusterTemplate } from './cluster-class.ts';
import { flatcarPatch, rescuePatch } from './flatcar.ts';
import { CLOUD_CLASS_NAME } from './names.ts';
import { controlPlaneTemplate, installing, POST_INSTALL_SCRIPT, workerTemplates } from './nodes.ts';
import {
  failIf,
  from,
  isSet,
  OF_CLUSTER,
  OF_CONTROL_PLANE,
  ofWorkers,
  PATCHED,
  patching,
  REMOVED,
  rendered,
} from './patches.ts';
import { CLOUD_CLASS_VARIABLES } from './variables.ts';

// A cloud control plane on a private network, with cloud workers and, given a vSwitch, dedicated ones.

// A changed template needs a new name: see ClassParts.
const cluster = clusterTemplate(`${CLOUD_CLASS_NAME}-v3`, {
  ...clusterSpec('fsn1'),
  hcloudNetwork: { enabled: true },
  hcloudPlacementGroups: [{ name: 'control-plane' }],
  hcloudFirewalls: [nodesFirewall([])],
  sshKeys: { hcloud: [{ name: PATCHED }] },
});
const controlPlane = controlPlaneTemplate(`${CLOUD_CLASS_NAME}-control-plane-v3`, CLOUD);
const controlPlaneMachine = behindLoadBalancer(
  cloudMachine(`${CLOUD_CLASS_NAME}-control-plane-v3`, PATCHED, 'control-plane'),
);
const cloud = workerTemplates(CLOUD, cloudMachine(`${CLOUD_CLASS_NAME}-cloud-v3`, PATCHED));
const dedicated = workerTemplates(
  DEDICATED,
  dedicatedMachine(`${CLOUD_CLASS_NAME}-dedicated-v4`, PATCHED, 0, installCloudInit),
);

const NEEDS_VSWITCH = failIf('not .vSwitch', 'dedicated workers need the variable vSwitch');
const NEEDS_PRIVATE_NODES = failIf('and .natGateway (not .privateNodes)', 'natGateway needs the variable privateNodes');
const NO_FALLBACK_TYPES = failIf(
  '.fallbackTypes',
  'with typeRequirements, every type that fits is a fallback: remove fallbackTypes, or override it with [] for this pool',
);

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
    enabledIf: isSet('vSwitch'),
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
        'installImage/postInstallScript': POST_INSTALL_SCRIPT,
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
  {
    name: 'typeRequirements',
    enabledIf: isSet('typeRequirements'),
    definitions: [
      patching(cloud.machine, ofWorkers('cloud'), {
        type: REMOVED,
        typeRequirements: rendered(`${NO_FALLBACK_TYPES}{{ toJson .typeRequirements }}`),
      }),
    ],
  },
  ...['fallbackTypes', 'fallbackLocations'].map((name) => ({
    name,
    enabledIf: isSet(name),
    definitions: [patching(cloud.machine, ofWorkers('cloud'), { [name]: from(name) })],
  })),
  {
    name: 'controlPlaneFallbackTypes',
    enabledIf: isSet('controlPlaneFallbackTypes'),
    definitions: [
      patching(controlPlaneMachine, OF_CONTROL_PLANE, { fallbackTypes: from('controlPlaneFallbackTypes') }),
    ],
  },
];

const templates = {
  cluster,
  controlPlane: { ...cloud, machine: controlPlaneMachine, config: controlPlane },
  workers: [cloud, dedicated],
};

export const CLOUD_CLASS = clusterClass(CLOUD_CLASS_NAME, {
  ...templates,
  variables: CLOUD_CLASS_VARIABLES,
  patches: [...patches, rescuePatch(cluster), flatcarPatch(templates)],
});
