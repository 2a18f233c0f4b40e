import { createHash } from 'node:crypto';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { type Labels, withLabel, withName } from '../../hetzner/cloud/collection.ts';
import { keyOf } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { isContested } from '../accounts/namesakes.ts';
import { assertHasServers, bindingToProject, noteToken } from '../accounts/same-project.ts';
import { serverIDsOfMembers } from '../nodes/cloud-servers.ts';
import { converge } from '../ownership/converge.ts';
import {
  claimOf,
  clusterLabels,
  clusterSelectors,
  clusterTerms,
  hasLabels,
  hasOtherOwner,
  hasOthersLabels,
  ROLE_LABEL,
  selectorOf,
  shortened,
} from '../ownership/labels.ts';
import { idsInLedger, ledgerUpdate } from '../ownership/ledger.ts';
import {
  adoption,
  type CloudResource,
  type Creation,
  create,
  find,
  type Removal,
  type ResourceKind,
  remove,
} from '../ownership/lifecycle.ts';
import type { Change } from '../ownership/plan.ts';
import type { ClusterOwner, RegisteredKind } from './kind.ts';

// The HetznerCluster's side of the lifecycle: which resources it adopts, what it names them, and its ledger of their IDs.

/** How the HetznerCluster itself owns a kind. */
export interface OwnedKind<T extends CloudResource> extends ResourceKind<T> {
  topic: string;
  /** The value of their role label, if the kind's collection also holds resources that others own. */
  role?: string;
  /** Whether a resource with the cluster's labels is to be left alone all the same. */
  excludes?(resource: T, cluster: HetznerCluster): boolean;
  /** The IDs in the cluster's status, which is all that CAPH has left. */
  reportedIDs?(cluster: HetznerCluster): (number | undefined)[];
  /** Whether a provider ID, the endpoint or an attached server ties a resource with CAPH's label to this cluster. */
  isTied?(owner: ClusterOwner, resource: T): boolean | Promise<boolean>;
  /** How to recognise one that has lost its labels, if the status has no ID for it. */
  unlabelled?: { names(cluster: HetznerCluster): string[]; isOurs(cluster: HetznerCluster, resource: T): boolean };
}

export type ClusterKind<T extends CloudResource> = OwnedKind<T> & RegisteredKind<T>;

export interface Found<T> {
  ours: T[];
  /** They have CAPH's label alone, and may belong to a cluster of the same name. */
  doubtful: T[];
}

/** Which entry of a list in the spec a resource stands for, whatever it is renamed to. */
const ENTRY_LABEL = 'capi.syself.com/name';

function digest(text: string, length: number): string {
  return createHash('sha256').update(text).digest('hex').slice(0, length);
}

function entryLabels(name: string): Labels {
  return { [ENTRY_LABEL]: /^[a-z0-9]([\w.-]*[a-z0-9])?$/i.test(name) ? shortened(name) : digest(name, 12) };
}

/** Whether the resource is the one for the spec's entry of this name. CAPH's have only their own name to go by. */
export function standsFor(cluster: HetznerCluster, name: string, resource: CloudResource): boolean {
  if (ENTRY_LABEL in resource.labels) return hasLabels(resource, entryLabels(name));
  return namesFor(cluster, `-${name}`).includes(resource.name);
}

/** CAPH's name, and one for when a cluster in another namespace has taken that. */
export function namesFor({ metadata }: HetznerCluster, suffix = ''): [plain: string, distinct: string] {
  const name = `${metadata.name}${suffix}`;
  return [shortened(name), shortened(`${name}-${digest(keyOf(metadata), 5)}`)];
}

/** The cluster's rule for adoption: our labels prove ownership, and CAPH's label needs a tie or no rival. */
async function sortOut<T extends CloudResource>(
  owner: ClusterOwner,
  kind: OwnedKind<T>,
  resources: T[],
): Promise<Found<T>> {
  const cluster = owner.scope.object;
  const sorted: Found<T> = { ours: [], doubtful: [] };
  for (const resource of resources.toSorted((a, b) => a.id - b.id)) {
    const claim = claimOf(cluster, resource);
    const isOfKind = kind.role
      ? claim === 'ours' && resource.labels[ROLE_LABEL] === kind.role
      : !hasOtherOwner(resource);
    if (claim === 'foreign' || !isOfKind || kind.excludes?.(resource, cluster)) continue;
    const isProven = claim === 'ours' || (await kind.isTied?.(owner, resource));
    const isDoubtful = !isProven && (await isContested(owner, cluster, kind.collection, resource.id));
    sorted[isDoubtful ? 'doubtful' : 'ours'].push(resource);
  }
  return sorted;
}

/** A list or a search may lack any resource, so these are read directly before they count as gone. */
function knownIDs<T extends CloudResource>(cluster: HetznerCluster, kind: OwnedKind<T>): number[] {
  return [...idsInLedger(cluster, kind.topic), ...(kind.reportedIDs?.(cluster) ?? []).flatMap((id) => id ?? [])];
}

/** From the shared inventory. It brings the IDs in the resource ledger up to date. */
export async function listOwned<T extends CloudResource>(owner: ClusterOwner, kind: OwnedKind<T>): Promise<Found<T>> {
  const { scope, project } = owner;
  const cluster = scope.object;
  const hasLostLabels = (resource: T): boolean =>
    (claimOf(cluster, resource) === 'foreign' || (kind.role !== undefined && !hasOtherOwner(resource))) &&
    !hasOthersLabels(cluster, resource) &&
    Boolean(kind.reportedIDs?.(cluster).includes(resource.id) || kind.unlabelled?.isOurs(cluster, resource));
  // A cluster's labels are on all of its servers, and a change to one of those must not wake it.
  const labelled = kind.role ? [withLabel(ROLE_LABEL, kind.role)] : clusterTerms(cluster);
  const terms = [...labelled, ...(kind.unlabelled?.names(cluster) ?? []).map(withName)];
  const listed = await kind.collection(project).readConfirmed(scope, knownIDs(cluster, kind), terms);
  const { ours, doubtful } = await sortOut(owner, kind, listed);
  ours.push(...listed.filter(hasLostLabels));
  if (ours.length > 0) {
    await scope.update((draft) => {
      ledgerUpdate([kind.topic, ...ours.map(({ id }) => `${kind.topic} ${id}`)], [kind.topic])(draft);
      noteToken(draft, project);
    });
  }
  return { ours, doubtful };
}

/** The one resource that is wanted, or undefined if it has to be created. */
export function soleOf<T extends CloudResource>(
  cluster: HetznerCluster,
  { noun }: OwnedKind<T>,
  { ours, doubtful }: Found<T>,
): T | undefined {
  if (ours.length > 1) {
    const found = `The ${noun}s ${ours.map(({ id }) => id).join(' and ')} have this cluster's labels`;
    throw new Stalled('MultipleResources', `${found}: delete all but one, or take the labels off them`);
  }
  if (ours[0] || !doubtful[0]) return ours[0];
  const cause = `The ${noun} ${doubtful[0].id} has only CAPH's label, and a cluster in another namespace has this name too`;
  const remedy = `if it is this cluster's, give it the labels ${selectorOf(clusterLabels(cluster))}; if not, give it the other cluster's labels`;
  throw new Stalled('OwnershipUnproven', `${cause}, so it is left alone: ${remedy}`);
}

/** Takes the first of `names` that is free. */
export async function createOwned<T extends CloudResource>(
  owner: ClusterOwner,
  kind: OwnedKind<T>,
  names: string[],
  send: Creation<T>['send'],
  details: Pick<Creation<T>, 'labels' | 'duplicates'> = {},
): Promise<T> {
  const { scope, project } = owner;
  const taken = await kind.collection(project).read(scope, names.map(withName));
  const name = names.find((each) => !taken.some((other) => other.name === each));
  if (!name) {
    const holders = taken.map((other) => `${other.name} (${other.id})`).join(' and ');
    throw new Stalled('ResourceNameTaken', `The ${kind.noun}'s name is taken by ${holders}: rename or delete that`);
  }
  await assertHasServers(scope, project, serverIDsOfMembers(scope));
  const created = await create(owner, kind, {
    name,
    ...details,
    send: (identity) => bindingToProject(scope, project, () => send(identity)),
  });
  await scope.update(ledgerUpdate([`${kind.topic} ${created.id}`]));
  return created;
}

/** Adopts a resource from CAPH, or one that has lost its labels. Empty if it has the cluster's labels and `labels`. */
export function missingLabels<T extends CloudResource>(
  owner: ClusterOwner,
  kind: OwnedKind<T>,
  resource: T,
  labels: Labels = {},
): Change<T>[] {
  if (hasLabels(resource, { ...owner.labels, ...labels })) return [];
  return [adoption(owner, kind, resource, { labels: { ...resource.labels, ...labels } })];
}

/** An entry of a list in the spec, such as one firewall. */
export interface SpecEntry<T> {
  name: string;
  send: Creation<T>['send'];
  /** An ID that the status reports for it. */
  reportedID?: number;
  changes?(resource: T): Change<T>[];
}

/** Finds or creates a resource for each entry, and brings it up to date. Those of no entry are `unwanted`. */
export async function reconcileEntries<T extends CloudResource>(
  owner: ClusterOwner,
  kind: OwnedKind<T>,
  entries: SpecEntry<T>[],
): Promise<{ byName: Map<string, T>; unwanted: T[] }> {
  const cluster = owner.scope.object;
  const { ours, doubtful } = await listOwned(owner, kind);
  const isFor = ({ name, reportedID }: SpecEntry<T>, resource: T): boolean =>
    standsFor(cluster, name, resource) || resource.id === reportedID;
  const byName = new Map<string, T>();
  for (const entry of entries) {
    const matches = (resource: T): boolean => isFor(entry, resource);
    const labels = entryLabels(entry.name);
    const resource =
      soleOf(cluster, kind, { ours: ours.filter(matches), doubtful: doubtful.filter(matches) }) ??
      (await createOwned(owner, kind, namesFor(cluster, `-${entry.name}`), entry.send, { labels }));
    await converge(owner, kind.collection(owner.project), resource, (current) => ({
      changes: [...missingLabels(owner, kind, current, labels), ...(entry.changes?.(current) ?? [])],
    }));
    byName.set(entry.name, resource);
  }
  if (entries.length + ours.length === 0) await owner.scope.update(ledgerUpdate([], [kind.topic]));
  return { byName, unwanted: ours.filter((resource) => !entries.some((entry) => isFor(entry, resource))) };
}

/** Read from Hetzner directly, for a deletion. */
export async function findOwned<T extends CloudResource>(owner: ClusterOwner, kind: OwnedKind<T>): Promise<Found<T>> {
  const cluster = owner.scope.object;
  const all = await find(kind.collection(owner.project), clusterSelectors(cluster), knownIDs(cluster, kind));
  return sortOut(owner, kind, all);
}

/** Removes all of the cluster's resources of a kind. It leaves any that may be another cluster's, with a warning. */
export async function removeOwned<T extends CloudResource>(
  owner: ClusterOwner,
  kind: OwnedKind<T>,
  removalOf?: (resource: T) => Removal,
): Promise<void> {
  const { scope } = owner;
  const { ours, doubtful } = await findOwned(owner, kind);
  for (const { id } of doubtful) {
    scope.warn('OwnershipUnproven', `Left the ${kind.noun} ${id}, which may belong to a cluster of the same name`);
  }
  for (const resource of ours) await remove(owner, kind, resource, removalOf?.(resource));
}
