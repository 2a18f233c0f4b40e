import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Logger } from 'pino';
import type { Clock } from '../time/clock.ts';
import type { KubeClient } from './client.ts';
import type { KubeObject, ObjectName, Resource } from './objects.ts';

interface Lease extends KubeObject {
  spec: { holderIdentity?: string; leaseDurationSeconds?: number; acquireTime?: string; renewTime?: string };
}
export const Lease: Resource<Lease> = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', plural: 'leases' };

export interface LeaseTimes {
  durationMs: number;
  /** A leader that has not renewed for this long stops, well before another may take over. */
  renewDeadlineMs: number;
  retryMs: number;
}

const DEFAULT_TIMES: LeaseTimes = { durationMs: 15_000, renewDeadlineMs: 10_000, retryMs: 2000 };

/** For its client: short enough that one lost request leaves time to renew with another. */
export const LEASE_REQUEST_TIMEOUT_MS = 4000;

/** A Lease's times need six fractional digits. */
function microTime(clock: Clock): string {
  return new Date(clock.wallTime()).toISOString().replace('Z', '000Z');
}

export class LeaderElection {
  readonly #client: KubeClient;
  readonly #clock: Clock;
  readonly #name: ObjectName;
  readonly #log: Logger;
  readonly #times: LeaseTimes;
  readonly #identity = `${hostname()}_${randomUUID()}`;
  readonly #resigned = new AbortController();
  /** When we first saw the Lease as it is now. Expiry goes by our own clock, since the holder's may differ. */
  #seen = { version: '', at: 0 };
  #leadsUntil = 0;
  #cancelDeadline?: () => void;
  #renewing?: Promise<void>;

  constructor(client: KubeClient, name: ObjectName, log: Logger, times: LeaseTimes = DEFAULT_TIMES) {
    this.#client = client;
    this.#clock = client.clock;
    this.#name = name;
    this.#log = log;
    this.#times = times;
  }

  /** Reads the clock, so it is right even in a process that was frozen and whose timers have yet to fire. */
  get isLeader(): boolean {
    return this.#clock.now() < this.#leadsUntil;
  }

  /** Resolves on becoming the leader, and keeps renewing. `onLost` must stop all work at once. */
  async acquire(signal: AbortSignal, onLost: () => void): Promise<void> {
    while (!(await this.#claim(onLost))) {
      await this.#clock.sleep(this.#times.retryMs, signal);
      signal.throwIfAborted();
    }
    this.#log.info({ lease: this.#name.name }, 'Became the leader');
    this.#renewing = this.#keepRenewing(onLost);
  }

  /** Hands over at once. Call it only after all work has stopped. */
  async resign(): Promise<void> {
    this.#resigned.abort();
    await this.#renewing;
    this.#cancelDeadline?.();
    try {
      const lease = await this.#client.get(Lease, this.#name);
      if (lease?.spec.holderIdentity === this.#identity) await this.#write(lease, { holderIdentity: '' });
    } catch (error) {
      this.#log.warn({ lease: this.#name.name, error: (error as Error).message }, 'Left the Lease to expire');
    }
  }

  async #keepRenewing(onLost: () => void): Promise<void> {
    const { signal } = this.#resigned;
    for (;;) {
      await this.#clock.sleep(this.#times.retryMs, signal);
      if (signal.aborted) return;
      await this.#claim(onLost);
    }
  }

  async #claim(onLost: () => void): Promise<boolean> {
    const started = this.#clock.now();
    try {
      const lease = await this.#client.get(Lease, this.#name);
      const isOurs = lease?.spec.holderIdentity === this.#identity;
      if (lease && !isOurs && this.#isHeld(lease)) {
        // Someone has removed or rewritten our Lease, and another operator has it now.
        if (this.isLeader) onLost();
        return false;
      }
      await this.#write(lease, {
        holderIdentity: this.#identity,
        leaseDurationSeconds: Math.ceil(this.#times.durationMs / 1000),
        acquireTime: isOurs ? lease.spec.acquireTime : microTime(this.#clock),
        renewTime: microTime(this.#clock),
      });
    } catch (error) {
      this.#log.warn({ lease: this.#name.name, error: (error as Error).message }, 'Could not claim the Lease');
      return false;
    }
    this.#leadsUntil = started + this.#times.renewDeadlineMs;
    this.#cancelDeadline?.();
    this.#cancelDeadline = this.#clock.after(this.#leadsUntil - this.#clock.now(), onLost);
    return true;
  }

  #isHeld({ metadata, spec }: Lease): boolean {
    if (metadata.resourceVersion !== this.#seen.version) {
      this.#seen = { version: metadata.resourceVersion, at: this.#clock.now() };
    }
    return Boolean(spec.holderIdentity) && this.#clock.now() - this.#seen.at < (spec.leaseDurationSeconds ?? 0) * 1000;
  }

  #write(lease: Lease | undefined, spec: Lease['spec']): Promise<Lease> {
    if (!lease) return this.#client.create(Lease, { metadata: this.#name, spec });
    return this.#client.patch(Lease, this.#name, {
      metadata: { resourceVersion: lease.metadata.resourceVersion },
      spec,
    });
  }
}
