import { Cluster, Machine } from '../../api/cluster-api.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { finalizersOf } from '../../api/names.ts';
import { readCredentials } from '../../domain/accounts/accounts.ts';
import { VSWITCH_READS } from '../../domain/addresses/pool-reader.ts';
import { chooseFromDaily, chooseSshKeys } from '../../domain/catalogue/choices.ts';
import { isLiving } from '../../domain/clusters/deletion.ts';
import { clusterNameOf } from '../../domain/clusters/owners.ts';
import { cloudRecordOf, isAbout, isUntouched, startRecord } from '../../domain/ownership/record.ts';
import type { Services } from '../../domain/services.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import type { Controller } from '../../operator/controller.ts';
import { addFinalizer } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { reconcileBalancer } from './balancer.ts';
import { type ClusterScope, type Context, openCloud } from './context.ts';
import { removeCluster } from './delete.ts';
import { DEPENDANT_KINDS, dependantsInTheWay } from './dependants.ts';
import { checkGivenEndpoint, setEndpoint } from './endpoint.ts';
import { assertFailoverWorks, setFailoverEndpoint } from './failover.ts';
import { hasFirewalls, reconcileFirewalls } from './firewalls.ts';
import { reconcileNetwork } from './network.ts';
import { hasPlacementGroups, reconcilePlacementGroups } from './placement-groups.ts';
import { reconcileRoutes } from './routes.ts';
import { assertMayAdopt } from './unknown-servers.ts';
import { reconcileVSwitch } from './vswitch.ts';

/**
 * The conditions that the first machine needs. LoadBalancerReady is not among them, since fixing a problem of the load
 * balancer may take a new machine.
 */
const PREREQUISITES = [
  'VSwitchReady',
  'NetworkReady',
  'ControlPlaneEndpointSet',
  'PlacementGroupsSynced',
  'FirewallsSynced',
];
const CONDITIONS = [...PREREQUISITES, 'HostsInVSwitchRange', 'SSHKeysAvailable', 'LoadBalancerReady', 'PodRoutesReady'];
const FINALIZERS = finalizersOf(HetznerCluster);

/** By condition. A step that the cluster does not need is false or undefined, and has no condition. */
type Steps = Record<string, (() => unknown) | false | undefined>;

export function clusterController(services: Services): Controller<HetznerCluster> {
  return {
    name: 'hetznercluster',
    resource: HetznerCluster,
    reads: [...DEPENDANT_KINDS, ...VSWITCH_READS, Machine],
    conditions: CONDITIONS,
    finalizers: FINALIZERS,
    concurrency: services.settings.concurrency.cluster,
    reconcile: (scope) => reconcile(scope, services),
    finalize: (scope) => finalize(scope, services),
  };
}

async function finalize(scope: ClusterScope, services: Services): Promise<void> {
  const wait = dependantsInTheWay(scope);
  if (wait && isLiving(scope, scope.object)) {
    await reconcile(scope, services).catch((error: unknown) => {
      const known = scope.explain(error);
      if (!known) throw error;
      if (known instanceof Stalled)
        throw new Stalled(known.reason, `${known.message}. ${wait.message}`, known.retryAfterMs);
      if (known.retryAfterMs !== undefined) scope.requeueAfter(known.retryAfterMs);
    });
  } else {
    // The conditions are removed, since nothing keeps them up to date any more.
    for (const type of CONDITIONS) scope.setCondition(type);
  }
  if (wait) throw wait;
  await removeCluster(scope, services);
}

async function reconcile(scope: ClusterScope, services: Services): Promise<void> {
  await begin(scope);
  const cluster = scope.object;
  const { vSwitch, hcloudNetwork: networkSpec, controlPlaneLoadBalancer: balancerSpec, sshKeys } = cluster.spec;
  const cloud = (): Promise<Context> => openCloud(scope, services);
  const found: { network?: Network; balancer?: LoadBalancer } = {};
  const network = (): Network => {
    if (found.network) return found.network;
    throw new Waiting('WaitingForNetwork', 'Waiting for the network');
  };

  const checkKeys = Boolean(sshKeys.hcloud?.length) && (async () => checkSshKeys(await cloud()));
  // A new cluster that could start no server gets nothing that costs money.
  if (checkKeys && isUntouched(cluster)) await scope.step('SSHKeysAvailable', checkKeys);
  await assertMayAdopt(scope, services);
  const steps: Steps = {
    VSwitchReady: vSwitch && (() => reconcileVSwitch(scope, services.accounts)),
    NetworkReady:
      networkSpec?.enabled && (async () => reconcileNetwork(await cloud(), networkSpec, (it) => (found.network = it))),
    LoadBalancerReady:
      balancerSpec?.enabled &&
      (async () => {
        const attachedTo = networkSpec?.enabled ? network() : undefined;
        await reconcileBalancer(await cloud(), balancerSpec, attachedTo, (it) => (found.balancer = it));
      }),
    ControlPlaneEndpointSet: () => {
      if (cluster.spec.controlPlaneFailoverIP) return setFailoverEndpoint(scope, cluster.spec.controlPlaneFailoverIP);
      return balancerSpec?.enabled ? setEndpoint(scope, found.balancer) : checkGivenEndpoint(cluster);
    },
    PlacementGroupsSynced: hasPlacementGroups(cluster) && (async () => reconcilePlacementGroups(await cloud())),
    FirewallsSynced: hasFirewalls(cluster) && (async () => reconcileFirewalls(await cloud())),
    SSHKeysAvailable: checkKeys,
  };
  const hasRoutes =
    networkSpec?.routes?.enabled || [...cloudRecordOf(cluster)].some((entry) => isAbout(entry, 'route'));
  try {
    await run(scope, steps);
    assertFailoverWorks(scope);
  } finally {
    if (PREREQUISITES.every((type) => !steps[type] || scope.conditions.get(type)?.isTrue)) {
      Object.assign(scope.status, { ready: true, initialization: { provisioned: true } });
    }
    // Routes need the workload cluster, which needs a ready infrastructure, so they have no say in Ready.
    await run(scope, {
      PodRoutesReady: hasRoutes && (async () => reconcileRoutes(await cloud(), network(), services.workloadClusters)),
    }).catch((error: unknown) => {
      if (!scope.explain(error)) throw error;
    });
  }
}

async function begin(scope: ClusterScope): Promise<void> {
  const { metadata, spec } = scope.object;
  const clusterName = clusterNameOf(scope.object);
  // A Cluster's status changes with every machine, and must not wake us.
  if (!clusterName || !scope.select(Cluster, clusterName, Boolean)) {
    throw new Waiting('WaitingForCluster', 'Waiting for a Cluster to own it');
  }
  await scope.update((draft) => {
    if (!FINALIZERS.some((name) => metadata.finalizers?.includes(name))) startRecord(draft);
    if (!metadata.deletionTimestamp) addFinalizer(draft, FINALIZERS[0]);
  });
  await readCredentials(scope, spec.hetznerSecretRef);
  scope.status.failureDomains = [...new Set(spec.controlPlaneRegions)].map((name) => ({ name, controlPlane: true }));
}

function run(scope: ClusterScope, steps: Steps): Promise<void> {
  const needed: Record<string, () => unknown> = {};
  for (const [type, step] of Object.entries(steps)) {
    if (step) needed[type] = step;
    else scope.setCondition(type);
  }
  return scope.steps(needed);
}

async function checkSshKeys({ scope, project, syncPeriodMs }: Context): Promise<void> {
  const wanted = scope.object.spec.sshKeys.hcloud ?? [];
  await chooseFromDaily(scope, project.sshKeys, syncPeriodMs, (stored) => chooseSshKeys(stored, wanted));
}
