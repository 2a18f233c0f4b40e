import { Agent, type AgentOptions } from 'node:https';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import axios, { type AxiosInstance, type AxiosRequestConfig, type AxiosResponse } from 'axios';
import type { KubeObject, Manifest, ObjectName, Resource } from './objects.ts';

export interface Connection {
  server: string;
  tls: AgentOptions;
  /** Asked for every request, since tokens rotate. */
  authorization?: () => Promise<string | undefined>;
  /** For any request but a watch. */
  timeoutMs?: number;
}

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

interface Status {
  code?: number;
  reason?: string;
  message?: string;
}

export class KubeError extends Error {
  /** The HTTP status, or 0 when no reply came. */
  readonly code: number;
  readonly reason?: string;

  constructor({ code = 0, reason, message }: Status) {
    super(message ?? `the API server answered ${code}`);
    this.code = code;
    this.reason = reason;
  }
}

export function hasCode(error: unknown, code: number): boolean {
  return error instanceof KubeError && error.code === code;
}

const REQUEST_TIMEOUT_MS = 30_000;
/** In flight at once. Each further one would cost a TLS handshake, and gain little. */
const MAX_REQUESTS = 12;
const IDLE_MS = 60_000;
const PAGE_SIZE = 500;

function pathOf(resource: Resource, namespace?: string, name?: string, subresource?: string): string {
  const root = resource.apiVersion.includes('/') ? '/apis' : '/api';
  const scope = namespace && !resource.clusterScoped ? ['namespaces', namespace] : [];
  const segments = [...scope, resource.plural, name, subresource].filter((segment) => segment !== undefined);
  return [root, resource.apiVersion, ...segments.map(encodeURIComponent)].join('/');
}

function selecting(resource: Resource, selection: Selection, partialKind: string, params: object): AxiosRequestConfig {
  const { namespace, labelSelector, fieldSelector, metadataOnly } = selection;
  return {
    url: pathOf(resource, namespace),
    params: { labelSelector, fieldSelector, ...params },
    headers: metadataOnly ? { Accept: `application/json;as=${partialKind};g=meta.k8s.io;v=v1` } : {},
  };
}

/** Plain JSON requests to one API server, over keep-alive connections. */
export class KubeClient {
  readonly #http: AxiosInstance;
  readonly #agent: Agent;
  /** Each watch holds a connection, so they must not count against requests. */
  readonly #watchAgent: Agent;
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
    const options = { ...connection.tls, keepAlive: true };
    this.#agent = new Agent({ ...options, maxSockets: MAX_REQUESTS, timeout: IDLE_MS });
    this.#watchAgent = new Agent(options);
    this.#http = axios.create({
      baseURL: connection.server,
      httpsAgent: this.#agent,
      headers: { 'User-Agent': 'capi-hetzner', Accept: 'application/json' },
      proxy: false,
      maxRedirects: 0,
      validateStatus: null,
    });
  }

  get connection(): Connection {
    return this.#connection;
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
    const { apiVersion, kind } = resource;
    let next: string | undefined;
    do {
      const page = await this.request<{ items: T[] | null; metadata: { resourceVersion: string; continue?: string } }>({
        ...selecting(resource, selection, 'PartialObjectMetadataList', { limit: PAGE_SIZE, continue: next }),
        signal,
      });
      const items = (page.items ?? []).map((item) => ({ ...item, apiVersion, kind }));
      yield { items, resourceVersion: page.metadata.resourceVersion };
      next = page.metadata.continue;
    } while (next);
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
    const { status, data: stream } = await this.#send<Readable>({
      ...selecting(resource, selection, 'PartialObjectMetadata', { watch: true, allowWatchBookmarks: true, ...from }),
      responseType: 'stream',
      httpsAgent: this.#watchAgent,
      signal,
    });
    try {
      if (status >= 300) throw new KubeError({ ...((await json(stream)) as Status), code: status });
      for await (const line of createInterface({ input: stream, signal })) {
        const event: WatchEvent<T> | { type: 'ERROR'; object: Status } = JSON.parse(line);
        if (event.type === 'ERROR') throw new KubeError(event.object);
        yield { type: event.type, object: { ...event.object, apiVersion: resource.apiVersion, kind: resource.kind } };
      }
    } finally {
      // Readline no longer listens, and an aborted stream still emits an error.
      stream.on('error', () => {}).destroy();
    }
  }

  async request<T>(config: AxiosRequestConfig): Promise<T> {
    const timeout = this.#connection.timeoutMs ?? REQUEST_TIMEOUT_MS;
    const { status, data } = await this.#send<T>({ timeout, ...config });
    if (status < 300) return data;
    const { reason, message } = (data ?? {}) as Status;
    throw new KubeError({ code: status, reason, message });
  }

  /** What silenced one connection has likely silenced the pooled ones, and each would cost a request its timeout. */
  dropIdleConnections(): void {
    const idle = [this.#agent, this.#watchAgent].flatMap(({ freeSockets }) => Object.values(freeSockets).flat());
    for (const socket of idle) socket?.destroy();
  }

  close(): void {
    this.#agent.destroy();
    this.#watchAgent.destroy();
  }

  async #send<T>(config: AxiosRequestConfig): Promise<AxiosResponse<T>> {
    const Authorization = await this.#connection.authorization?.();
    try {
      return await this.#http.request<T>({ ...config, headers: { ...(config.headers as object), Authorization } });
    } catch (error) {
      this.dropIdleConnections();
      // An axios error carries the request with its credentials, so only the message goes on.
      throw new KubeError({ message: `no answer from ${this.#connection.server}: ${(error as Error).message}` });
    }
  }
}
