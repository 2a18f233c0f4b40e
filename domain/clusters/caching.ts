import { Cluster, Machine } from '../../api/cluster-api.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { CacheOptions } from '../../operator/cache.ts';
import { type Resource, withoutVersion } from '../../operator/objects.ts';
import { BLOCK_MOVE_ANNOTATION } from '../../operator/scope.ts';
import type { CachingByKind } from '../../operator/store.ts';

// Every machine reads its Cluster and its HetznerCluster, so a change that woke their readers would wake thousands.

/** Its status changes with every machine. Read any other part of that with `scope.select`. */
const ofClusters: CacheOptions<Cluster> = {
  wakesOn: (cluster) => withoutVersion({ ...cluster, status: { initialization: cluster.status?.initialization } }),
};

/** Any change wakes the readers, except one to a field that only informs users. */
const ofHetznerClusters: CacheOptions<HetznerCluster> = {
  wakesOn: ({ metadata, spec, status }) => {
    const { [BLOCK_MOVE_ANNOTATION]: _blocksMove, ...annotations } = metadata.annotations ?? {};
    const { conditions: _conditions, observedGeneration: _observed, networkStatus, ...facts } = status ?? {};
    return withoutVersion({
      metadata: { ...metadata, annotations },
      spec,
      status: { ...facts, networkStatus: { ...networkStatus, attachedServers: undefined } },
    });
  },
};

/** There is one for each machine, so only the fields that its type names are kept. */
const ofMachines: CacheOptions<Machine> = {
  trim: ({ apiVersion, kind, metadata: { finalizers: _finalizers, ...metadata }, spec, status }) => {
    const { clusterName, infrastructureRef, bootstrap, failureDomain, providerID, version } = spec;
    const { nodeRef, nodeInfo, conditions, deprecated } = status ?? {};
    return {
      apiVersion,
      kind,
      metadata,
      spec: { clusterName, infrastructureRef, bootstrap, failureDomain, providerID, version },
      status: { nodeRef, nodeInfo: nodeInfo && { kubeletVersion: nodeInfo.kubeletVersion }, conditions, deprecated },
    };
  },
  wakesOn: withoutVersion,
};

export const CACHING: CachingByKind = new Map<Resource, object>([
  [Cluster, ofClusters],
  [HetznerCluster, ofHetznerClusters],
  [Machine, ofMachines],
]);
