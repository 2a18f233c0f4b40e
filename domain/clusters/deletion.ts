import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Reader } from '../../operator/scope.ts';
import { inClusterOf } from './owners.ts';

/**
 * Whether a HetznerCluster is still to be served. A deletion cannot be undone and may be a mistake, so it changes
 * nothing for as long as one of the cluster's machines has a server. Ask this, and never for `deletionTimestamp`.
 */
export function isLiving(reader: Reader, cluster: HetznerCluster): boolean {
  const { namespace, deletionTimestamp } = cluster.metadata;
  if (!deletionTimestamp) return true;
  const hasServer = ({ metadata, spec }: HCloudMachine | HetznerBareMetalMachine): boolean =>
    metadata.namespace === namespace && Boolean(spec.providerID);
  return (
    reader.listUntrusted(HCloudMachine, inClusterOf(cluster), hasServer).length > 0 ||
    reader.listUntrusted(HetznerBareMetalMachine, inClusterOf(cluster), hasServer).length > 0
  );
}
