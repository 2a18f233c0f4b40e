import { DEDICATED } from '../firewalls.ts';
import {
  behindLoadBalancer,
  cloudProvider,
  clusterSpec,
  dedicatedMachine,
  providerWithNoCloud,
  SSH_SECRET_REF,
} from '../parts.ts';
import { clusterClass, clusterTemplate } from './cluster-class.ts';
import { DEDICATED_CLASS_NAME } from './names.ts';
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
import { DEDICATED_CLASS_VARIABLES } from './variables.ts';

// Dedicated servers alone, behind a load balancer or a failover address. No patch can change a template's kind, so
// this is a class of its own.

// A changed template needs a new name: see ClassParts.
const cluster = clusterTemplate(`${DEDICATED_CLASS_NAME}-v1`, {
  ...clusterSpec('fsn1'),
  hcloudNetwork: { enabled: true },
  sshKeys: { robotRescueSecretRef: SSH_SECRET_REF },
});
const CONTROL_PLANE_NAME = `${DEDICATED_CLASS_NAME}-control-plane-v1`;
const controlPlane = controlPlaneTemplate(CONTROL_PLANE_NAME, DEDICATED);
const controlPlaneMachine = behindLoadBalancer(dedicatedMachine(CONTROL_PLANE_NAME, PATCHED, 0, PATCHED, false));
const workers = workerTemplates(DEDICATED, dedicatedMachine(`${DEDICATED_CLASS_NAME}-workers-v1`, PATCHED, 0, PATCHED));

const hostsOf = (pool: string): Record<string, object> => ({
  'hostSelector/matchLabels/baremetal-pool': from(pool),
  'installImage/swraid': from('swraid'),
  'installImage/postInstallScript': POST_INSTALL_SCRIPT,
});
const REGION = '{{ default "fsn1" .region }}';
const NO_REGION = failIf(
  'or .region .networkZone',
  'failoverIP takes the place of the load balancer: remove the variables region and networkZone',
);

const patches = [
  {
    name: 'cluster',
    definitions: [
      patching(cluster, OF_CLUSTER, {
        controlPlaneRegions: rendered(`[${REGION}]`),
        'controlPlaneLoadBalancer/region': rendered(REGION),
        'hcloudNetwork/networkZone': rendered('{{ default "eu-central" .networkZone | toJson }}'),
        cloudProvider: rendered(JSON.stringify(cloudProvider('{{ .cloudProvider }}'))),
        vSwitch: from('vSwitch'),
      }),
    ],
  },
  {
    name: 'servers',
    definitions: [
      patching(controlPlaneMachine, OF_CONTROL_PLANE, hostsOf('controlPlanePool')),
      patching(workers.machine, ofWorkers('dedicated'), hostsOf('hostPool')),
    ],
  },
  {
    name: 'nodes',
    definitions: [
      patching(controlPlane, OF_CONTROL_PLANE, {
        'kubeadmConfigSpec/clusterConfiguration/imageRepository': from('imageRepository'),
        'kubeadmConfigSpec/preKubeadmCommands': installing(DEDICATED),
      }),
      patching(workers.config, ofWorkers('dedicated'), { preKubeadmCommands: installing(DEDICATED) }),
    ],
  },
  {
    name: 'failoverIP',
    enabledIf: isSet('failoverIP'),
    definitions: [
      patching(cluster, OF_CLUSTER, {
        controlPlaneFailoverIP: rendered(`${NO_REGION}{{ toJson .failoverIP }}`),
        controlPlaneRegions: REMOVED,
        controlPlaneLoadBalancer: REMOVED,
        hcloudNetwork: REMOVED,
        cloudProvider: rendered(JSON.stringify(providerWithNoCloud('{{ .cloudProvider }}'))),
      }),
      patching(controlPlane, OF_CONTROL_PLANE, {
        'kubeadmConfigSpec/preKubeadmCommands': installing({ ...DEDICATED, failoverIP: '{{ .failoverIP }}' }),
      }),
    ],
  },
];

export const DEDICATED_CLASS = clusterClass(DEDICATED_CLASS_NAME, {
  cluster,
  controlPlane: { ...workers, machine: controlPlaneMachine, config: controlPlane },
  workers: [workers],
  variables: DEDICATED_CLASS_VARIABLES,
  patches,
});
