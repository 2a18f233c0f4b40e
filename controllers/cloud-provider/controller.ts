import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { defaultsOf } from '../../domain/balancers/annotations.ts';
import { waitForClusterName } from '../../domain/clusters/owners.ts';
import { clusterTerms, isOfServices } from '../../domain/ownership/labels.ts';
import { cloudRecordOf } from '../../domain/ownership/record.ts';
import type { Services } from '../../domain/services.ts';
import { TRUST_READS } from '../../domain/trust/sources.ts';
import type { Controller } from '../../operator/controller.ts';
import { namesOf } from '../../operator/messages.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import type { WorkloadCluster } from '../../operator/workload-clusters.ts';
import { NodeController } from './nodes.ts';
import { assertNoOtherProvider } from './other-provider.ts';
import { isOrphan } from './service-balancer.ts';
import { clusterLimitsOf } from './service-scope.ts';
import { serviceController } from './services.ts';

const CONDITION = 'CloudProviderReady';

/** With `Builtin`, runs the controllers of Nodes and Services in the workload cluster. */
export function cloudProviderController(services: Services): Controller<HetznerCluster> {
  const [nodes, balancers] = [new NodeController(services), serviceController(services)];
  return {
    name: 'cloudprovider',
    resource: HetznerCluster,
    reads: TRUST_READS,
    summary: CONDITION,
    concurrency: Number.POSITIVE_INFINITY,
    async reconcile(scope) {
      if (scope.object.spec.cloudProvider?.mode !== 'Builtin') return scope.setCondition(CONDITION);
      // First, so that an API server that comes and goes wins its Services no new allowance.
      clusterLimitsOf(scope);
      const workload = await services.workloadClusters.connect(scope, waitForClusterName(scope.object));
      assertNoOtherProvider(scope, workload);
      const nodeFailures = workload.run(scope, nodes);
      defaultsOf(scope.object);
      const serviceFailures = workload.run(scope, balancers);

      const failures = [...nodeFailures.values(), ...serviceFailures.values()];
      const failure = failures.find(({ reason }) => reason !== 'NodeNotInitialized');
      if (failure) throw failure.error;
      await assertNoOrphans(scope, workload, services);
      const [first] = [...nodeFailures].sort(([a], [b]) => a.localeCompare(b));
      if (!first) return;
      throw new Waiting('NodeNotInitialized', `Left alone: ${namesOf([...nodeFailures.keys()])}. ${first[1].message}`);
    },
  };
}

/** A missing Service frees nothing: the workload cluster may be half restored, or not the one that we knew. */
async function assertNoOrphans(
  scope: Scope<HetznerCluster>,
  workload: WorkloadCluster,
  { accounts }: Services,
): Promise<void> {
  const cluster = scope.object;
  if (!cloudRecordOf(cluster).has('service-balancers')) return;
  const project = await accounts.cloud(scope, cluster.spec.hetznerSecretRef);
  const balancers = await project.loadBalancers.read(scope, clusterTerms(cluster));
  const orphans = balancers.filter(
    (balancer) => isOfServices(cluster, balancer) && isOrphan(scope, workload, balancer),
  );
  if (orphans.length === 0) return;
  const cause = `The balancers ${namesOf(orphans.map(({ id }) => String(id)))} have outlived their Services`;
  throw new Stalled('LoadBalancersOrphaned', `${cause}: delete them at Hetzner, or give a new Service the name of one`);
}
