import type { Static, TSchema } from 'typebox';

export const GROUP = 'infrastructure.cluster.x-k8s.io';
export const VERSION = 'v1beta1';

export interface Metadata {
  name: string;
  namespace: string;
  uid: string;
  resourceVersion: string;
  creationTimestamp: string;
  deletionTimestamp?: string;
  generation?: number;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: { apiVersion: string; kind: string; name: string; uid: string; controller?: boolean }[];
}

export interface ApiObject<Spec = unknown, Status = unknown> {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
  spec: Spec;
  status?: Status;
}

export interface Kind<T> {
  apiVersion: string;
  kind: string;
  plural: string;
  clusterScoped?: boolean;
  /** Never set: it ties the kind to its objects' type. */
  type?: T;
}

export interface Column {
  name: string;
  jsonPath: string;
  type?: 'string' | 'integer' | 'boolean' | 'date';
  /** Shown only by `-o wide`. */
  isWide?: boolean;
}

interface Definition<Spec extends TSchema = TSchema, Status extends TSchema = TSchema> {
  kind: string;
  /** Default: the kind in lower case, with an s. */
  plural?: string;
  shortName: string;
  description: string;
  spec: Spec;
  status?: Status;
  columns?: Column[];
  /** It has no owner, so `clusterctl move` must be told to take it. */
  movesAlone?: boolean;
}

export type OwnKind<T = unknown> = Kind<T> & Definition & { plural: string };
export type ObjectOf<K extends Kind<unknown>> = NonNullable<K['type']>;

export function defineKind<Spec extends TSchema, Status extends TSchema>(
  definition: Definition<Spec, Status>,
): OwnKind<ApiObject<Static<Spec>, Static<Status>>> {
  return { apiVersion: `${GROUP}/${VERSION}`, plural: `${definition.kind.toLowerCase()}s`, ...definition };
}
