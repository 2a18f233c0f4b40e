import { Machine } from '../../api/cluster-api.ts';
import { FAILOVER_CONDITION, FAILOVER_FINALIZER } from '../../api/failover-ip.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION, isRequested } from '../../api/names.ts';
import { controlPlanesOf } from '../../domain/clusters/control-planes.ts';
import { stageOfCluster } from '../../domain/failover/control-planes.ts';
import { assertSingleAddress } from '../../domain/failover/rights.ts';
import { failoverStateOf } from '../../domain/failover/state.ts';
import { withWayOut } from '../../domain/failures/abandon.ts';
import type { Services } from '../../domain/services.ts';
import type { FailoverIP } from '../../hetzner/robot/schemas.ts';
import type { Controller } from '../../operator/controller.ts';
import { sampleIn } from '../../operator/metrics.ts';
import { keyOf } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import { answers, decide, type Probed } from './decision.ts';
import { survey } from './health.ts';
import { FailoverMetrics } from './metrics.ts';
import { assertNoCloudControlPlane, hasStarted, outcomeOf } from './report.ts';
import { Routing } from './routing.ts';

type ClusterScope = Scope<HetznerCluster>;

/**
 * Keeps a cluster's failover address routed to a control plane that answers. It is a controller of its own, since a
 * routing call takes a minute.
 */
export function failoverController({ accounts, registry, workloadClusters }: Services): Controller<HetznerCluster> {
  const metrics = new FailoverMetrics(registry);

  async function open(scope: ClusterScope, address: string): Promise<Routing> {
    return new Routing(scope, address, await accounts.robot(scope, scope.object.spec.hetznerSecretRef), metrics);
  }

  async function reconcile(scope: ClusterScope): Promise<void> {
    const address = scope.object.spec.controlPlaneFailoverIP;
    if (!address) return scope.setCondition(FAILOVER_CONDITION);
    // First, so that the probes go on through a reconcile that ends early.
    const { controlPlanes } = await survey(scope, workloadClusters);
    // A holder that dies while Robot is out of reach keeps the address, so that is when the gauge matters most.
    const withoutRobot = (error: unknown): never => {
      const state = failoverStateOf(scope.object);
      if (state) measure(scope, address, state.holder, controlPlanes);
      throw error;
    };
    const routing = await open(scope, address).catch(withoutRobot);
    if (routing.rivalry) throw routing.rivalry;
    const found = assertSingleAddress(address, await routing.read().catch(withoutRobot));
    scope.status.controlPlaneFailoverIP = { serverIP: found.routedTo };
    if (!routing.state) await routing.claim(found);
    await scope.addFinalizer();
    await routing.takeIn(found);
    await steer(scope, routing, found);
  }

  async function steer(scope: ClusterScope, routing: Routing, found: FailoverIP): Promise<void> {
    const { routedTo } = found;
    const surveyed = await survey(scope, workloadClusters);
    const { controlPlanes } = surveyed;
    const { isInitialized, isDeleted } = stageOfCluster(scope);
    const decision = decide({ routedTo, controlPlanes, isInitialized, now: scope.clock.now() });
    const host = controlPlanes.find(({ serverIP }) => serverIP === routedTo)?.host;
    scope.status.controlPlaneFailoverIP = { serverIP: routedTo, host, lastMove: routing.state?.lastMove };
    if (isDeleted) throw new Waiting('WaitingForMachineDeletion', `${found.ip} stays until the machines have gone`);

    measure(scope, found.ip, routedTo, controlPlanes);
    routing.assertMayTake(found);
    if (decision.action === 'move') return routing.route(found, decision.to.serverIP, decision.reason);
    await routing.dropSpentIntent();
    assertNoCloudControlPlane(scope);
    const outcome = outcomeOf(scope, found, surveyed, decision);
    if (outcome) throw outcome;
  }

  function measure(scope: ClusterScope, address: string, routedTo: string | undefined, controlPlanes: Probed[]): void {
    const cluster = keyOf(scope.object.metadata);
    metrics.startCounting(cluster);
    const holder = controlPlanes.find(({ serverIP }) => serverIP === routedTo);
    if (!hasStarted(scope) || stageOfCluster(scope).isDeleted || holder?.phase === 'paused') return;
    const labels = { cluster, address, server_ip: routedTo ?? '', host: holder?.host ?? '' };
    scope.watch(sampleIn(metrics.routings, [labels, Number(holder !== undefined && answers(holder))]));
  }

  async function finalize(scope: ClusterScope): Promise<void> {
    const { controlPlaneFailoverIP: address } = scope.object.spec;
    const state = failoverStateOf(scope.object);
    if (!address || !state) return;
    if (controlPlanesOf(scope).dedicated.length > 0) {
      // Control planes outlive a HetznerCluster that was deleted by mistake, and must stay reachable.
      await reconcile(scope);
      throw new Waiting('WaitingForMachineDeletion', `${address} is in use until the control planes have gone`);
    }
    if (isRequested(scope.object, ABANDON_ANNOTATION)) {
      return scope.warn('ResourcesAbandoned', `Left ${address} routed as it is, as asked`);
    }
    if (!state.holder && !state.intent) return;
    await open(scope, address)
      .then(unroute)
      .catch((error: unknown) => Promise.reject(withWayOut(error, 'the routing')));
  }

  return {
    name: 'failover',
    resource: HetznerCluster,
    reads: [Machine, HCloudMachine, HetznerBareMetalMachine, HetznerBareMetalHost],
    summary: FAILOVER_CONDITION,
    finalizers: [FAILOVER_FINALIZER],
    concurrency: Number.POSITIVE_INFINITY,
    reconcile,
    finalize,
  };
}

/** Only a routing that is the cluster's own is undone. */
async function unroute(routing: Routing): Promise<void> {
  if (routing.rivalry) return;
  const found = await routing.read();
  if (!found) return routing.assertSameLogin();
  await routing.takeIn(found);
  const { holder, intent } = routing.state ?? {};
  // Wait for a routing call that is in flight. If it took effect after the unrouting began, nothing would show that the
  // address points to a server of this cluster.
  if (intent?.to && routing.inFlightMs > 0) {
    throw new Waiting('RoutingFailoverIP', `Robot may still be routing ${found.ip} to ${intent.to}`);
  }
  if (holder) await routing.route(found);
}
