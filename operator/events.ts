import { createHash, randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import { hasCode, type KubeClient } from './client.ts';
import { timestamp } from './conditions.ts';
import type { KubeObject, Resource } from './objects.ts';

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

export class EventRecorder {
  readonly #client: KubeClient;
  readonly #component: string;
  readonly #log: Logger;
  readonly #sending = new Set<Promise<void>>();

  constructor(client: KubeClient, component: string, log: Logger) {
    this.#client = client;
    this.#component = component;
    this.#log = log;
  }

  /** Sends in the background. A lost Event is logged, and fails nothing. */
  send(object: KubeObject, notice: Notice): void {
    const sending = this.sendOnce(object, notice, randomUUID())
      .catch((error: Error) => {
        // A namespace that is being deleted refuses new Events with 403.
        this.#log[hasCode(error, 403) ? 'debug' : 'warn']({ ...notice, error: error.message }, 'Event not recorded');
      })
      .finally(() => this.#sending.delete(sending));
    this.#sending.add(sending);
  }

  /** Records one Event for each `occurrence`, however often a step is repeated. */
  async sendOnce(object: KubeObject, { type, reason, message }: Notice, occurrence: string): Promise<void> {
    const { namespace, name, uid } = object.metadata;
    const id = createHash('sha256').update(`${uid} ${reason} ${occurrence}`).digest('hex').slice(0, 16);
    const now = timestamp();
    try {
      await this.#client.create(Event, {
        metadata: { namespace: namespace || 'default', name: `${name.slice(0, 200).replace(/[.-]+$/, '')}.${id}` },
        involvedObject: { apiVersion: object.apiVersion, kind: object.kind, namespace, name, uid },
        source: { component: this.#component },
        type,
        reason,
        message: message.slice(0, MAX_MESSAGE_LENGTH),
        firstTimestamp: now,
        lastTimestamp: now,
        count: 1,
      });
    } catch (error) {
      if (!hasCode(error, 409)) throw error;
    }
  }

  async flush(): Promise<void> {
    await Promise.all(this.#sending);
  }
}
