import { createHash, randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import { hasCode, type KubeClient } from './client.ts';
import { Locks } from './locks.ts';
import type { KubeObject, ObjectName, Resource } from './objects.ts';
import { TokenBucket } from './token-bucket.ts';

export interface Event extends KubeObject {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  involvedObject: { apiVersion: string; kind: string; namespace?: string; name: string; uid: string };
  source: { component: string };
  firstTimestamp: string;
  lastTimestamp: string;
  count: number;
}
export const Event: Resource<Event> = { apiVersion: 'v1', kind: 'Event', plural: 'events' };

export type Notice = Pick<Event, 'type' | 'reason' | 'message'>;

const MAX_MESSAGE_LENGTH = 4096;
/** The figures of client-go's recorder. */
const BURST = 25;
const REFILL_MS = 5 * 60_000;
const MAX_REMEMBERED = 4096;

/** The repeats of one Event, which share an object. */
interface Series {
  occurrence: string;
  firstTimestamp: string;
  count: number;
}

function digestOf(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 16);
}

/** The entry for a key, made if need be. The one that has been unused for longest makes room. */
function remembered<T>(entries: Map<string, T>, key: string, create: () => T): T {
  const entry = entries.get(key) ?? create();
  entries.delete(key);
  entries.set(key, entry);
  if (entries.size > MAX_REMEMBERED) entries.delete(entries.keys().next().value as string);
  return entry;
}

function nameOf({ metadata: { namespace, name, uid } }: KubeObject, reason: string, occurrence: string): ObjectName {
  const prefix = name.slice(0, 200).replace(/[.-]+$/, '');
  return { namespace: namespace || 'default', name: `${prefix}.${digestOf(`${uid} ${reason} ${occurrence}`)}` };
}

export class EventRecorder {
  readonly #client: KubeClient;
  readonly #component: string;
  readonly #log: Logger;
  readonly #sending = new Set<Promise<void>>();
  readonly #series = new Map<string, Series>();
  /** By object and reason, so that a flood of one reason hides no other. */
  readonly #allowances = new Map<string, TokenBucket>();
  readonly #writing = new Locks();

  constructor(client: KubeClient, component: string, log: Logger) {
    this.#client = client;
    this.#component = component;
    this.#log = log;
  }

  /**
   * Sends in the background. A repeat raises the first Event's count, unless it names the same `occurrence`: then it
   * is dropped. A lost Event is logged, and fails nothing.
   */
  send(object: KubeObject, notice: Notice, occurrence?: string): void {
    const topic = `${object.metadata.uid} ${notice.type} ${notice.reason}`;
    const key = digestOf(`${topic} ${occurrence ?? notice.message}`);
    const series = remembered(this.#series, key, () => ({
      occurrence: occurrence ?? randomUUID(),
      firstTimestamp: this.#client.clock.stampInSeconds(),
      count: 0,
    }));
    if (occurrence !== undefined && series.count > 0) return;
    // One that is held back still shows in the count of the next.
    series.count++;
    if (!remembered(this.#allowances, topic, () => new TokenBucket(this.#client.clock, BURST, REFILL_MS)).take())
      return;
    const state = { ...series };
    const sending = this.#writing
      .hold(key, () => this.#record(object, notice, state))
      .catch((error: Error) => {
        // A namespace that is being deleted refuses new Events with 403.
        this.#log[hasCode(error, 403) ? 'debug' : 'warn']({ ...notice, error: error.message }, 'Event not recorded');
      })
      .finally(() => this.#sending.delete(sending));
    this.#sending.add(sending);
  }

  /** Records one Event for each `occurrence`, however often a step is repeated. */
  sendOnce(object: KubeObject, notice: Notice, occurrence: string): Promise<void> {
    return this.#record(object, notice, { occurrence, firstTimestamp: this.#client.clock.stampInSeconds(), count: 1 });
  }

  async flush(): Promise<void> {
    await Promise.all(this.#sending);
  }

  async #record(object: KubeObject, { type, reason, message }: Notice, series: Series): Promise<void> {
    const { namespace, name, uid } = object.metadata;
    const metadata = nameOf(object, reason, series.occurrence);
    const latest = { count: series.count, lastTimestamp: this.#client.clock.stampInSeconds() };
    try {
      if (series.count > 1) {
        await this.#client.patch(Event, metadata, latest);
        return;
      }
    } catch (error) {
      // Events expire, after an hour by default.
      if (!hasCode(error, 404)) throw error;
    }
    try {
      await this.#client.create(Event, {
        metadata,
        involvedObject: { apiVersion: object.apiVersion, kind: object.kind, namespace, name, uid },
        source: { component: this.#component },
        type,
        reason,
        message: message.slice(0, MAX_MESSAGE_LENGTH),
        firstTimestamp: series.firstTimestamp,
        ...latest,
      });
    } catch (error) {
      if (!hasCode(error, 409)) throw error;
    }
  }
}
