import type { Clock } from '../time/clock.ts';
import { LimitExceeded, MIB } from './limits.ts';
import type { KubeObject, Manifest, ObjectName, Resource } from './objects.ts';
import { type Connection, errorOf, KubeError, type Request, type Status, Transport } from './transport.ts';

export { type Connection, KubeError };

export interface Selection {
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  metadataOnly?: boolean;
}

export interface WatchEvent<T> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: T;
}

interface Page<T> {
  items: T[] | null;
  metadata: { resourceVersion: string; continue?: string };
}

export function hasCode(error: unknown, code: number): boolean {
  return error instanceof KubeError && error.code === code;
}

/** The API server pages by count, so the count follows the size of the objects seen so far. */
const PAGE = { firstCount: 100, maxCount: 500, bytes: MIB };
const MAX_WATCH_ERROR_LENGTH = 1024;

function pathOf(resource: Resource, namespace?: string, name?: string, subresource?: string): string {
  const root = resource.apiVersion.includes('/') ? '/apis' : '/api';
  const scope = namespace && !resource.clusterScoped ? ['namespaces', namespace] : [];
  const segments = [...scope, resource.plural, name, subresource].filter((segment) => segment !== undefined);
  return [root, resource.apiVersion, ...segments.map(encodeURIComponent)].join('/');
}

function selecting(resource: Resource, selection: Selection, partialKind: string, params: object): Request {
  const { namespace, labelSelector, fieldSelector, metadataOnly } = selection;
  return {
    url: pathOf(resource, namespace),
    params: { labelSelector, fieldSelector, ...params },
    headers: metadataOnly ? { Accept: `application/json;as=${partialKind};g=meta.k8s.io;v=v1` } : {},
  };
}

/** Plain JSON requests to one API server, over keep-alive connections. */
export class KubeClient {
  readonly connection: Connection;
  /** Also for the caches, Events and Lease that use this client. */
  readonly clock: Clock;
  readonly #transport: Transport;

  constructor(connection: Connection, clock: Clock) {
    this.clock = clock;
    this.connection = connection;
    this.#transport = new Transport(connection);
  }

  /** Undefined only when the API server says that this object does not exist. */
  async get<T extends KubeObject>(resource: Resource<T>, { namespace, name }: ObjectName): Promise<T | undefined> {
    try {
      return await this.request<T>({ url: pathOf(resource, namespace, name) });
    } catch (error) {
      if (error instanceof KubeError && error.reason === 'NotFound') return undefined;
      throw error;
    }
  }

  async list<T extends KubeObject>(resource: Resource<T>, selection: Selection = {}): Promise<T[]> {
    const items: T[] = [];
    for await (const page of this.pages(resource, selection)) items.push(...page.items);
    return items;
  }

  async *pages<T extends KubeObject>(
    resource: Resource<T>,
    selection: Selection,
    signal?: AbortSignal,
  ): AsyncGenerator<{ items: T[]; resourceVersion: string }> {
    const { apiVersion, kind, plural } = resource;
    const { listMs } = this.#transport.limits;
    const endsAt = this.clock.now() + listMs;
    let limit = PAGE.firstCount;
    let next: string | undefined;
    while (this.clock.now() < endsAt) {
      const request = selecting(resource, selection, 'PartialObjectMetadataList', { limit, continue: next });
      const reply = await this.#transport.exchange({ ...request, signal }).catch((error: unknown) => {
        if (!(error instanceof LimitExceeded) || limit === 1) throw error;
      });
      if (!reply) {
        limit = Math.ceil(limit / 10);
        continue;
      }
      const { items, metadata } = reply.data as Page<T>;
      yield {
        items: (items ?? []).map((item) => Object.assign(item, { apiVersion, kind })),
        resourceVersion: metadata.resourceVersion,
      };
      next = metadata.continue;
      if (!next) return;
      limit = Math.min(Math.ceil((limit * PAGE.bytes) / reply.length), 4 * limit, PAGE.maxCount);
    }
    throw new LimitExceeded(`took more than ${listMs / 1000} s to list its ${plural}: delete some`);
  }

  create<T extends KubeObject>(resource: Resource<T>, manifest: Manifest<T>): Promise<T> {
    const data = { apiVersion: resource.apiVersion, kind: resource.kind, ...manifest };
    return this.request({ method: 'POST', url: pathOf(resource, manifest.metadata.namespace), data });
  }

  /** A JSON merge patch. With `metadata.resourceVersion` in it, it fails with 409 if the object has changed. */
  patch<T extends KubeObject>(resource: Resource<T>, at: ObjectName, data: object, subresource?: string): Promise<T> {
    const url = pathOf(resource, at.namespace, at.name, subresource);
    return this.request({ method: 'PATCH', url, data, headers: { 'Content-Type': 'application/merge-patch+json' } });
  }

  /** With a `uid`, never deletes a later object of the same name. An object that is already gone is no error. */
  async delete(resource: Resource, { namespace, name, uid }: ObjectName & { uid?: string }): Promise<void> {
    try {
      await this.request({
        method: 'DELETE',
        url: pathOf(resource, namespace, name),
        data: { preconditions: { uid } },
      });
    } catch (error) {
      if (!hasCode(error, 404)) throw error;
    }
  }

  async *watch<T extends KubeObject>(
    resource: Resource<T>,
    selection: Selection,
    from: { resourceVersion: string; timeoutSeconds: number },
    signal: AbortSignal,
  ): AsyncGenerator<WatchEvent<T>> {
    const { apiVersion, kind } = resource;
    const params = { watch: true, allowWatchBookmarks: true, ...from };
    const request = { ...selecting(resource, selection, 'PartialObjectMetadata', params), signal };
    for await (const line of this.#transport.stream(request)) {
      const { type, object } = line as WatchEvent<T> | { type: 'ERROR'; object: Status };
      if (type === 'ERROR') throw errorOf(object, MAX_WATCH_ERROR_LENGTH);
      yield { type, object: Object.assign(object, { apiVersion, kind }) };
    }
  }

  async request<T>(request: Request): Promise<T> {
    return (await this.#transport.exchange(request)).data as T;
  }

  dropIdleConnections(): void {
    this.#transport.dropIdleConnections();
  }

  close(): void {
    this.#transport.close();
  }
}
