import { isDeepStrictEqual } from 'node:util';
import { type Collection, type Labels, withLabel } from '../../hetzner/cloud/collection.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { NO_WATCH } from '../../hetzner/inventory.ts';
import type { Remedy } from '../failures/cloud-refusals.ts';
import { type CloudWriter, hasChanged, perform } from './converge.ts';
import { hasLabels, OUR_PREFIX, selectorOf } from './labels.ts';
import type { Change } from './plan.ts';

// The lifecycle of a Cloud resource that we own: find, create, adopt, and in the end delete or release. It is the same
// for every kind and owner. Which of the resources found is an owner's to adopt or remove, that owner decides.

export interface CloudResource {
  id: number;
  name: string;
  labels: Labels;
  created?: string;
  protection?: { delete: boolean };
}

type Resources<T extends CloudResource> = Pick<
  Collection<T>,
  | 'singular'
  | 'current'
  | 'faults'
  | 'has'
  | 'read'
  | 'readConfirmed'
  | 'reread'
  | 'search'
  | 'complete'
  | 'update'
  | 'delete'
>;

export interface ResourceKind<T extends CloudResource> {
  /** For messages, such as "load balancer". */
  noun: string;
  collection: (project: CloudProject) => Resources<T>;
  /** The first word of its lines in the cluster's resource ledger, if it has any. */
  topic?: string;
  /** The reasons of its Events. A step that has none sends no Event. */
  events: Partial<Record<'created' | 'adopted' | 'released' | 'deleted', string>>;
}

/** A HetznerCluster, an HCloudMachine or a Service. As a `CloudWriter`, it brings its write fence, ledger and budget. */
export interface Owner extends CloudWriter {
  /** Every resource of this owner has them. */
  labels: Labels;
  /** Whether it has set a label whose key is neither in `labels` nor under our prefix. A release removes that too. */
  hasSetLabel?(key: string): boolean;
  /** Runs after the write fence and before a resource gets `labels`, to store what a deletion needs to find it. */
  beforeClaim?(): Promise<void>;
}

/**
 * The resources that match any of the selectors, read from Hetzner directly, since a deletion must not rely on a cached
 * list. A search can miss a resource too, so those in the inventory and in `knownIDs` are then read by ID.
 */
export async function find<T extends CloudResource>(
  collection: Resources<T>,
  selectors: Labels[],
  knownIDs: number[] = [],
): Promise<T[]> {
  const matches = (resource: T): boolean => selectors.some((labels) => hasLabels(resource, labels));
  const terms = selectors.flatMap((labels) => Object.entries(labels).map(([key, value]) => withLabel(key, value)));
  const listedIDs = (await collection.read(NO_WATCH, terms)).filter(matches).map(({ id }) => id);
  const found = new Map<number, T>();
  for (const labels of selectors) {
    for (const resource of await collection.search({ label_selector: selectorOf(labels) })) {
      found.set(resource.id, resource);
    }
  }
  return (await collection.complete([...found.values()], [...knownIDs, ...listedIDs])).filter(matches);
}

export interface Creation<T> {
  name: string;
  /** Besides the owner's. */
  labels?: Labels;
  /** Selectors that would find the result of an earlier request. The default is all of the new resource's labels. */
  duplicates?: Labels[];
  remedy?: Remedy;
  send(identity: { name: string; labels: Labels }): Promise<T>;
}

/** Throws `Waiting` if the resource turns out to exist: the next reconcile then has it in the inventory. */
export function create<T extends CloudResource>(
  owner: Owner,
  kind: ResourceKind<T>,
  creation: Creation<T>,
): Promise<T> {
  const labels = { ...owner.labels, ...creation.labels };
  const { name, remedy, duplicates = [labels] } = creation;
  const apply = async (project: CloudProject): Promise<T> => {
    await owner.beforeClaim?.();
    // The cached list may be older than an earlier request.
    for (const selector of duplicates) {
      const [found] = await kind.collection(project).search({ label_selector: selectorOf(selector) });
      if (found) throw hasChanged(kind.noun, found.id);
    }
    return creation.send({ name, labels });
  };
  const change = { reason: kind.events.created, what: `create ${kind.noun} ${name}`, remedy, apply };
  return perform(owner, { ...change, effect: 'creates' }, kind.topic ? [kind.topic] : []);
}

/**
 * The change that gives a resource the owner's labels, on top of `labels`: by default, those that it has.
 * `prepare` runs once a direct read has shown that nobody else has been quicker.
 */
export function adoption<T extends CloudResource>(
  owner: Owner,
  kind: ResourceKind<T>,
  resource: T,
  { labels = resource.labels, prepare }: { labels?: Labels; prepare?: () => Promise<void> } = {},
): Change<T> {
  return {
    reason: kind.events.adopted,
    what: `set the labels of ${kind.noun} ${resource.id}`,
    async apply(project) {
      await owner.beforeClaim?.();
      await assertSameLabels(project, kind, resource);
      await prepare?.();
      return kind.collection(project).update(resource.id, { labels: { ...labels, ...owner.labels } });
    },
  };
}

export interface Removal {
  /** It is borrowed, or others use it too. */
  mustStay?: boolean;
  /** Takes our parts out of a resource that stays. */
  beforeRelease?: () => Promise<void>;
  /** Throws while the resource cannot be deleted. */
  beforeDelete?: () => Promise<unknown>;
  remedy?: Remedy;
}

/**
 * Deletes a resource. One that must stay, or has deletion protection, is released: it only loses the owner's labels.
 * Pass a resource from a direct read.
 */
export async function remove<T extends CloudResource>(
  owner: Owner,
  kind: ResourceKind<T>,
  resource: T,
  { mustStay, beforeRelease, beforeDelete, remedy }: Removal = {},
): Promise<'released' | 'deleted'> {
  const isKept = mustStay || resource.protection?.delete;
  await (isKept ? beforeRelease : beforeDelete)?.();
  const change: Change<unknown> = isKept ? release(owner, kind, resource) : deletion(kind, resource);
  await perform(owner, { ...change, effect: 'removes', remedy });
  return isKept ? 'released' : 'deleted';
}

function deletion<T extends CloudResource>(kind: ResourceKind<T>, { id, name }: T): Change<void> {
  return {
    reason: kind.events.deleted,
    what: `delete ${kind.noun} ${name} (${id})`,
    apply: (project) => kind.collection(project).delete(id),
  };
}

function release<T extends CloudResource>(owner: Owner, kind: ResourceKind<T>, resource: T): Change<T> {
  const isOurs = (key: string): boolean => key.startsWith(OUR_PREFIX) || key in owner.labels;
  const others = Object.entries(resource.labels).filter(([key]) => !isOurs(key) && !owner.hasSetLabel?.(key));
  return {
    reason: kind.events.released,
    what: `remove the cluster's labels from ${kind.noun} ${resource.id}, which stays`,
    async apply(project) {
      await assertSameLabels(project, kind, resource);
      return kind.collection(project).update(resource.id, { labels: Object.fromEntries(others) });
    },
  };
}

/** An update replaces all labels, so it must not start from a list that is minutes old. */
async function assertSameLabels<T extends CloudResource>(
  project: CloudProject,
  kind: ResourceKind<T>,
  { id, labels }: T,
): Promise<void> {
  const current = await kind.collection(project).reread(id);
  if (!isDeepStrictEqual(current?.labels, labels)) throw hasChanged(kind.noun, id);
}
