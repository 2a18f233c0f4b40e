import { DEFAULT_API_PORT } from '../../api/failover-ip.ts';
import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { FailoverAddress } from '../../hetzner/failover-unit.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { controlPlanesOf } from '../clusters/control-planes.ts';
import { stageOfCluster } from './control-planes.ts';

/** Nothing translates ports, so the endpoint's is that of the API servers. */
export function apiPortOf({ spec }: HetznerCluster): number {
  return spec.controlPlaneEndpoint?.port || DEFAULT_API_PORT;
}

/** What a machine's system is to be told of the cluster's failover address. Undefined for a worker, or with none. */
export function failoverAddressFor(
  scope: BaseScope,
  cluster: HetznerCluster,
  machine: HetznerBareMetalMachine,
): FailoverAddress | undefined {
  const address = cluster.spec.controlPlaneFailoverIP;
  if (!address) return undefined;
  const { dedicated } = controlPlanesOf(scope);
  const others = dedicated.filter(({ metadata }) => metadata.name !== machine.metadata.name);
  if (others.length === dedicated.length) return undefined;
  // The Cluster's status alone would not do: `clusterctl move` drops it.
  const isStarted =
    stageOfCluster(scope).isInitialized ||
    others.some(({ metadata, spec }) => spec.providerID && !metadata.deletionTimestamp);
  return { address, port: apiPortOf(cluster), isFirst: !isStarted };
}
