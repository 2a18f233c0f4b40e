export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
}

export interface ManagedFields {
  operation?: string;
  /** When this manager last changed one of its fields. Caches drop it. */
  time?: string;
  fieldsV1?: {
    'f:metadata'?: { 'f:annotations'?: Record<string, object> };
    /** The manager that owns `.` wrote the first spec, and so created the object. */
    'f:spec'?: { '.'?: object };
  };
}

export interface ObjectMeta {
  name: string;
  /** Absent, despite the type, on cluster-scoped objects. */
  namespace: string;
  uid: string;
  resourceVersion: string;
  creationTimestamp: string;
  deletionTimestamp?: string;
  generateName?: string;
  generation?: number;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  managedFields?: ManagedFields[];
}

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta;
}

/** Where the API serves a kind. */
export interface Resource<T extends KubeObject = KubeObject> {
  apiVersion: string;
  kind: string;
  plural: string;
  clusterScoped?: boolean;
  /** Never set: it ties the resource to its objects' type. */
  type?: T;
}

export interface ObjectName {
  namespace?: string;
  name: string;
}

/** An object as its author writes it, before the API server fills in the rest. */
export type Manifest<T extends KubeObject> = Partial<Omit<T, 'metadata'>> & { metadata: Partial<ObjectMeta> };

export interface Secret extends KubeObject {
  type?: string;
  data?: Record<string, string>;
}
export const Secret: Resource<Secret> = { apiVersion: 'v1', kind: 'Secret', plural: 'secrets' };

export interface ConfigMap extends KubeObject {
  data?: Record<string, string>;
}
export const ConfigMap: Resource<ConfigMap> = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps' };

export function keyOf({ namespace, name }: ObjectName): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function parseVersion(resourceVersion: string): bigint {
  // A number of a million digits would take seconds to read.
  if (!/^\d{1,40}$/.test(resourceVersion)) throw new Error('the API server sent a resourceVersion that is no number');
  return BigInt(resourceVersion);
}

export function versionOf(object: KubeObject): bigint {
  return parseVersion(object.metadata.resourceVersion);
}

/** For comparing two versions of an object by what they say. */
export function withoutVersion<T extends { metadata: object }>(object: T): object {
  return { ...object, metadata: { ...object.metadata, resourceVersion: undefined } };
}

export function withoutAnnotations<T extends KubeObject>(object: T): T {
  const { annotations: _annotations, ...metadata } = object.metadata;
  return { ...object, metadata };
}

/** Adds an entry to labels or annotations, or removes it when `value` is undefined. */
export function setEntry(object: KubeObject, map: 'labels' | 'annotations', key: string, value?: string): void {
  if (value === undefined) delete object.metadata[map]?.[key];
  else object.metadata[map] = { ...object.metadata[map], [key]: value };
}

export function addFinalizer({ metadata }: KubeObject, finalizer: string): void {
  if (!metadata.finalizers?.includes(finalizer)) metadata.finalizers = [...(metadata.finalizers ?? []), finalizer];
}

export function removeFinalizers({ metadata }: KubeObject, finalizers: readonly string[]): void {
  metadata.finalizers &&= metadata.finalizers.filter((name) => !finalizers.includes(name));
}
