import type { Routes } from '../simulator.ts';
import type { SimulatedAction } from './actions.ts';
import { byIDOrName, LOCATIONS } from './catalogue.ts';
import type { Project, SimulatedServer, SimulatedVolume } from './model.ts';
import { bodyOf, type Labels, refuse, refuseInput } from './replies.ts';
import { Store } from './store.ts';

// Hetzner's description has no codes for attaching. `volume_already_attached` and `limit_exceeded_error` are those that
// its CSI driver expects; their status, and each `service_error` here, are guesses that no client should rely on.

export interface VolumeRequest {
  name: string;
  size?: number;
  location?: string | number;
  server?: number;
  labels?: Labels;
  format?: string;
  automount?: boolean;
}

/** The time that one volume spent on one server. */
export interface Attachment {
  volumeID: number;
  serverID: number;
  attachedAt: number;
  detachedAt?: number;
  /** The server's status as it lost the volume. */
  detachedWhile?: string;
}

const NAME = /^[a-z0-9]([\w.-]{0,62}[a-z0-9])?$/i;
const MIN_GB = 10;
const MAX_GB = 10_240;
const MAX_PER_SERVER = 16;

export class Volumes extends Store<SimulatedVolume> {
  protected readonly singular = 'volume';
  /** The project's limits. */
  quota = Number.POSITIVE_INFINITY;
  quotaGB = Number.POSITIVE_INFINITY;
  /** Every attachment so far, the oldest first. */
  readonly history: Attachment[] = [];
  /** The disk behind a listing, if a test needs one. */
  onAttach?: (volume: SimulatedVolume, server: SimulatedServer) => void;
  onDetach?: (volume: SimulatedVolume, server: SimulatedServer) => void;
  readonly #cloud: Project;

  constructor(cloud: Project) {
    super();
    this.#cloud = cloud;
  }

  /** A volume that is already available, and attached if the request names a server. */
  add(request: VolumeRequest): SimulatedVolume {
    const defaults = { size: MIN_GB, location: request.server ? undefined : 'fsn1' };
    const volume = Object.assign(this.#create({ ...defaults, ...request }), { status: 'available' });
    if (request.server) this.attach(volume, this.#cloud.servers.find(request.server));
    return volume;
  }

  /** Also the way to delete one behind the operator's back. */
  remove(volume: SimulatedVolume): void {
    this.detach(volume);
    this.all.delete(volume.id);
  }

  /** At once, and away from any other server. */
  attach(volume: SimulatedVolume, server: SimulatedServer): void {
    if (!this.all.has(volume.id) || !this.#cloud.servers.all.has(server.id)) return;
    this.detach(volume);
    volume.server = server.id;
    this.history.push({ volumeID: volume.id, serverID: server.id, attachedAt: Date.now() });
    this.onAttach?.(volume, server);
  }

  /** At once. */
  detach(volume: SimulatedVolume, server = this.#cloud.servers.all.get(volume.server ?? 0)): void {
    if (!server) return;
    volume.server = null;
    const open = this.history.findLast(({ volumeID, detachedAt }) => volumeID === volume.id && !detachedAt);
    if (open) Object.assign(open, { detachedAt: Date.now(), detachedWhile: server.status });
    this.onDetach?.(volume, server);
  }

  on({ id }: { id: number }): SimulatedVolume[] {
    return this.list.filter(({ server }) => server === id);
  }

  forgetServer(server: SimulatedServer): void {
    for (const volume of this.on(server)) this.detach(volume, server);
  }

  protected override isListed({ status }: SimulatedVolume, query: URLSearchParams): boolean {
    return !query.has('status') || query.has('status', status);
  }

  protected override isValidName(name: string): boolean {
    return NAME.test(name);
  }

  override get routes(): Routes {
    const { actions, servers } = this.#cloud;
    return {
      ...super.routes,
      'POST /volumes': (request) => {
        const body = bodyOf<VolumeRequest>(request);
        const server = body.server ? servers.find(body.server) : undefined;
        if (server) actions.refuseIfBusy('server', server);
        const volume = this.#create(body);
        // After half a create, the volume stays `creating` for good.
        const action = actions.start('create_volume', 'volume', volume, {
          all: () => Object.assign(volume, { status: 'available' }),
          half: () => {},
          nothing: () => this.remove(volume),
        });
        const timing = { ms: 2 * actions.durationMs, after: action };
        const next_actions = server ? [this.#startAttaching(volume, server, timing)] : [];
        return this.reply(201, volume, { action, next_actions });
      },
      'DELETE /volumes/{}': (_request, id) => {
        const volume = this.deletable(id);
        actions.refuseIfBusy('volume', volume);
        if (volume.server) refuse(422, 'service_error', 'volume is still attached to a server');
        this.remove(volume);
        return { status: 204 };
      },
      ...this.verbs({
        attach: (volume, request: { server?: number }) => {
          const server = servers.find(request.server ?? refuseInput('server'));
          this.#refuseUnlessIdle(volume, server);
          if (volume.server) refuse(422, 'volume_already_attached', 'volume is already attached to a server');
          if (volume.location !== server.location) refuse(422, 'service_error', 'server is in another location');
          this.#refuseIfFull(server);
          return { action: this.#startAttaching(volume, server) };
        },
        detach: (volume) => {
          const server = servers.all.get(volume.server ?? 0);
          this.#refuseUnlessIdle(volume, server);
          if (!server) refuse(422, 'service_error', 'volume is not attached to a server');
          return {
            action: actions.start('detach_volume', 'volume', volume, { all: () => this.detach(volume) }, { server }),
          };
        },
        resize: (volume, { size = 0 }: { size?: number }) => {
          this.#refuseUnlessIdle(volume);
          if (size <= volume.size) refuseInput('size', 'must be greater than the current size');
          this.#checkSize(size, volume.size);
          return actions.run('resize_volume', 'volume', volume, { all: () => Object.assign(volume, { size }) });
        },
        change_protection: (volume, request: { delete?: boolean }) => {
          const protection = { delete: request.delete ?? volume.protection.delete };
          return actions.run('change_protection', 'volume', volume, {
            all: () => Object.assign(volume, { protection }),
          });
        },
      }),
    };
  }

  #create(request: VolumeRequest): SimulatedVolume {
    const { size, format = null } = request;
    const server = request.server ? this.#cloud.servers.find(request.server) : undefined;
    const location = byIDOrName(LOCATIONS, request.location ?? server?.location.name) ?? refuseInput('location');
    if (server && server.location !== location) refuseInput('location', "is not the server's");
    if (request.automount && !server) refuseInput('automount');
    if (format && !['ext4', 'xfs'].includes(format)) refuseInput('format');
    const identity = this.identity(request);
    this.#checkSize(size ?? 0, 0);
    if (this.all.size >= this.quota) refuse(403, 'resource_limit_exceeded', 'volume limit reached');
    if (server) this.#refuseIfFull(server);
    return this.keep({
      ...identity,
      status: 'creating',
      size: Number(size),
      location,
      server: null,
      format,
      linux_device: `/dev/disk/by-id/scsi-0HC_Volume_${identity.id}`,
      protection: { delete: false },
    });
  }

  #startAttaching(
    volume: SimulatedVolume,
    server: SimulatedServer,
    timing?: { ms: number; after: SimulatedAction },
  ): SimulatedAction {
    const all = (): void => this.attach(volume, server);
    return this.#cloud.actions.start('attach_volume', 'volume', volume, { all }, { ...timing, server });
  }

  #checkSize(size: number, present: number): void {
    if (!Number.isInteger(size) || size < MIN_GB || size > MAX_GB) refuseInput('size');
    const total = this.list.reduce((sum, volume) => sum + volume.size, size - present);
    if (total > this.quotaGB) refuse(403, 'resource_limit_exceeded', 'volume size limit reached');
  }

  #refuseUnlessIdle(volume: SimulatedVolume, server?: SimulatedServer): void {
    this.#cloud.actions.refuseIfBusy('volume', volume);
    if (volume.status === 'creating') refuse(423, 'locked', 'volume is being created');
    if (server) this.#cloud.actions.refuseIfBusy('server', server);
  }

  #refuseIfFull(server: SimulatedServer): void {
    if (this.on(server).length >= MAX_PER_SERVER) refuse(422, 'limit_exceeded_error', 'server has too many volumes');
  }
}
