import type { NodeKind } from './firewalls.ts';

/**
 * How long the cluster autoscaler waits for a node, before it deletes the Machine and tries another pool. Its default,
 * 15 minutes, is too long for a cloud server that boots from an image, and too short for a dedicated server's install.
 */
const PROVISION_TIMES = { cloud: '7m', cloudFromRescue: '15m', dedicated: '45m' };
const PROVIDED_BY = { cloud: 'cloud', dedicated: 'robot' };

/** For a MachineDeployment. They have no effect until it is given a minimum and a maximum size. */
export function autoscalerAnnotations(servers: NodeKind['servers'], isFromRescue = false): Record<string, string> {
  return {
    'cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime':
      PROVISION_TIMES[servers === 'cloud' && isFromRescue ? 'cloudFromRescue' : servers],
    // An empty pool has no Node to show this label, which the StorageClass of Hetzner's volumes demands.
    'capacity.cluster-autoscaler.kubernetes.io/labels': `instance.hetzner.cloud/provided-by=${PROVIDED_BY[servers]}`,
  };
}
