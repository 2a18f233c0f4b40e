import { type Static, Type } from 'typebox';
import { Deferred } from '../errors.ts';
import { nullable } from '../validation.ts';
import type { Started } from './actions.ts';
import { Collection, type Connection, type Labels, protection, resourceFields } from './collection.ts';
import { kindOf } from './kind.ts';

/** Hetzner's GB are 2^30 bytes. */
export const MIN_VOLUME_GB = 10;
export const MAX_VOLUME_GB = 10_240;

const volume = Type.Object({
  ...resourceFields,
  /** `creating` or `available`. */
  status: Type.String(),
  size: Type.Number(),
  created: Type.String(),
  location: Type.Object({ name: Type.String() }),
  server: nullable(Type.Integer()),
  /** The same on every server. */
  linux_device: Type.String(),
  protection,
});
export type Volume = Static<typeof volume>;
const KIND = kindOf('volume', volume, { query: { sort: 'id:asc' } });

export class Volumes extends Collection<Volume> {
  constructor(connection: Connection) {
    super(connection, KIND);
  }

  /** It is left unattached and unformatted: the node plugin formats it, and may encrypt it first. */
  async create(request: { name: string; labels: Labels; size: number; location: string }): Promise<Volume> {
    const reply = await this.post(request);
    return this.#finish(reply.entry, async () => reply, { status: 'available' });
  }

  /** Hetzner refuses it while the volume is attached to any server. */
  attach(listed: Volume, server: number): Promise<Volume> {
    return this.#finish(listed, () => this.start(listed.id, 'attach', { server, automount: false }), { server });
  }

  /** From whichever server has it, so read it directly first. */
  detach(listed: Volume): Promise<Volume> {
    return this.#finish(listed, () => this.start(listed.id, 'detach'), { server: null });
  }

  resize(listed: Volume, size: number): Promise<Volume> {
    return this.#finish(listed, () => this.start(listed.id, 'resize', { size }), { size });
  }

  /** An action that succeeds has one known result, so unlike `act` this spends no request on reading it back. */
  async #finish(before: Volume, start: () => Promise<Started>, result: Partial<Volume>): Promise<Volume> {
    try {
      await this.connection.actions.finish(await start());
    } catch (error) {
      if (!(error instanceof Deferred)) await this.reread(before.id).catch(() => {});
      throw error;
    }
    const after = { ...(this.entries.get(before.id) ?? before), ...result };
    this.put(after);
    return after;
  }
}
