import { Cluster, ClusterResourceSet, Machine } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { CLUSTER_NAME_LABEL } from '../../api/names.ts';
import type { KubeClient } from '../../operator/client.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { Reconciled } from '../../operator/scope.ts';
import { clock } from '../clock.ts';
import { printable } from '../output.ts';
import { setNameOf } from './add-ons.ts';

export interface Goal {
  namespace: string;
  name: string;
  machineCount: number;
  /** With no CNI, a Node joins but does not become Ready. */
  hasCni: boolean;
  timeoutMs: number;
}

interface Observation {
  /** By subject, what it waits for. */
  states: Map<string, string>;
  isDone: boolean;
  /** What needs the user, if anything does. */
  stall?: string;
}

const POLL_MS = 2000;
/** An error of Cluster API's may pass. */
const PATIENCE_MS = 30_000;
/** A stall from before this run may have been fixed at Hetzner since. The operator tries again within this time. */
const OLD_STALL_PATIENCE_MS = 11 * 60_000;

function readinessOf(object: Reconciled | undefined, type = 'Ready'): string | undefined {
  const ready = object && conditionOf(object, type);
  return ready?.status === 'True' ? undefined : (ready?.message ?? 'Starting');
}

function stateOf(machine: Machine, server: Reconciled | undefined): string {
  if (conditionOf(machine, 'NodeReady')?.status === 'True') return 'Ready';
  if (machine.status?.nodeRef) return 'Joined, and waiting for the CNI';
  return readinessOf(server) ?? 'Installing Kubernetes';
}

async function observe(client: KubeClient, { namespace, name, machineCount, hasCni }: Goal): Promise<Observation> {
  const selection = { namespace, labelSelector: `${CLUSTER_NAME_LABEL}=${name}` };
  const [cluster, machines, [hetznerCluster], cloud, dedicated, addOns] = await Promise.all([
    client.get(Cluster, { namespace, name }),
    client.list(Machine, selection),
    client.list(HetznerCluster, selection),
    client.list(HCloudMachine, selection),
    client.list(HetznerBareMetalMachine, selection),
    client.get(ClusterResourceSet, { namespace, name: setNameOf({ name }) }),
  ]);
  const servers: Reconciled[] = [...cloud, ...dedicated];
  const states = new Map([['infrastructure', readinessOf(hetznerCluster) ?? 'Ready']]);
  for (const machine of machines) {
    const server = servers.find(({ metadata }) => metadata.name === machine.spec.infrastructureRef.name);
    states.set(machine.metadata.name, stateOf(machine, server));
  }
  // Until the API server answers, Cluster API reports an error that is none.
  const hasNode = machines.some(({ status }) => status?.nodeRef);
  const addOnsPending = addOns && readinessOf(addOns, 'ResourcesApplied');
  if (addOns && hasNode) states.set('add-ons', addOnsPending ?? 'Delivered');
  const done = machines.filter((machine) =>
    hasCni ? stateOf(machine, undefined) === 'Ready' : machine.status?.nodeRef,
  );
  const topology = cluster && conditionOf(cluster, 'TopologyReconciled');
  const stalls = [
    !cluster || cluster.metadata.deletionTimestamp ? 'The Cluster has been deleted' : undefined,
    topology?.reason === 'ReconcileFailed' ? topology.message : undefined,
    ...[hetznerCluster ?? {}, ...servers].map((object) => conditionOf(object, 'Stalled')?.message),
  ];
  return { states, isDone: done.length >= machineCount && !addOnsPending, stall: stalls.find(Boolean) };
}

/** Prints each change until the Nodes are Ready. Resolves to why it gave up, if it did. */
export async function follow(client: KubeClient, goal: Goal): Promise<string | undefined> {
  const startedAt = clock.now();
  const shown = new Map<string, string>();
  const show = (subject: string, state: string): void => {
    const elapsed = new Date(clock.now() - startedAt).toISOString().slice(11, 19);
    if (shown.get(subject) !== state) console.log(printable(`${elapsed}  ${subject}: ${state}`));
    shown.set(subject, state);
  };
  let giveUpAt = startedAt + OLD_STALL_PATIENCE_MS;
  for (; clock.now() - startedAt < goal.timeoutMs; await clock.sleep(POLL_MS)) {
    // The cluster goes on being built while the management cluster is out of reach.
    const seen = await observe(client, goal).catch((error: Error) => show('management cluster', error.message));
    for (const [subject, state] of seen?.states ?? []) show(subject, state);
    if (seen?.isDone) return undefined;
    if (!seen?.stall) giveUpAt = clock.now() + PATIENCE_MS;
    else if (clock.now() >= giveUpAt) return seen.stall;
  }
  return 'The Nodes are not Ready within --timeout';
}
