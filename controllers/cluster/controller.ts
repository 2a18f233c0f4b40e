import { Cluster, Machine } from '../../api/cluster-api.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { finalizersOf } from '../../api/names.ts';
import { readCredentials } from '../../domain/accounts/accounts.ts';
import { optionalValue } from '../../domain/accounts/secrets.ts';
import { VSWITCH_READS } from '../../domain/addresses/pool-reader.ts';
import { chooseFromDaily, chooseSshKeys } from '../../domain/catalogue/choices.ts';
import { isLiving } from '../../domain/clusters/deletion.ts';
import { clusterNameOf } from '../../domain/clusters/owners.ts';
import { isInLedger, isUntouched, startLedger } from '../../domain/ownership/ledger.ts';
import type { ClusterOwner, Infrastructure } from '../../domain/resources/kind.ts';
import { CLOUD_KINDS } from '../../domain/resources/kinds.ts';
import { waitForNetwork } from '../../domain/resources/network.ts';
import { assertNoUnknownServers } from '../../domain/resources/unknown-servers.ts';
import type { Services } from '../../domain/services.ts';
import type { Controller } from '../../operator/controller.ts';
import { addFinalizer } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { type ClusterScope, openCloud } from './context.ts';
import { removeCluster } from './delete.ts';
import { DEPENDANT_KINDS, dependantsInTheWay } from './dependants.ts';
import { checkGivenEndpoint, setEndpoint } from './endpoint.ts';
import { assertFailoverWorks, setFailoverEndpoint } from './failover.ts';
import { reconcileRoutes } from './routes.ts';
import { reconcileVSwitch } from './vswitch.ts';

const CLOUD_STEPS = CLOUD_KINDS.flatMap(({ step, isUsedBy }) => (step ? { ...step, isUsedBy } : []));
/** The conditions that the first machine needs. */
const PREREQUISITES = [
  'VSwitchReady',
  'ControlPlaneEndpointSet',
  ...CLOUD_STEPS.filter(({ isPrerequisite }) => isPrerequisite).map(({ condition }) => condition),
];
const CONDITIONS = [
  'VSwitchReady',
  ...CLOUD_STEPS.map(({ condition }) => condition),
  'ControlPlaneEndpointSet',
  'HostsInVSwitchRange',
  'SSHKeysAvailable',
  'PodRoutesReady',
];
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
  const { vSwitch, hcloudNetwork: networkSpec, controlPlaneLoadBalancer: loadBalancerSpecOf, sshKeys } = cluster.spec;
  const cloud = (): Promise<ClusterOwner> => openCloud(scope, services);
  const infrastructure: Infrastructure = {};

  const checkKeys = Boolean(sshKeys.hcloud?.length) && (async () => checkSshKeys(await cloud()));
  // A new cluster that could start no server gets nothing that costs money.
  if (checkKeys && isUntouched(cluster)) await scope.step('SSHKeysAvailable', checkKeys);
  await assertMayAdopt(scope, services);
  const steps: Steps = {
    VSwitchReady: vSwitch && (() => reconcileVSwitch(scope, services.accounts)),
    ...Object.fromEntries(
      CLOUD_STEPS.map((step) => [
        step.condition,
        step.isUsedBy(cluster) && (async () => step.reconcile(await cloud(), infrastructure)),
      ]),
    ),
    ControlPlaneEndpointSet: () => {
      if (cluster.spec.controlPlaneFailoverIP) return setFailoverEndpoint(scope, cluster.spec.controlPlaneFailoverIP);
      return loadBalancerSpecOf?.enabled
        ? setEndpoint(scope, infrastructure.loadBalancer)
        : checkGivenEndpoint(cluster);
    },
    SSHKeysAvailable: checkKeys,
  };
  const hasRoutes = networkSpec?.routes?.enabled || isInLedger(cluster, 'route');
  try {
    await run(scope, steps);
    assertFailoverWorks(scope);
  } finally {
    if (PREREQUISITES.every((type) => !steps[type] || scope.conditions.get(type)?.isTrue)) {
      Object.assign(scope.status, { ready: true, initialization: { provisioned: true } });
    }
    // Routes need the workload cluster, which needs a ready infrastructure, so they have no say in Ready.
    await run(scope, {
      PodRoutesReady:
        hasRoutes &&
        (async () => reconcileRoutes(await cloud(), waitForNetwork(infrastructure), services.workloadClusters)),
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
    if (!FINALIZERS.some((name) => metadata.finalizers?.includes(name))) startLedger(draft);
    if (!metadata.deletionTimestamp) addFinalizer(draft, FINALIZERS[0]);
  });
  await readCredentials(scope, spec.hetznerSecretRef);
  scope.status.failureDomains = [...new Set(spec.controlPlaneRegions)].map((name) => ({ name, controlPlane: true }));
}

/**
 * Another management cluster's resources can have our labels. This checks only a HetznerCluster that has neither
 * created nor adopted anything, which excludes a moved or restored one.
 */
async function assertMayAdopt(scope: ClusterScope, services: Services): Promise<void> {
  const cluster = scope.object;
  if (!isUntouched(cluster)) return;
  if (CLOUD_KINDS.some((kind) => kind.isUsedBy(cluster)) || (await mayGetServiceLoadBalancers(scope))) {
    await assertNoUnknownServers(await openCloud(scope, services));
  }
}

/** Asked before the first machine is built. A cluster of dedicated servers may have no token. */
async function mayGetServiceLoadBalancers(scope: ClusterScope): Promise<boolean> {
  const { cloudProvider, hetznerSecretRef } = scope.object.spec;
  if (cloudProvider?.mode !== 'Builtin' || scope.status.initialization?.provisioned) return false;
  return optionalValue(await readCredentials(scope, hetznerSecretRef), hetznerSecretRef.key.hcloudToken) !== undefined;
}

function run(scope: ClusterScope, steps: Steps): Promise<void> {
  const needed: Record<string, () => unknown> = {};
  for (const [type, step] of Object.entries(steps)) {
    if (step) needed[type] = step;
    else scope.setCondition(type);
  }
  return scope.steps(needed);
}

async function checkSshKeys({ scope, project, syncPeriodMs }: ClusterOwner): Promise<void> {
  const wanted = scope.object.spec.sshKeys.hcloud ?? [];
  await chooseFromDaily(scope, project.sshKeys, syncPeriodMs, (stored) => chooseSshKeys(stored, wanted));
}
