import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import type { KubeObject, Resource } from '../../../operator/objects.ts';
import { lose, restore } from '../../harness/backups.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import type { Tenant } from '../../harness/tenant.ts';
import type { Operators } from './operators.ts';
import type { Step } from './steps.ts';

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
    const end = tenant.cloud.listNothing('volumes', 'servers', 'primary_ips');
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

interface MishapPlan {
  mishapFor?: (turn: number) => Mishap | undefined;
}

/** Meets each distinct write with the plan's next mishap. One begins after the end of the one before. */
export class Mishaps {
  /** The end of the latest. A failure shows where the scenario next waits for it. */
  calm: Promise<unknown> = Promise.resolve();
  readonly #plan: MishapPlan;
  readonly #fixture: MishapFixture;
  readonly #story: string[];
  readonly #durationMs: number;
  readonly #writesMet = new Set<string>();

  constructor(plan: MishapPlan, fixture: MishapFixture, story: string[], durationMs: number) {
    this.#plan = plan;
    this.#fixture = fixture;
    this.#story = story;
    this.#durationMs = durationMs;
  }

  /** Resolves once the mishap has begun. */
  async strike({ isWrite, name }: Step, phase: string): Promise<void> {
    const write = `${phase}: ${name}`;
    if (!isWrite || this.#writesMet.has(write)) return;
    const mishap = this.#plan.mishapFor?.(this.#writesMet.size);
    this.#writesMet.add(write);
    if (!mishap) return;
    const begun = this.calm.then(() => mishap.begin(this.#fixture));
    this.calm = begun.then((end) => end && sleep(this.#durationMs).then(end));
    this.#story.push(`${mishap.name} at ${write}`);
    await Promise.race([begun, this.calm]).catch(() => {});
  }
}
