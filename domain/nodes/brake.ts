import { namesOf } from '../../operator/messages.ts';
import { type NotReady, Stalled, Waiting } from '../../operator/outcomes.ts';

// Whether a machine may be rebooted or replaced now, given the other machines of its cluster. Many failures at once
// have one cause, and it is not the machines. All of it is read from the objects, so a restart forgets nothing.

/** Nodes that go silent together are found out up to 15 s apart, since each has a heartbeat of its own. */
const DETECTION_MS = 30_000;
/** When an outage ends, this is how long the slowest nodes get to follow the others. */
const RECOVERY_MS = 5 * 60_000;
const REPLACEMENT_UNTIL_STALL_MS = 30 * 60_000;
/** One in so many machines may be replaced at a time. */
const SHARE = 5;

/** A Machine of the cluster. Times are the clock's. */
export interface Member {
  name: string;
  namespace?: string;
  /** Such as MachineDeployment/workers. */
  pool?: string;
  isControlPlane: boolean;
  isDedicated: boolean;
  /** Undefined if it tells nothing about an outage: it is starting, being deleted, under repair or out of sight. */
  health?: 'healthy' | 'unhealthy';
  /** When `health` last changed, if that is known. */
  since?: number;
  /** Since when it has been on its way out for being unhealthy. */
  replacedSince?: number;
}

/** Machines that one cause may take down together. */
interface Group {
  title: string;
  /** All but the machine in question. */
  peers: Member[];
  /** How many may be replaced at a time however small it is. Undefined for no limit. */
  leastLimit?: number;
}

function groupsOf(machine: Member, others: Member[]): Group[] {
  const { pool, isControlPlane, isDedicated } = machine;
  const groups: (Group | false)[] = [
    pool !== undefined && { title: pool, peers: others.filter((each) => each.pool === pool), leastLimit: 1 },
    !isControlPlane && {
      title: "the cluster's worker pools",
      peers: others.filter((each) => !each.isControlPlane),
      leastLimit: 2,
    },
    { title: 'the cluster', peers: others },
    {
      title: `the cluster on ${isDedicated ? 'dedicated' : 'cloud'} servers`,
      peers: others.filter((each) => each.isDedicated === isDedicated),
    },
  ];
  return groups.filter((group) => group !== false);
}

/** Whether so many peers and the machine itself are most of the group. One machine alone never is. */
function isMost(peerCount: number, { peers }: Group): boolean {
  return peerCount > 0 && 2 * (peerCount + 1) > peers.filter(({ health }) => health).length + 1;
}

function wayOut({ name, namespace, isControlPlane }: Member): string {
  const caution = isControlPlane ? ' and etcd keeps its quorum without it' : '';
  return `If this one is really dead${caution}, replace it with: kubectl delete machine ${name} --namespace ${namespace}`;
}

/** Why the machine's failure may be part of an outage, if it may. */
export function outageAround(machine: Member, others: Member[], now: number): NotReady | undefined {
  const groups = groupsOf(machine, others);
  const failed = groups.find((group) => isMost(unhealthyCount(group), group));
  if (failed) {
    const cause = `Most machines of ${failed.title} are unhealthy, so none is rebooted or replaced`;
    const remedy = 'Look for one cause, such as the network, a firewall or status.hetzner.com';
    return new Stalled('TooManyUnhealthyMachines', `${cause}. ${remedy}. ${wayOut(machine)}`);
  }
  const { since } = machine;
  if (since === undefined) return undefined;
  // After `clusterctl move` all conditions are equally new, which shows no recovery.
  const recoveredAt = Math.max(...groups.map((group) => endOfOutage(group, since + DETECTION_MS)));
  if (now < recoveredAt + RECOVERY_MS) {
    const message = `Most machines were unhealthy until a moment ago, so this one gets ${RECOVERY_MS / 60_000} minutes to recover too`;
    return new Waiting('WaitingForOtherMachines', message, recoveredAt + RECOVERY_MS - now);
  }
  if (now >= since + DETECTION_MS || !others.some(({ health }) => health === 'healthy')) return undefined;
  const message = 'It has only just failed; waiting to see whether other machines have failed with it';
  return new Waiting('WaitingForOtherMachines', message, since + DETECTION_MS - now);
}

function unhealthyCount({ peers }: Group): number {
  return peers.filter(({ health }) => health === 'unhealthy').length;
}

/** When most of the group was last unhealthy, if that was after `notBefore`. */
function endOfOutage(group: Group, notBefore: number): number {
  const stillDown = unhealthyCount(group);
  const latestFirst = group.peers
    .flatMap(({ health, since = notBefore }) => (health === 'healthy' && since > notBefore ? since : []))
    .sort((a, b) => b - a);
  return latestFirst.find((_at, index) => isMost(stillDown + index + 1, group)) ?? -Infinity;
}

/** Why the machine has to wait for its turn to be replaced, if it has to. */
export function queueBefore(machine: Member, others: Member[], now: number): NotReady | undefined {
  for (const { title, peers, leastLimit = Infinity } of groupsOf(machine, others)) {
    const leaving = peers.filter(({ replacedSince }) => replacedSince !== undefined);
    if (leaving.length < Math.max(Math.floor((peers.length + 1) / SHARE), leastLimit)) continue;
    const names = namesOf(leaving.map(({ name }) => name));
    const cause = `Only a few machines of ${title} are replaced at a time, and this one waits for ${names} to go`;
    const leftMs =
      Math.max(...leaving.map(({ replacedSince = 0 }) => replacedSince)) + REPLACEMENT_UNTIL_STALL_MS - now;
    if (leftMs > 0) return new Waiting('TooManyReplacements', cause, leftMs);
    return new Stalled('TooManyReplacements', `${cause}. Their conditions say what holds them up. ${wayOut(machine)}`);
  }
  return undefined;
}
