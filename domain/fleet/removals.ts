import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Firewall } from '../../hetzner/cloud/firewalls.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import type { PrimaryIP } from '../../hetzner/cloud/primary-ips.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import type { Volume } from '../../hetzner/cloud/volumes.ts';
import { shellQuote } from '../../hetzner/ssh.ts';
import { namesOf } from '../../operator/messages.ts';
import { GATEWAY_LABELS } from '../nat/spec.ts';
import { serverIDOf } from '../nodes/cloud-servers.ts';
import { CLUSTER_LABEL, hasLabels, isForService, MACHINE_LABEL, NAMESPACE_LABEL } from '../ownership/labels.ts';
import type { CloudResource } from '../ownership/lifecycle.ts';
import { mayAdopt } from '../resources/volume.ts';
import { volumeIDOf } from '../volumes/objects.ts';
import type { Evidence, Surveyed } from './evidence.ts';
import { clusterKeyOf, type Item } from './items.ts';

// Which resources get a command that removes them. A missing owner is not enough: the objects may be from an older
// backup, or in another management cluster.

const titleOf = ({ kind, id }: Pick<Item, 'kind' | 'id'>): string => `${kind} ${id}`;

function titlesOf(kind: string, ids: (number | null | undefined)[]): string[] {
  return ids.flatMap((id) => (id ? titleOf({ kind, id }) : []));
}

function listedOf<T>({ listings }: Evidence, wanted: string): T[] {
  return listings.flatMap(({ listed }) =>
    listed.flatMap(({ kind, resource }) => (kind === wanted ? (resource as T) : [])),
  );
}

/**
 * What a resource serves, by Hetzner's account. Dedicated servers and label selectors cannot be followed, so they count
 * for as long as the cluster is here.
 */
function usersOf({ item, resource, cluster }: Surveyed, all: Surveyed[], evidence: Evidence): string[] {
  const members = (): Item[] =>
    all.map((each) => each.item).filter((each) => each.kind === 'server' && each.cluster === item.cluster);
  const whileHere = (isUsed: boolean, user: string): string[] => (cluster && isUsed ? [user] : []);
  switch (item.kind) {
    case 'server': {
      if (!hasLabels(resource, GATEWAY_LABELS)) return [];
      const networks = (resource as Server).private_net.map(({ network }) => network);
      return listedOf<Server>(evidence, 'server')
        .filter((each) => !hasLabels(each, GATEWAY_LABELS))
        .filter(({ private_net }) => private_net.some(({ network }) => networks.includes(network)))
        .map(({ id }) => titleOf({ kind: 'server', id }));
    }
    case 'load-balancer': {
      const { targets } = resource as LoadBalancer;
      const servers = targets.flatMap(({ server }) => titlesOf('server', [server?.id]));
      if (!isForService(resource))
        return [...servers, ...whileHere(targets.length > servers.length, 'targets that are no cloud servers')];
      // Nothing takes the cluster's own nodes off the load balancer of a Service that is gone.
      const own = members().filter(({ state }) => state === 'owned');
      return servers.filter((server) => !own.map(titleOf).includes(server));
    }
    case 'firewall': {
      const { applied_to } = resource as Firewall;
      const servers = applied_to.flatMap(({ server }) => titlesOf('server', [server?.id]));
      if (servers.length === applied_to.length) return servers;
      return [...servers, ...(cluster ? ['the servers that its label selector matches'] : members().map(titleOf))];
    }
    case 'network': {
      const { servers, load_balancers = [], subnets } = resource as Network;
      const hasVSwitch = subnets.some(({ vswitch_id }) => vswitch_id);
      const attached = [...titlesOf('server', servers), ...titlesOf('load-balancer', load_balancers)];
      return [...attached, ...whileHere(hasVSwitch, 'a vSwitch')];
    }
    case 'certificate':
      return listedOf<LoadBalancer>(evidence, 'load-balancer')
        .filter(({ services }) => services.some(({ http }) => http?.certificates?.includes(item.id)))
        .map(({ id }) => titleOf({ kind: 'load-balancer', id }));
    default: {
      const { servers = [], server, assignee_id } = resource as Partial<Volume & PrimaryIP & { servers: number[] }>;
      return titlesOf('server', [...servers, server, assignee_id]);
    }
  }
}

/** Why the workload clusters may still need it. What they say proves no ownership, but is enough to hold back. */
function objectionTo({ item, resource, cluster, neighbours }: Surveyed, { workloads }: Evidence): string | undefined {
  if (cluster && item.kind === 'server' && MACHINE_LABEL in resource.labels) {
    const nodes = workloads.get(cluster)?.nodes;
    if (!nodes) return 'it may be a Node, and its workload cluster could not be read';
    const node = nodes.find((each) => serverIDOf(each) === item.id || each.metadata.name === item.name);
    return node && 'it is still a Node: restore its Machine, or drain and delete the Node';
  }
  if (item.state !== 'retained') return undefined;
  const names = (each: HetznerCluster): boolean | undefined =>
    mayAdopt(each, resource as Volume) ||
    workloads.get(each)?.storage?.persistentVolumes.some((volume) => volumeIDOf(volume) === item.id);
  const user = neighbours.find(names);
  if (user) return `the cluster ${clusterKeyOf(user)} names it`;
  const unread = neighbours.find((each) => !workloads.get(each)?.storage);
  return unread && `the workload cluster ${clusterKeyOf(unread)} may name it, and could not be read`;
}

export function addCommands(surveyed: Surveyed[], evidence: Evidence): void {
  const ownerless = surveyed.filter(({ item }) => ['leaked', 'unclaimed', 'retained'].includes(item.state));
  const leaving = new Map(
    ownerless.map((each) => [titleOf(each.item), { ...each, users: usersOf(each, surveyed, evidence) }]),
  );
  /** What serves something that stays, stays too, and so on. */
  const keepWhatServes = (onKept?: (item: Item) => void): void => {
    const before = leaving.size;
    for (const [title, { item, users }] of leaving) {
      const staying = new Set(users.filter((user) => !leaving.has(user)));
      if (staying.size === 0) continue;
      leaving.delete(title);
      item.note = `${item.note}, but it still serves ${namesOf([...staying])}`;
      onKept?.(item);
    }
    if (leaving.size < before) keepWhatServes(onKept);
  };
  keepWhatServes((item) => {
    if (item.state !== 'retained') item.state = 'unknown';
  });

  // The rest keep their states, which the metrics share, and may only lose their commands.
  for (const [title, each] of leaving) {
    const { item } = each;
    const objection = objectionTo(each, evidence);
    if (objection) item.note = `${item.note}, but ${objection}`;
    const isUnconfirmed = item.state === 'unclaimed' && !evidence.deleted?.includes(item.cluster ?? '');
    if (objection || isUnconfirmed) leaving.delete(title);
  }
  keepWhatServes();
  for (const { item, resource } of leaving.values()) item.command = commandFor(item, resource);
}

/** By ID, which is a number and is never given twice. Hetzner deletes no firewall that is applied to anything. */
function commandFor({ kind, id }: Item, resource: CloudResource): string {
  const ours = [NAMESPACE_LABEL, CLUSTER_LABEL].map((key) => `${key}=${resource.labels[key]}`);
  const selectors = (kind === 'firewall' ? (resource as Firewall).applied_to : [])
    .flatMap(({ label_selector }) => label_selector?.selector ?? [])
    .filter((selector) => ours.every((term) => selector.split(',').includes(term)));
  const unapply = (selector: string): string =>
    `hcloud firewall remove-from-resource ${id} --type label_selector --label-selector ${shellQuote(selector)}`;
  return [...selectors.map(unapply), `hcloud ${kind} delete ${id}`].join(' && ');
}
