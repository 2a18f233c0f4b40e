import { Cluster, Machine } from '../../api/cluster-api.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { finalizersOf } from '../../api/names.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import type { Controller } from '../../operator/controller.ts';
import { addFinalizer } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import { readCredentials } from '../shared/accounts.ts';
import { clusterNameOf } from '../shared/owners.ts';
import type { Services } from '../shared/services.ts';
import { reconcileVSwitch } from '../vswitch/cluster.ts';
import { VSWITCH_READS } from '../vswitch/read.ts';
import { reconcileBalancer } from './balancer.ts';
import { type ClusterPass, type Context, openCloud } from './context.ts';
import { finalize } from './delete.ts';
import { DEPENDANT_KINDS } from './dependants.ts';
import { checkGivenEndpoint, setEndpoint } from './endpoint.ts';
import { hasFirewalls, reconcileFirewalls } from './firewalls.ts';
import { reconcileNetwork } from './network.ts';
import { hasPlacementGroups, reconcilePlacementGroups } from './placement-groups.ts';
import { cloudRecordOf, isAbout, isUntouched, startRecord } from './record.ts';
import { reconcileRoutes } from './routes.ts';
import { checkSshKeys } from './ssh-keys.ts';

/** The first machine needs these. A fault in the balancer may need a new machine to cure it, so that is not here. */
const PREREQUISITES = [
  'VSwitchReady',
  'NetworkReady',
  'ControlPlaneEndpointSet',
  'PlacementGroupsSynced',
  'FirewallsSynced',
];
const FINALIZERS = finalizersOf(HetznerCluster);

/** By condition. A step that the cluster does not need is false or undefined, and has no condition. */
type Steps = Record<string, (() => unknown) | false | undefined>;

export function clusterController(services: Services): Controller<HetznerCluster> {
  return {
    name: 'hetznercluster',
    resource: HetznerCluster,
    reads: [...DEPENDANT_KINDS, ...VSWITCH_READS, Machine],
    conditions: [...PREREQUISITES, 'HostsInVSwitchRange', 'SSHKeysAvailable', 'LoadBalancerReady', 'PodRoutesReady'],
    finalizers: FINALIZERS,
    concurrency: services.settings.concurrency.cluster,
    reconcile: (pass) => reconcile(pass, services),
    finalize: (pass) => finalize(pass, services),
  };
}

async function reconcile(pass: ClusterPass, services: Services): Promise<void> {
  await begin(pass);
  const cluster = pass.object;
  const { vSwitch, hcloudNetwork: networkSpec, controlPlaneLoadBalancer: balancerSpec, sshKeys } = cluster.spec;
  const cloud = (): Promise<Context> => openCloud(pass, services);
  const found: { network?: Network; balancer?: LoadBalancer } = {};
  const network = (): Network => {
    if (found.network) return found.network;
    throw new Waiting('WaitingForNetwork', 'Waiting for the network');
  };

  const checkKeys = Boolean(sshKeys.hcloud?.length) && (async () => checkSshKeys(await cloud()));
  // A new cluster that could start no server gets nothing that costs money.
  if (checkKeys && isUntouched(cluster)) await pass.step('SSHKeysAvailable', checkKeys);
  const steps: Steps = {
    VSwitchReady: vSwitch && (() => reconcileVSwitch(pass, services.accounts)),
    NetworkReady:
      networkSpec?.enabled && (async () => reconcileNetwork(await cloud(), networkSpec, (it) => (found.network = it))),
    LoadBalancerReady:
      balancerSpec?.enabled &&
      (async () => {
        const attachedTo = networkSpec?.enabled ? network() : undefined;
        await reconcileBalancer(await cloud(), balancerSpec, attachedTo, (it) => (found.balancer = it));
      }),
    ControlPlaneEndpointSet: () =>
      balancerSpec?.enabled ? setEndpoint(pass, found.balancer) : checkGivenEndpoint(cluster),
    PlacementGroupsSynced: hasPlacementGroups(cluster) && (async () => reconcilePlacementGroups(await cloud())),
    FirewallsSynced: hasFirewalls(cluster) && (async () => reconcileFirewalls(await cloud())),
    SSHKeysAvailable: checkKeys,
  };
  const hasRoutes =
    networkSpec?.routes?.enabled || [...cloudRecordOf(cluster)].some((entry) => isAbout(entry, 'route'));
  try {
    await run(pass, steps);
  } finally {
    if (PREREQUISITES.every((type) => !steps[type] || pass.verdicts.get(type)?.isTrue)) {
      Object.assign(pass.status, { ready: true, initialization: { provisioned: true } });
    }
    // Routes need the workload cluster, which needs a ready infrastructure, so they have no say in Ready.
    await run(pass, {
      PodRoutesReady: hasRoutes && (async () => reconcileRoutes(await cloud(), network(), services.workloadClusters)),
    }).catch((error: unknown) => {
      if (!pass.explain(error)) throw error;
    });
  }
}

async function begin(pass: ClusterPass): Promise<void> {
  const { metadata, spec } = pass.object;
  const clusterName = clusterNameOf(pass.object);
  // A Cluster's status changes with every machine, and must not wake us.
  if (!clusterName || !pass.select(Cluster, clusterName, Boolean)) {
    throw new Waiting('WaitingForCluster', 'Waiting for a Cluster to own it');
  }
  await pass.update((draft) => {
    if (!FINALIZERS.some((name) => metadata.finalizers?.includes(name))) startRecord(draft);
    addFinalizer(draft, FINALIZERS[0]);
  });
  await readCredentials(pass, spec.hetznerSecretRef);
  pass.status.failureDomains = [...new Set(spec.controlPlaneRegions)].map((name) => ({ name, controlPlane: true }));
}

function run(pass: ClusterPass, steps: Steps): Promise<void> {
  const needed: Record<string, () => unknown> = {};
  for (const [type, step] of Object.entries(steps)) {
    if (step) needed[type] = step;
    else pass.setCondition(type);
  }
  return pass.steps(needed);
}
