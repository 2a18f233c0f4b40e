import { REGIONS } from '../../api/fields.ts';
import installCloudInit from './install-cloud-init.sh';
import { type Mirrors, NO_MIRRORS } from './mirrors.ts';
import {
  CLUSTER_ANNOTATIONS,
  CONTROL_PLANE,
  CORE,
  cloudMachine,
  cloudProvider,
  clusterSpec,
  controlPlaneConfig,
  dedicatedMachine,
  healthCheck,
  INFRASTRUCTURE,
  type Manifest,
  manifest,
  type NodeKind,
  postInstallScript,
  preKubeadmCommands,
  ROLLOUT_BEFORE_EXPIRY,
  ROLLOUT_WITH_NO_SPARE,
  remediation,
  SSH_SECRET_REF,
  STARTUP_SECONDS,
  template,
  templateRef,
  workerConfig,
} from './parts.ts';

// A cloud control plane on a private network, with cloud workers and, given a vSwitch, dedicated ones.

export const CLASS_NAME = 'hetzner';
/** Stands where a patch puts the real value. */
const PATCHED = 'patched';
const PATCHED_MIRRORS: Mirrors = { ubuntu: PATCHED, binaries: PATCHED, images: PATCHED };
const CLOUD: NodeKind = { servers: 'cloud', address: 'private' };
const DEDICATED: NodeKind = { servers: 'dedicated', address: 'private' };

// Templates are immutable, so each change needs a new name if it is to apply over an older class.
const cluster = manifest(INFRASTRUCTURE, 'HetznerClusterTemplate', `${CLASS_NAME}-v2`, {
  template: {
    metadata: { annotations: CLUSTER_ANNOTATIONS },
    spec: {
      ...clusterSpec('fsn1'),
      hcloudNetwork: { enabled: true },
      hcloudPlacementGroups: [{ name: 'control-plane' }],
      sshKeys: { hcloud: [{ name: PATCHED }] },
    },
  },
});
const controlPlane = template(CONTROL_PLANE, 'KubeadmControlPlane', `${CLASS_NAME}-control-plane-v2`, {
  rollout: ROLLOUT_BEFORE_EXPIRY,
  kubeadmConfigSpec: controlPlaneConfig(CLOUD, PATCHED, PATCHED_MIRRORS),
});
const controlPlaneMachine = cloudMachine(`${CLASS_NAME}-control-plane`, PATCHED, 'control-plane');

function workerClass(node: NodeKind, machine: Manifest): Record<'machine' | 'config' | 'reboot', Manifest> {
  const { name } = machine.metadata;
  return { machine, config: workerConfig(name, node, PATCHED, PATCHED_MIRRORS), reboot: remediation(name, node) };
}
const cloud = workerClass(CLOUD, cloudMachine(`${CLASS_NAME}-cloud`, PATCHED));
const dedicated = workerClass(DEDICATED, dedicatedMachine(`${CLASS_NAME}-dedicated`, PATCHED, 0, installCloudInit));

function variable(name: string, description: string, schema: object, required = true): object {
  return { name, required, schema: { openAPIV3Schema: { type: 'string', description, ...schema } } };
}

/** With no quote, which would end it in a command, and no login, which would show there. */
const URL_PATTERN = 'https?://[A-Za-z0-9._~:/%+\\[\\]-]+';

// The class holds none of clusterctl's variables, so that kubectl and GitOps tools can apply it as it is.
const variables = [
  variable('region', 'Where the control plane and its balancer run.', { enum: REGIONS, default: 'fsn1' }),
  variable('networkZone', "The region's network zone.", { default: 'eu-central' }),
  variable('sshKey', 'The name of an SSH key in the Cloud project.', {}),
  variable('controlPlaneType', "The control plane's server type.", { default: 'cpx32' }),
  variable('workerType', "Cloud workers' server type.", { default: 'cpx32' }),
  variable('cloudProvider', "External leaves Nodes and Services to Hetzner's cloud controller.", {
    enum: ['Builtin', 'External'],
    default: 'Builtin',
  }),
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
const installing = (node: NodeKind, role: string): object =>
  rendered(JSON.stringify(preKubeadmCommands(node, `{{ .builtin.${role}.version }}`, MIRRORS)));
const ofWorkers = (...names: string[]): object => ({ machineDeploymentClass: { names } });
const OF_CLUSTER = { infrastructureCluster: true };
const OF_CONTROL_PLANE = { controlPlane: true };
const NEEDS_VSWITCH = '{{ if not .vSwitch }}{{ fail "dedicated workers need the variable vSwitch" }}{{ end }}';

const patches = [
  {
    name: 'cluster',
    definitions: [
      patching(cluster, OF_CLUSTER, {
        controlPlaneRegions: rendered('[{{ .region }}]'),
        'controlPlaneLoadBalancer/region': from('region'),
        'hcloudNetwork/networkZone': from('networkZone'),
        cloudProvider: rendered(JSON.stringify(cloudProvider('{{ .cloudProvider }}', 'private'))),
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
    name: 'kubernetesVersion',
    definitions: [
      patching(controlPlane, OF_CONTROL_PLANE, {
        'kubeadmConfigSpec/preKubeadmCommands': installing(CLOUD, 'controlPlane'),
      }),
      patching(cloud.config, ofWorkers('cloud'), { preKubeadmCommands: installing(CLOUD, 'machineDeployment') }),
      patching(dedicated.config, ofWorkers('dedicated'), {
        preKubeadmCommands: installing(DEDICATED, 'machineDeployment'),
      }),
    ],
  },
];

const clusterClass = manifest(CORE, 'ClusterClass', CLASS_NAME, {
  infrastructure: { templateRef: templateRef(cluster) },
  controlPlane: {
    templateRef: templateRef(controlPlane),
    machineInfrastructure: { templateRef: templateRef(controlPlaneMachine) },
    healthCheck: healthCheck(STARTUP_SECONDS.cloud, cloud.reboot),
  },
  workers: {
    machineDeployments: Object.entries({ cloud, dedicated }).map(([name, { machine, config, reboot }]) => ({
      class: name,
      bootstrap: { templateRef: templateRef(config) },
      infrastructure: { templateRef: templateRef(machine) },
      healthCheck: healthCheck(name === 'dedicated' ? STARTUP_SECONDS.dedicated : STARTUP_SECONDS.cloud, reboot),
      rollout: name === 'dedicated' ? ROLLOUT_WITH_NO_SPARE : undefined,
    })),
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
