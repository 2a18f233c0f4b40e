import { createHash } from 'node:crypto';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { isContested } from '../../domain/accounts/namesakes.ts';
import { bindingToProject, noteToken } from '../../domain/accounts/same-project.ts';
import { serverIDsOfMembers } from '../../domain/nodes/cloud-servers.ts';
import { perform } from '../../domain/ownership/converge.ts';
import {
  claimOf,
  clusterLabels,
  clusterTerms,
  hasOthersLabels,
  isForService,
  selectorOf,
  shortened,
} from '../../domain/ownership/labels.ts';
import type { Change } from '../../domain/ownership/plan.ts';
import { type Entry, recordedAbout, recording, type Topic } from '../../domain/ownership/record.ts';
import { type Collection, type Labels, withName } from '../../hetzner/cloud/collection.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { keyOf } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Context } from './context.ts';

// Finding, creating and labelling a cluster's cloud resources, whatever their kind.

interface Labelled {
  id: number;
  name: string;
  labels: Labels;
}

export interface ResourceKind<T extends Labelled> {
  noun: string;
  /** In the reasons of Events. */
  title: string;
  topic: Topic;
  collection: (project: CloudProject) => Collection<T>;
  /** The IDs in the cluster's status, which is all that CAPH has left. */
  reportedIDs(cluster: HetznerCluster): (number | undefined)[];
  /** Whether a provider ID, the endpoint or an attached server ties a resource with CAPH's label to this cluster. */
  isTied(context: Context, resource: T): boolean | Promise<boolean>;
  /** Whether it is known to be ours by other means, so that it is found again if its labels are taken off. */
  isKnown(cluster: HetznerCluster, resource: T): boolean;
  /** The names under which `isKnown` may find one whose ID is not known. */
  namesOf?(cluster: HetznerCluster): string[];
}

/** Which entry of the spec a placement group or a firewall stands for, whatever it is renamed to. */
const ENTRY_LABEL = 'capi.syself.com/name';
const OUR_PREFIX = 'capi.syself.com/';

function digest(text: string, length: number): string {
  return createHash('sha256').update(text).digest('hex').slice(0, length);
}

export function entryLabels(name: string): Labels {
  return { [ENTRY_LABEL]: /^[a-z0-9]([\w.-]*[a-z0-9])?$/i.test(name) ? shortened(name) : digest(name, 12) };
}

/** CAPH's placement groups have only their name to go by. */
export function standsFor(cluster: HetznerCluster, name: string, resource: Labelled): boolean {
  const label = resource.labels[ENTRY_LABEL];
  if (label !== undefined) return label === entryLabels(name)[ENTRY_LABEL];
  return namesFor(cluster, `-${name}`).includes(resource.name);
}

/** CAPH's name, and one for when a cluster in another namespace has taken that. */
export function namesFor({ metadata }: HetznerCluster, suffix = ''): [plain: string, distinct: string] {
  const name = `${metadata.name}${suffix}`;
  return [shortened(name), shortened(`${name}-${digest(keyOf(metadata), 5)}`)];
}

/** Splits the resources that carry the cluster's labels by the ownership rule. */
async function sortOut<T extends Labelled>(context: Context, kind: ResourceKind<T>, resources: T[]): Promise<Found<T>> {
  const { scope } = context;
  const sorted: Found<T> = { ours: [], doubtful: [] };
  for (const resource of resources.toSorted((a, b) => a.id - b.id)) {
    const claim = claimOf(scope.object, resource);
    if (claim === 'foreign' || isForService(resource)) continue;
    const isProven = claim === 'ours' || (await kind.isTied(context, resource));
    const isDoubtful = !isProven && (await isContested(context, scope.object, kind.collection, resource.id));
    sorted[isDoubtful ? 'doubtful' : 'ours'].push(resource);
  }
  return sorted;
}

export interface Found<T> {
  ours: T[];
  /** They have CAPH's label alone, and may belong to a cluster of the same name. */
  doubtful: T[];
}

/** A list or a search may lack any resource, so these are read directly before they count as gone. */
function knownIDs<T extends Labelled>(cluster: HetznerCluster, kind: ResourceKind<T>): number[] {
  const recorded = recordedAbout(cluster, kind.topic).map(Number);
  return [...recorded, ...kind.reportedIDs(cluster)].filter((id): id is number => Number.isSafeInteger(id));
}

/** From the shared inventory. */
export async function findOwned<T extends Labelled>(context: Context, kind: ResourceKind<T>): Promise<Found<T>> {
  const { scope, project } = context;
  const cluster = scope.object;
  const isStripped = (resource: T): boolean =>
    claimOf(cluster, resource) === 'foreign' && !hasOthersLabels(cluster, resource) && kind.isKnown(cluster, resource);
  const terms = [...clusterTerms(cluster), ...(kind.namesOf?.(cluster) ?? []).map(withName)];
  const listed = await kind.collection(project).readConfirmed(scope, knownIDs(cluster, kind), terms);
  const { ours, doubtful } = await sortOut(context, kind, listed);
  ours.push(...listed.filter(isStripped));
  if (ours.length > 0) {
    await scope.update((draft) => {
      recording([kind.topic, ...ours.map(({ id }): Entry => `${kind.topic} ${id}`)], [kind.topic])(draft);
      noteToken(draft, project);
    });
  }
  return { ours, doubtful };
}

/** The one resource that is wanted, or undefined if it has to be created. */
export function soleOf<T extends Labelled>(
  cluster: HetznerCluster,
  { noun }: ResourceKind<T>,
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

interface Creation<T> {
  /** The first that is free is taken. */
  names: string[];
  labels?: Labels;
  reason: string;
  create: (project: CloudProject, identity: { name: string; labels: Labels }) => Promise<T>;
}

export async function createOwned<T extends Labelled>(
  context: Context,
  kind: ResourceKind<T>,
  { names, labels: extraLabels, reason, create }: Creation<T>,
): Promise<T> {
  const { scope, project } = context;
  const collection = kind.collection(project);
  const labels = { ...clusterLabels(scope.object), ...extraLabels };
  const taken = await collection.read(scope, names.map(withName));
  const name = names.find((each) => !taken.some((other) => other.name === each));
  if (!name) {
    const holders = taken.map((other) => `${other.name} (${other.id})`).join(' and ');
    throw new Stalled('ResourceNameTaken', `The ${kind.noun}'s name is taken by ${holders}: rename or delete that`);
  }
  const intent = { reason, effect: 'creates', what: `create ${kind.noun} ${name}` } as const;
  const earlier = context.backoff.heldBack(scope, intent);
  if (earlier) throw earlier;
  project.budget.assertRoom('change');
  await assertRightProject(context);
  // The cached list may lack a resource that an earlier request has created since, so ask Hetzner directly.
  const [found] = await collection.search({ label_selector: selectorOf(labels) });
  if (found) throw new Waiting('WaitingForHetzner', `Found ${kind.noun} ${found.id}; looking again`, 0);
  const apply = (): Promise<T> => bindingToProject(scope, project, () => create(project, { name, labels }));
  const created = await perform(context, { ...intent, apply }, [kind.topic]);
  await scope.update(recording([`${kind.topic} ${created.id}`]));
  return created;
}

/** With another project's token everything would look deleted, and be built a second time over there. */
async function assertRightProject({ scope, project }: Context): Promise<void> {
  const ids = serverIDsOfMembers(scope);
  if (ids.length === 0 || (await project.servers.readConfirmed(scope, ids)).length > 0) return;
  const remedy = "check that the token is for the cluster's project, or delete the Machines whose servers are gone";
  throw new Stalled('WrongProject', `The project has none of the cluster's servers, so nothing is created: ${remedy}`);
}

/** Gives a resource from CAPH, or one that has lost them, the labels that it lacks. Other labels stay. */
export function labelling<T extends Labelled>(kind: ResourceKind<T>, resource: T, wanted: Labels): Change<T>[] {
  const { id, labels } = resource;
  if (Object.entries(wanted).every(([key, value]) => labels[key] === value)) return [];
  const apply = (project: CloudProject): Promise<T> =>
    kind.collection(project).update(id, { labels: { ...labels, ...wanted } });
  return [{ reason: `${kind.title}Labelled`, what: `put the cluster's labels on ${kind.noun} ${id}`, apply }];
}

/** For a resource that outlives the cluster. */
export function unlabelling<T extends Labelled>(
  kind: ResourceKind<T>,
  cluster: HetznerCluster,
  resource: T,
): Change<T> {
  const isKept = ([key]: [string, string]): boolean => !key.startsWith(OUR_PREFIX) && !(key in clusterLabels(cluster));
  const labels = Object.fromEntries(Object.entries(resource.labels).filter(isKept));
  return {
    reason: `${kind.title}OwnedLabelRemoved`,
    effect: 'removes',
    what: `remove the cluster's labels from ${kind.noun} ${resource.id}, which stays`,
    apply: (project) => kind.collection(project).update(resource.id, { labels }),
  };
}

export function deleting<T extends Labelled>(kind: ResourceKind<T>, { id, name }: T, reason: string): Change<void> {
  return {
    reason,
    effect: 'removes',
    what: `delete ${kind.noun} ${name} (${id})`,
    apply: (project) => kind.collection(project).delete(id),
  };
}

/** Asks Hetzner directly, under both sets of labels, and then for those of `ids` that the search has missed. */
export async function searchLabelled<T extends Labelled>(
  cluster: HetznerCluster,
  collection: Collection<T>,
  ids: number[],
): Promise<T[]> {
  const labels = Object.entries(clusterLabels(cluster));
  const found = new Map<number, T>();
  for (const isOurKey of [true, false]) {
    const selected = Object.fromEntries(labels.filter(([key]) => key.startsWith(OUR_PREFIX) === isOurKey));
    const resources = await collection.search({ label_selector: selectorOf(selected) });
    for (const resource of resources) found.set(resource.id, resource);
  }
  return collection.complete([...found.values()], ids);
}

/** The resources to delete, by direct reads and not from a cached list. Warns of any that may be another cluster's. */
export async function searchOwned<T extends Labelled>(context: Context, kind: ResourceKind<T>): Promise<T[]> {
  const { scope, project } = context;
  const all = await searchLabelled(scope.object, kind.collection(project), knownIDs(scope.object, kind));
  const { ours, doubtful } = await sortOut(context, kind, all);
  for (const { id } of doubtful) {
    scope.warn('OwnershipUnproven', `Left the ${kind.noun} ${id}, which may belong to a cluster of the same name`);
  }
  return ours;
}
