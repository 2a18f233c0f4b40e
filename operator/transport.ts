import type { IncomingMessage } from 'node:http';
import { Agent, type AgentOptions, request as httpsRequest } from 'node:https';
import pLimit from 'p-limit';
import { LimitExceeded, NO_LIMITS, type ReplyLimits } from './limits.ts';
import { ReplyReader } from './replies.ts';

export interface Connection {
  server: string;
  tls: AgentOptions;
  /** Asked for every request, since tokens rotate. */
  authorization?: () => Promise<string | undefined>;
  /** For any request but a watch. */
  timeoutMs?: number;
  /** How long an unused connection stays open. */
  idleMs?: number;
  /** For an API server that is not trusted. */
  limits?: ReplyLimits;
}

export interface Request {
  method?: string;
  url: string;
  params?: Record<string, string | number | boolean | undefined>;
  headers?: Record<string, string>;
  /** Sent as JSON, unless it is text. */
  data?: unknown;
  signal?: AbortSignal;
}

export interface Status {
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

/** From what an API server has sent, whose fields may be of any type and length. */
export function errorOf({ code, reason, message }: Status, maxLength?: number): KubeError {
  const textOf = (field: unknown): string | undefined =>
    typeof field === 'string' ? field.slice(0, maxLength) : undefined;
  return new KubeError({ code: typeof code === 'number' ? code : 0, reason: textOf(reason), message: textOf(message) });
}

const REQUEST_TIMEOUT_MS = 30_000;
/** In flight at once. Each further one would cost a TLS handshake, and gain little. */
const MAX_REQUESTS = 12;
const IDLE_MS = 60_000;

/** The parser's own message would quote the text, which may be a Secret. */
function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error('its reply is not JSON');
  }
}

/** Keep-alive HTTPS to one API server. It asks for no compression, so a reply is no larger than it looks. */
export class Transport {
  readonly limits: ReplyLimits;
  readonly #connection: Connection;
  readonly #reader: ReplyReader;
  /** One pool, so that a watch takes over the connection of the list before it. */
  readonly #agent: Agent;
  /** For all requests but watches, each of which holds a connection. */
  readonly #inTurn = pLimit(MAX_REQUESTS);

  constructor(connection: Connection) {
    this.#connection = connection;
    this.limits = connection.limits ?? NO_LIMITS;
    this.#reader = new ReplyReader(this.limits);
    this.#agent = new Agent({ ...connection.tls, keepAlive: true, timeout: connection.idleMs ?? IDLE_MS });
  }

  /** The reply, parsed if it is JSON, and the length of its text. */
  exchange(request: Request): Promise<{ data: unknown; length: number }> {
    return this.#inTurn(async () => {
      try {
        const reply = await this.#open(request, this.#connection.timeoutMs ?? REQUEST_TIMEOUT_MS);
        const text = await this.#reader.whole(reply, request.url);
        return { data: reply.headers['content-type']?.includes('json') ? parse(text) : text, length: text.length };
      } catch (error) {
        throw this.#classify(error);
      }
    });
  }

  /** Each line of the reply, parsed, until it ends or the request is aborted. */
  async *stream(request: Request): AsyncGenerator {
    try {
      const reply = await this.#open(request);
      for await (const line of this.#reader.lines(reply, request.url)) yield parse(line);
    } catch (error) {
      if (!request.signal?.aborted) throw this.#classify(error);
    }
  }

  /** What silenced one connection has likely silenced the pooled ones, and each would cost a request its timeout. */
  dropIdleConnections(): void {
    for (const socket of Object.values(this.#agent.freeSockets).flat()) socket?.destroy();
  }

  close(): void {
    this.#agent.destroy();
  }

  /** Resolves to a successful reply, whose body is still to be read. */
  async #open(request: Request, timeoutMs?: number): Promise<IncomingMessage> {
    const reply = await this.#send(request, await this.#connection.authorization?.(), timeoutMs);
    const code = reply.statusCode ?? 0;
    if (code < 300) return reply;
    const body = this.#reader.whole(reply, request.url, this.limits.errorBytes);
    const { reason, message } = ((await body.then(parse).catch(() => {})) ?? {}) as Status;
    throw errorOf({ code, reason, message });
  }

  #send(
    { method, url: path, params = {}, headers, data, signal }: Request,
    authorization: string | undefined,
    timeoutMs: number | undefined,
  ): Promise<IncomingMessage> {
    const url = new URL(this.#connection.server.replace(/\/+$/, '') + path);
    for (const [name, value] of Object.entries(params))
      if (value !== undefined) url.searchParams.set(name, String(value));
    const body = typeof data === 'string' || data === undefined ? data : JSON.stringify(data);
    const allHeaders = {
      'User-Agent': 'capi-hetzner',
      Accept: 'application/json',
      ...(body !== undefined && { 'Content-Type': 'application/json', 'Content-Length': Buffer.byteLength(body) }),
      ...(authorization && { Authorization: authorization }),
      ...headers,
    };
    return new Promise((resolve, reject) => {
      let reply: IncomingMessage | undefined;
      const sent = httpsRequest(url, { method, headers: allHeaders, agent: this.#agent, signal });
      sent.on('error', reject).on('response', (response) => {
        // An error may come before its reader listens, and would end the process.
        reply = response.on('error', () => {});
        resolve(reply);
      });
      // A reply that trickles counts too.
      const deadline = timeoutMs && setTimeout(() => (reply ?? sent).destroy(new Error('it timed out')), timeoutMs);
      sent.on('close', () => clearTimeout(deadline));
      // It closes with neither a reply nor an error if the server switches to another protocol.
      sent.on('close', () => reply ?? reject(new Error('it hung up'))).end(body);
    });
  }

  #classify(error: unknown): Error {
    if (error instanceof KubeError || error instanceof LimitExceeded) return error;
    this.dropIdleConnections();
    return new KubeError({ message: `no answer from ${this.#connection.server}: ${(error as Error).message}` });
  }
}
