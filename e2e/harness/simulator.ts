import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';

// What the Robot and Cloud simulators share: the listener, routing, the request log and faults.

export interface Request {
  method: string;
  path: string;
  query: URLSearchParams;
  headers: IncomingHttpHeaders;
  body: string;
}

export interface Reply {
  status: number;
  /** Sent as JSON, unless it is text. */
  body?: unknown;
  headers?: Record<string, string>;
  /** For a call that takes time: the reply that is sent in this one's place. */
  later?: Promise<Reply>;
}

/** The connection is cut with no reply. */
export const NO_REPLY: Reply = { status: 0 };

/** Stands between a client and the simulator. `proceed` lets the request take effect. */
export type Interceptor = (request: Request, proceed: () => Promise<Reply>) => Reply | Promise<Reply>;

export interface LoggedRequest extends Request {
  /** Such as `POST /reset/1001`. */
  line: string;
  at: number;
  /** What the client got; 0 for no reply, or none yet. */
  status: number;
}

/** Keyed like `POST /vswitch/{}/server`. The handler gets the text of each `{}`. */
export type Routes = Record<string, (request: Request, ...parameters: string[]) => Reply>;

/** Thrown by a route to answer with an error. */
export class Refusal extends Error {
  readonly reply: Reply;

  constructor(reply: Reply) {
    super(JSON.stringify(reply.body));
    this.reply = reply;
  }
}

export function route(routes: Routes, request: Request): Reply | undefined {
  for (const [pattern, handler] of Object.entries(routes)) {
    const match = new RegExp(`^${pattern.replaceAll('{}', '([^/]+)')}$`).exec(`${request.method} ${request.path}`);
    try {
      if (match) return handler(request, ...match.slice(1).map(decodeURIComponent));
    } catch (error) {
      if (error instanceof Refusal) return error.reply;
      throw error;
    }
  }
  return undefined;
}

/** One account's or project's side of an API. */
export abstract class Simulator {
  readonly log: LoggedRequest[] = [];
  readonly #interceptors = new Set<Interceptor>();

  protected abstract answer(request: Request): Reply;

  /** The logged requests whose line matches. */
  requests(line: RegExp): LoggedRequest[] {
    return this.log.filter((entry) => line.test(entry.line));
  }

  get writes(): LoggedRequest[] {
    return this.log.filter(({ method }) => method !== 'GET');
  }

  /** Applies to every request until the returned function is called. */
  intercept(interceptor: Interceptor): () => void {
    this.#interceptors.add(interceptor);
    return () => this.#interceptors.delete(interceptor);
  }

  /** Applies to the next request whose line matches. */
  interceptOnce(line: RegExp, interceptor: Interceptor): void {
    const remove = this.intercept((request, proceed) => {
      if (!line.test(`${request.method} ${request.path}`)) return proceed();
      remove();
      return interceptor(request, proceed);
    });
  }

  /** The next matching request takes effect, but the client never learns of it. */
  loseNextReply(line: RegExp): void {
    this.interceptOnce(line, (_request, proceed) => proceed().then(() => NO_REPLY));
  }

  async handle(request: Request): Promise<Reply> {
    const entry = { ...request, line: `${request.method} ${request.path}`, at: Date.now(), status: 0 };
    this.log.push(entry);
    const pass = async ([first, ...rest]: Interceptor[]): Promise<Reply> => {
      if (first) return first(request, () => pass(rest));
      const reply = this.answer(request);
      return reply.later ?? reply;
    };
    const reply = await pass([...this.#interceptors]);
    entry.status = reply.status;
    return reply;
  }
}

export interface Listener {
  url: string;
  close(): void;
}

export async function listen(host: string, handle: (request: Request) => Reply | Promise<Reply>): Promise<Listener> {
  const server: Server = createServer({ keepAliveTimeout: 120_000 }, (incoming, response) => {
    const { pathname: path, searchParams: query } = new URL(incoming.url ?? '/', 'http://simulator');
    const respond = async (body: string): Promise<void> => {
      const reply = await handle({ method: incoming.method ?? 'GET', path, query, headers: incoming.headers, body });
      if (reply.status === 0) return void response.destroy();
      // Hetzner's own client takes a 204 that calls itself JSON for a broken reply.
      const content = reply.status === 204 ? {} : { 'Content-Type': 'application/json' };
      response.writeHead(reply.status, { ...content, ...reply.headers });
      response.end(typeof reply.body === 'string' ? reply.body : JSON.stringify(reply.body));
    };
    // A client may die in mid-request; a bug in a simulator must surface.
    void text(incoming).then(respond, () => {});
  });
  await once(server.listen(0, host), 'listening');
  return {
    url: `http://${host}:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}
