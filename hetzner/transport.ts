import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import axios, { type AxiosInstance, type AxiosRequestConfig, type AxiosResponse } from 'axios';
import { type Api, NoAnswer, Unavailable } from './errors.ts';

const TIMEOUT_MS = 30_000;
/** Errors that come before any byte of the request is sent. */
const NOT_CONNECTED = ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN'];
export const MAX_REPLY_BYTES = 8 * 2 ** 20;

export interface Endpoint {
  url: string;
  /** Throws if this process may no longer act. Called right before each write. */
  beforeWrite?: () => void;
  /** For metrics and logs. `status` is 0 when no reply came. */
  onReply?: (reply: { api: Api; method: string; path: string; status: number }) => void;
}

/** Keep-alive HTTP to one Hetzner API, with a deadline and a size limit. Every HTTP status is a reply. */
export class Transport {
  readonly #api: Api;
  readonly #endpoint: Endpoint;
  readonly #http: AxiosInstance;

  constructor(api: Api, endpoint: Endpoint, authorization: string) {
    this.#api = api;
    this.#endpoint = endpoint;
    this.#http = axios.create({
      baseURL: endpoint.url,
      headers: { Authorization: authorization, 'User-Agent': 'capi-hetzner' },
      httpAgent: new HttpAgent({ keepAlive: true, timeout: TIMEOUT_MS }),
      httpsAgent: new HttpsAgent({ keepAlive: true, timeout: TIMEOUT_MS }),
      maxContentLength: MAX_REPLY_BYTES,
      maxRedirects: 0,
      validateStatus: null,
    });
  }

  async send(
    method: string,
    path: string,
    config: AxiosRequestConfig = {},
    timeoutMs: number = TIMEOUT_MS,
  ): Promise<AxiosResponse<unknown>> {
    if (method !== 'GET') this.#endpoint.beforeWrite?.();
    let status = 0;
    // Unlike axios's timeout, the signal also ends a reply that trickles. The timer of `AbortSignal.timeout` would
    // outlive the request.
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), timeoutMs).unref();
    try {
      const reply = await this.#http.request({ ...config, method, url: path, signal: deadline.signal });
      status = reply.status;
      return reply;
    } catch (error) {
      // An axios error carries the request with its credentials, so only the message goes on.
      const cause = axios.isCancel(error) ? 'it timed out' : (error as Error).message;
      const Failure = NOT_CONNECTED.includes((error as NodeJS.ErrnoException).code ?? '') ? Unavailable : NoAnswer;
      throw new Failure(this.#api, `${this.#api} did not answer ${method} ${path}: ${cause}`);
    } finally {
      clearTimeout(timer);
      this.#endpoint.onReply?.({ api: this.#api, method, path, status });
    }
  }
}
