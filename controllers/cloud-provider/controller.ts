import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { hasTokenChanged } from '../../domain/accounts/same-project.ts';
import { isLiving } from '../../domain/clusters/deletion.ts';
import { waitForClusterName } from '../../domain/clusters/owners.ts';
import { defaultsOf } from '../../domain/load-balancers/annotations.ts';
import { clusterTerms, isOfServices } from '../../domain/ownership/labels.ts';
import { idsInLedger, ledgerOf, ledgerUpdate } from '../../domain/ownership/ledger.ts';
import { SERVICE_TOPIC } from '../../domain/resources/service-load-balancer.ts';
import { clusterAllowanceOf } from '../../domain/resources/workload-scope.ts';
import type { Services } from '../../domain/services.ts';
import { TRUST_READS } from '../../domain/trust/sources.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Controller } from '../../operator/controller.ts';
import { namesOf } from '../../operator/messages.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import type { WorkloadCluster } from '../../operator/workload-clusters.ts';
import { removeForeignTargets } from './foreign-targets.ts';
import { NodeController } from './nodes.ts';
import { assertNoOtherProvider } from './other-provider.ts';
import { isOrphan } from './service-load-balancer.ts';
import { SERVICE_POLICY } from './service-scope.ts';
import { serviceController } from './services.ts';

type ClusterScope = Scope<HetznerCluster>;

const CONDITION = 'CloudProviderReady';

/** With `Builtin`, runs the controllers of Nodes and Services in the workload cluster. */
export function cloudProviderController(services: Services): Controller<HetznerCluster> {
  const [nodes, balancers] = [new NodeController(services), serviceController(services)];

  async function runInWorkload(scope: ClusterScope): Promise<void> {
    const workload = await services.workloadClusters.connect(scope, waitForClusterName(scope.object));
    assertNoOtherProvider(scope, workload);
    const nodeFailures = workload.run(scope, nodes);
    const serviceFailures = workload.run(scope, balancers);
    // Throws on invalid defaults. It comes after the controllers have started, since targets must follow the nodes even
    // then.
    defaultsOf(scope.object);

    const failures = [...nodeFailures.values(), ...serviceFailures.values()];
    const failure = failures.find(({ reason }) => reason !== 'NodeNotInitialized');
    if (failure) throw failure.error;
    assertNoOrphans(scope, workload, (await listLoadBalancers(scope, services))?.listed ?? []);
    const [first] = [...nodeFailures].sort(([a], [b]) => a.localeCompare(b));
    if (!first) return;
    throw new Waiting('NodeNotInitialized', `Left alone: ${namesOf([...nodeFailures.keys()])}. ${first[1].message}`);
  }

  return {
    name: 'cloudprovider',
    resource: HetznerCluster,
    reads: TRUST_READS,
    summary: CONDITION,
    concurrency: Number.POSITIVE_INFINITY,
    isStillInUse: isLiving,
    async reconcile(scope) {
      if (scope.object.spec.cloudProvider?.mode !== 'Builtin') return scope.setCondition(CONDITION);
      clusterAllowanceOf(scope, SERVICE_POLICY);
      // Targets whose hosts have left are removed whatever state the workload cluster is in, or pretends to be in.
      await runInWorkload(scope).finally(async () => {
        const found = await listLoadBalancers(scope, services);
        if (found) await removeForeignTargets(scope, found.project, found.listed);
      });
    },
  };
}

/**
 * The load balancers of the cluster's Services. Their IDs go into the resource ledger, for the cluster's deletion.
 * Undefined if the cluster has never had one.
 */
async function listLoadBalancers(
  scope: ClusterScope,
  { accounts }: Services,
): Promise<{ project: CloudProject; listed: LoadBalancer[] } | undefined> {
  const cluster = scope.object;
  if (!ledgerOf(cluster).has(SERVICE_TOPIC)) return undefined;
  const project = await accounts.cloud(scope, cluster.spec.hetznerSecretRef);
  const knownIDs = idsInLedger(cluster, SERVICE_TOPIC);
  const balancers = await project.loadBalancers.readConfirmed(scope, knownIDs, clusterTerms(cluster));
  const listed = balancers.filter((balancer) => isOfServices(cluster, balancer));
  const entries = listed.map(({ id }) => `${SERVICE_TOPIC} ${id}`);
  if (!hasTokenChanged(cluster, project))
    await scope.update(ledgerUpdate([SERVICE_TOPIC, ...entries], [SERVICE_TOPIC]));
  return { project, listed };
}

/**
 * A load balancer whose Service is missing is reported, not deleted: the workload cluster may be half restored, or not
 * the one that we knew.
 */
function assertNoOrphans(scope: ClusterScope, workload: WorkloadCluster, balancers: LoadBalancer[]): void {
  const orphans = balancers.filter((balancer) => isOrphan(scope, workload, balancer));
  if (orphans.length === 0) return;
  const cause = `The load balancers ${namesOf(orphans.map(({ id }) => String(id)))} have outlived their Services`;
  throw new Stalled('LoadBalancersOrphaned', `${cause}: delete them at Hetzner, or create their Services again`);
}
