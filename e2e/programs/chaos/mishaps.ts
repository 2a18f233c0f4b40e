import { Cluster } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import type { KubeObject, Resource } from '../../../operator/objects.ts';
import { lose, restore } from '../../harness/backups.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import type { Tenant } from '../../harness/tenant.ts';
import type { Operators } from './operators.ts';

// What can befall a cluster of cloud machines just as one of its writes reaches Hetzner.

export interface MishapFixture {
  tenant: Tenant;
  /** Another project, with a valid token. */
  stranger: Tenant;
  operators: Operators;
  /** The HetznerCluster and its machines, as they were at first. */
  backups: KubeObject[];
}

export interface Mishap {
  name: string;
  /** Resolves to what ends it, if it lasts a while. */
  begin: (fixture: MishapFixture) => Promise<(() => unknown) | undefined>;
}

function failLate(leaves: 'nothing' | 'all'): Mishap {
  return {
    name: `fail-late, leaving ${leaves}`,
    begin: async ({ tenant }) => void tenant.cloud.actions.failLate({ leaves }),
  };
}

function restoreAll(resource: Resource): Mishap {
  return {
    name: `restore of each ${resource.kind}`,
    async begin({ tenant: { kube }, backups }) {
      const { metadata: cluster } = await kube.get(Cluster, CLUSTER);
      for (const backup of backups.filter(({ kind }) => kind === resource.kind && !cluster.deletionTimestamp)) {
        const { metadata } = (await kube.find(resource, backup.metadata.name)) ?? {};
        if (!metadata || metadata.deletionTimestamp) continue;
        await lose(kube, resource, metadata.name);
        await restore(kube, resource, backup);
      }
      return undefined;
    },
  };
}

/** The next operator has never seen a full list. */
const emptyLists: Mishap = {
  name: 'empty lists and a kill',
  async begin({ tenant, operators }) {
    const end = tenant.cloud.listNothing('volumes', 'servers');
    await operators.kill();
    return end;
  },
};

const swapToken: Mishap = {
  name: "another project's token",
  async begin({ tenant, stranger }) {
    await tenant.kube.apply(tenant.credentials({ hcloud: stranger.cloud.token }));
    return () => tenant.kube.apply(tenant.credentials());
  },
};

const pause: Mishap = {
  name: 'pause',
  async begin({ tenant: { kube } }) {
    await kube.patch(Cluster, CLUSTER, { spec: { paused: true } });
    return () => kube.patch(Cluster, CLUSTER, { spec: { paused: false } });
  },
};

export const MISHAPS: Mishap[] = [
  failLate('nothing'),
  emptyLists,
  restoreAll(HetznerCluster),
  swapToken,
  failLate('all'),
  restoreAll(HCloudMachine),
  pause,
];
