import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../../api/hetzner-ip-range.ts';
import { PAUSED_ANNOTATION } from '../../../api/names.ts';
import { hasCode } from '../../../operator/client.ts';
import { type KubeObject, type Resource, Secret } from '../../../operator/objects.ts';
import { lose, restore } from '../../harness/backups.ts';
import { LEFTOVERS } from '../../harness/cloud/actions.ts';
import type { HybridCluster } from '../../harness/hybrid.ts';
import type { Tenant } from '../../harness/tenant.ts';
import type { Invariants } from './invariants.ts';

// What people, and Hetzner's slower failures, do to a cluster at any point of its scenario.

export interface ClusterFixture {
  hybrid: HybridCluster;
  invariants: Invariants;
  /** Another project and Robot account, with valid credentials. */
  stranger: Tenant;
  /** Every version of an object that has been seen, oldest first. */
  backupsOf: (object: KubeObject) => KubeObject[];
  /** A seeded choice. */
  pick: <T>(choices: readonly T[]) => T | undefined;
}

/** What was done and, if it lasts a while, its end. */
export interface Done {
  what: string;
  end?: () => Promise<unknown>;
}

export interface Action {
  name: string;
  /** It would bring back what is being deleted. */
  isNotDuringDeletion?: boolean;
  /** Undefined if there is nothing to do it to. */
  begin: (fixture: ClusterFixture) => Promise<Done | undefined>;
}

/** How long a pause or a wrong Secret lasts. */
const SPELL_MS = 2500;

export const BACKED_UP_KINDS: Resource[] = [
  HetznerCluster,
  HCloudMachine,
  HetznerBareMetalMachine,
  HetznerBareMetalHost,
  HetznerIPRange,
  HetznerIPAddress,
];

async function pickObject({ hybrid, pick }: ClusterFixture, kinds: Resource[]): Promise<[Resource, KubeObject] | []> {
  const kind = pick(kinds);
  const object = kind && pick(await hybrid.tenant.kube.list(kind));
  return kind && object ? [kind, object] : [];
}

function titleOf({ kind, metadata }: KubeObject): string {
  return `${kind} ${metadata.name}`;
}

function unlessGone(error: unknown): void {
  if (!hasCode(error, 404)) throw error;
}

const pause: Action = {
  name: 'pause',
  async begin(fixture) {
    const { kube } = fixture.hybrid.tenant;
    const [kind, object] = await pickObject(fixture, [Cluster, ...BACKED_UP_KINDS]);
    if (!kind || !object) return undefined;
    const set = (isPaused: boolean): Promise<unknown> => {
      const annotations = { [PAUSED_ANNOTATION]: isPaused ? '' : null };
      const patch = kind === Cluster ? { spec: { paused: isPaused } } : { metadata: { annotations } };
      return kube.patch(kind, object.metadata.name, patch).catch(unlessGone);
    };
    await set(true);
    const end = async (): Promise<void> => {
      await fixture.invariants.checkPause(object, () => sleep(SPELL_MS));
      await set(false);
    };
    return { what: titleOf(object), end };
  },
};

/** As a backup tool does it: the object is created anew, with no status. */
const restoreBackup: Action = {
  name: 'restore',
  isNotDuringDeletion: true,
  async begin(fixture) {
    const { kube } = fixture.hybrid.tenant;
    // Hosts have the most to lose.
    const [kind, object] = await pickObject(fixture, [HetznerBareMetalHost, HetznerBareMetalHost, ...BACKED_UP_KINDS]);
    const backup = object && fixture.pick(fixture.backupsOf(object));
    if (!kind || !backup || object.metadata.deletionTimestamp) return undefined;
    fixture.invariants.expectLostRecord();
    await lose(kube, kind, backup.metadata.name);
    await restore(kube, kind, backup);
    return {
      what: `${titleOf(backup)} to version ${backup.metadata.resourceVersion}`,
    };
  },
};

/** A Machine is deleted in good order. Anything else is in use, so its finalizer is forced off. */
const deleteAndApply: Action = {
  name: 'delete-and-apply',
  isNotDuringDeletion: true,
  async begin(fixture) {
    const { hybrid, invariants } = fixture;
    const kinds = [Machine, Secret, HetznerCluster, HCloudMachine, HetznerBareMetalMachine, HetznerBareMetalHost];
    const [kind, object] = await pickObject(fixture, kinds);
    if (!kind || !object || object.metadata.deletionTimestamp) return undefined;
    const { name } = object.metadata;
    if (kind === Machine) {
      invariants.expectReplacement(name);
      await hybrid.tenant.kube.delete(Machine, name);
      // The administrator applies the manifests again once it has gone.
      return { what: titleOf(object) };
    }
    invariants.expectLostRecord();
    await lose(hybrid.tenant.kube, kind, name);
    return { what: titleOf(object), end: () => sleep(SPELL_MS / 2).then(() => hybrid.applyAgain()) };
  },
};

const applyAgain: Action = {
  name: 'apply-again',
  isNotDuringDeletion: true,
  begin: ({ hybrid }) => hybrid.applyAgain().then(() => ({ what: 'every manifest' })),
};

const swapCredentials: Action = {
  name: 'swap-credentials',
  async begin({ hybrid: { tenant }, stranger, invariants, pick }) {
    // Until it has made something, a cluster belongs to whichever account its Secret names.
    if (!invariants.hasResourcesInBothAccounts) return undefined;
    const token = { hcloud: stranger.cloud.token };
    const login = { 'hetzner-robot-user': stranger.robot.user, 'hetzner-robot-password': stranger.robot.password };
    const wrong = pick([token, login, { ...token, ...login }]) ?? {};
    await tenant.kube.apply(tenant.credentials(wrong));
    const end = (): Promise<void> => sleep(SPELL_MS).then(() => tenant.kube.apply(tenant.credentials()));
    return { what: Object.keys(wrong).join(), end };
  },
};

const failLate: Action = {
  name: 'fail-late',
  async begin({ hybrid, invariants, pick }) {
    const leaves = pick(LEFTOVERS);
    invariants.allowAnotherResource();
    hybrid.tenant.cloud.actions.failLate({ leaves });
    return { what: `the next action, which leaves ${leaves} of its result` };
  },
};

export const ACTIONS: Action[] = [pause, restoreBackup, deleteAndApply, applyAgain, swapCredentials, failLate];
