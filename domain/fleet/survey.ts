import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { keyOf } from '../../operator/objects.ts';
import {
  BORROWED_LABEL,
  CAPH_CLUSTER_PREFIX,
  CLUSTER_LABEL,
  claimOf,
  NAMESPACE_LABEL,
  RETAINED_ROLE,
  ROLE_LABEL,
  shortened,
} from '../ownership/labels.ts';
import type { CloudResource } from '../ownership/lifecycle.ts';
import type { RegisteredKind } from '../resources/kind.ts';
import { CLOUD_KINDS } from '../resources/kinds.ts';
import type { Evidence, Listing, Surveyed } from './evidence.ts';
import { clusterKeyOf, type Standing } from './items.ts';
import { type Listed, Owners } from './owners.ts';
import { billingOf } from './prices.ts';
import { addCommands } from './removals.ts';

// From the lists of Cloud projects and the management cluster's objects, to what each resource is and costs.

type Resources = ReturnType<RegisteredKind['collection']>;

/** The project's collections that can hold a resource of ours, in the order in which a cluster is built. */
export function collectionsOf(project: CloudProject): (Omit<Listed, 'resource'> & { resources: Resources })[] {
  return [...new Set(CLOUD_KINDS.map((kind) => kind.collection(project)))].map((resources) => ({
    kind: resources.singular.replaceAll('_', '-'),
    registered: CLOUD_KINDS.filter((kind) => kind.collection(project) === resources),
    resources,
  }));
}

/** The HetznerCluster that a resource's labels name. CAPH's label names no namespace. */
export function labelledCluster({ labels }: CloudResource): { namespace?: string; name: string } | undefined {
  const [namespace, name] = [labels[NAMESPACE_LABEL], labels[CLUSTER_LABEL]];
  if (namespace !== undefined) return name === undefined ? undefined : { namespace, name };
  const key = Object.keys(labels).find((each) => each.startsWith(CAPH_CLUSTER_PREFIX) && labels[each] === 'owned');
  return key === undefined ? undefined : { name: key.slice(CAPH_CLUSTER_PREFIX.length) };
}

type Seen = Listed & { label: { namespace?: string; name: string }; listings: [Listing, ...Listing[]] };

/** Each resource with our labels, once. */
function labelledIn(listings: Listing[]): Seen[] {
  const seen = new Map<string, Seen>();
  for (const listing of listings) {
    for (const listed of listing.listed) {
      const [key, label] = [`${listed.kind} ${listed.resource.id}`, labelledCluster(listed.resource)];
      if (seen.has(key)) seen.get(key)?.listings.push(listing);
      else if (label) seen.set(key, { ...listed, label, listings: [listing] });
    }
  }
  return [...seen.values()];
}

export function survey(evidence: Evidence): Surveyed[] {
  const owners = new Owners(evidence);
  const byLabels = new Map(
    evidence.hetznerClusters.map((each) => [`${each.metadata.namespace}/${shortened(each.metadata.name)}`, each]),
  );
  const all = labelledIn(evidence.listings);
  const listedAddresses = new Set(all.flatMap(({ resource }) => ('ip' in resource ? String(resource.ip) : [])));

  const surveyed = all.map((seen): Surveyed => {
    const { kind, resource, label, listings } = seen;
    const named = label.namespace
      ? [byLabels.get(keyOf(label)) ?? []].flat()
      : evidence.hetznerClusters.filter((each) => claimOf(each, resource) === 'unproven');
    const neighbours = listings.flatMap(({ clusters }) => clusters);
    const candidates = named.filter((each) => neighbours.includes(each));
    const standings = candidates.map((cluster) => ({ cluster, standing: owners.standingOf(cluster, seen) }));
    const { cluster, standing } = standings.find((each) => each.standing.owner) ??
      standings[0] ?? { standing: withoutCluster(seen, named, evidence) };
    const { project, prices } = listings.find(({ clusters }) => cluster && clusters.includes(cluster)) ?? listings[0];
    const { id, name, created } = resource;
    const item = {
      namespace: cluster?.metadata.namespace ?? label.namespace,
      cluster: cluster ? clusterKeyOf(cluster) : keyOf(label),
      kind,
      id,
      name,
      created,
      ...billingOf(kind, resource, { list: prices, listedAddresses }),
      ...keptOnPurpose(resource, standing),
      project,
    };
    return { item, resource, cluster, neighbours };
  });
  addCommands(surveyed, evidence);
  return surveyed;
}

function withoutCluster({ label }: Seen, named: HetznerCluster[], { onlyNamespace }: Evidence): Standing {
  const [namesake] = named;
  if (namesake) {
    const note = `HetznerCluster ${keyOf(namesake.metadata)} is here, but was not shown to use this project`;
    return { state: 'unknown', note };
  }
  if (onlyNamespace !== undefined && label.namespace !== onlyNamespace)
    return { state: 'unknown', note: `Only namespace ${onlyNamespace} was read, and its owner may be in another` };
  return { state: 'unclaimed', note: `There is no HetznerCluster ${keyOf(label)} here` };
}

function keptOnPurpose({ labels, protection }: CloudResource, standing: Standing): Standing {
  const isRetained = labels[ROLE_LABEL] === RETAINED_ROLE;
  if (!isRetained && !['leaked', 'unclaimed'].includes(standing.state)) return standing;
  const note = isRetained ? 'It was kept when its cluster was deleted' : standing.note;
  if (protection?.delete) return { state: 'protected', note: `${note}, and it is protected from deletion` };
  if (BORROWED_LABEL in labels) return { state: 'borrowed', note: `${note}, and the operator did not create it` };
  return isRetained ? { state: 'retained', note } : standing;
}
