import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { waitForClusterName } from '../../domain/clusters/owners.ts';
import { dedicatedControlPlanesOf } from '../../domain/failover/control-planes.ts';
import { apiPortOf } from '../../domain/failover/setup.ts';
import { NotReady } from '../../operator/outcomes.ts';
import { RefCounted } from '../../operator/ref-counted.ts';
import type { Scope } from '../../operator/scope.ts';
import type { WorkloadCluster, WorkloadClusters } from '../../operator/workload-clusters.ts';
import type { Probed } from './decision.ts';
import { Prober } from './probe.ts';

/** A new kubeconfig makes a new connection, and so new probers. */
const probersOf = new WeakMap<WorkloadCluster, RefCounted<Prober>>();

export interface Survey {
  controlPlanes: Probed[];
  /** Why nothing is probed. */
  obstacle?: NotReady;
}

/** The control planes with their health. Each is probed for as long as the cluster's reconciles ask for it. */
export async function survey(scope: Scope<HetznerCluster>, workloadClusters: WorkloadClusters): Promise<Survey> {
  const workload = await workloadClusters.connect(scope, waitForClusterName(scope.object)).catch((error: unknown) => {
    if (!(error instanceof NotReady)) throw error;
    return error;
  });
  const controlPlanes = dedicatedControlPlanesOf(scope);
  if (workload instanceof NotReady) return { controlPlanes, obstacle: workload };
  const probers = probersOf.get(workload) ?? new RefCounted<Prober>((prober) => prober.stop());
  probersOf.set(workload, probers);
  const [{ connection }, port] = [workload.client, apiPortOf(scope.object)];
  const withHealth = (controlPlane: Probed): Probed => {
    const { serverIP: host, createdAt } = controlPlane;
    const prober = probers.use(
      `${host} ${createdAt}`,
      () => new Prober({ connection, host, port }, scope.clock),
      scope.watch,
    );
    scope.watch(prober.changes.source);
    return { ...controlPlane, health: prober.health };
  };
  return { controlPlanes: controlPlanes.map((each) => (each.phase === 'installed' ? withHealth(each) : each)) };
}
