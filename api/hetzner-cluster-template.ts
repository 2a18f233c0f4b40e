import { templateOf } from './fields.ts';
import { clusterFields } from './hetzner-cluster.ts';
import { defineKind } from './kind.ts';
import { object } from './schema.ts';

export const HetznerClusterTemplate = defineKind({
  kind: 'HetznerClusterTemplate',
  shortName: 'hcclt',
  description: 'A template for HetznerClusters, for a ClusterClass.',
  // Rules that span fields are left to the copy, since a ClusterClass patches in the rest.
  spec: templateOf(object('The same as in a HetznerCluster.', clusterFields)),
});
