import { MachineDeployment } from '../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { clusterNameOf, inClusterOf } from '../../domain/clusters/owners.ts';
import { byHetznerCluster } from '../../domain/hosts/state.ts';
import { dedicatedServerIn } from '../../domain/nodes/names.ts';
import { Node } from '../../domain/nodes/node.ts';
import { defineIndex } from '../../operator/indexes.ts';
import { namesOf } from '../../operator/messages.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import { secretText } from '../../operator/secrets.ts';
import type { WorkloadCluster } from '../../operator/workload-clusters.ts';
import type { Copy } from './contents.ts';
import { robotKeysOf } from './credentials.ts';

// The Robot login can reset and reinstall every server of the account, so only a cluster that needs it gets it.

const dedicatedPoolsOf = defineIndex<MachineDeployment>(({ spec }) =>
  spec.template?.spec?.infrastructureRef?.kind === `${HetznerBareMetalMachine.kind}Template`
    ? spec.clusterName
    : undefined,
);

/** A pool counts before it has a machine, since Hetzner's cloud controller reads the login once, as it starts. */
export function usesDedicatedServers(scope: Scope<HetznerCluster>): boolean {
  const cluster = scope.object;
  return (
    scope.list(MachineDeployment, dedicatedPoolsOf(clusterNameOf(cluster))).length > 0 ||
    scope.list(HetznerBareMetalMachine, inClusterOf(cluster)).length > 0 ||
    scope.list(HetznerBareMetalHost, byHetznerCluster(cluster.metadata.name), ({ spec }) => Boolean(spec.consumerRef))
      .length > 0
  );
}

export function holdsRobotLogin(cluster: HetznerCluster, { present }: Copy): boolean {
  return present !== undefined && robotKeysOf(cluster).some((key) => secretText(present, key));
}

/**
 * Empties the login's keys in the copies. A login that is there already stays while the cluster has Nodes of dedicated
 * servers, whose machines may be missing in a restore, and this returns the reason. A Node alone never causes a login
 * to be copied or updated.
 */
export function withholdRobotLogin(
  scope: Scope<HetznerCluster>,
  workload: WorkloadCluster,
  copies: Copy[],
  retryMs: number,
): Waiting | undefined {
  const cluster = scope.object;
  const holders = copies.filter((copy) => holdsRobotLogin(cluster, copy));
  const nodes = holders.length > 0 ? workload.liveCache(scope, Node).list() : [];
  const dedicated = nodes.filter(({ spec }) => dedicatedServerIn(spec.providerID)).map(({ metadata }) => metadata.name);
  for (const copy of copies) {
    for (const key of robotKeysOf(cluster).filter((each) => each in copy.values)) {
      if (dedicated.length > 0 && holders.includes(copy)) delete copy.values[key];
      else copy.values[key] = '';
    }
  }
  if (dedicated.length === 0) return undefined;
  const cause = `The cluster has no dedicated machine, but keeps its Robot login for the Nodes ${namesOf(dedicated)}`;
  const remedy = 'delete them if their servers have gone, or name a Secret for the cluster in spec.workloadSecretRef';
  return new Waiting('RobotLoginKept', `${cause}. It is no longer updated: ${remedy}`, retryMs);
}
