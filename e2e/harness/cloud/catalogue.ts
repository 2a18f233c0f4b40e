import { storedKey } from '../robot/servers.ts';
import type { Request, Routes } from '../simulator.ts';
import { bodyOf, type Labels, paged, refuse } from './replies.ts';
import { nextID, Store, type Stored } from './store.ts';

const ZONES = {
  fsn1: 'eu-central',
  nbg1: 'eu-central',
  hel1: 'eu-central',
  ash: 'us-east',
  hil: 'us-west',
  sin: 'ap-southeast',
};

export const LOCATIONS = Object.entries(ZONES).map(([name, network_zone], index) => {
  const place = { description: name, country: 'DE', city: name, latitude: 50, longitude: 12 };
  return { id: index + 1, name, network_zone, ...place };
});
export type Location = (typeof LOCATIONS)[number];

const price = { net: '1.0000', gross: '1.1900' };

function amount(net: number): typeof price {
  return { net: net.toFixed(4), gross: (net * 1.19).toFixed(4) };
}

/** Round figures, not Hetzner's. All costs half as much again outside Europe. */
function pricesFrom(monthly: number): { location: string; price_monthly: typeof price }[] {
  return LOCATIONS.map(({ name, network_zone }) => ({
    location: name,
    price_hourly: price,
    price_monthly: amount(network_zone === 'eu-central' ? monthly : monthly * 1.5),
    included_traffic: 0,
    price_per_tb_traffic: price,
  }));
}

export const LOAD_BALANCER_TYPES = Object.entries({ lb11: 1, lb21: 3, lb31: 6 }).map(([name, size]) => {
  const limits = {
    max_connections: 10_000 * size,
    max_services: 5 * size,
    max_targets: 25 * size,
    max_assigned_certificates: 10,
  };
  return {
    id: size,
    name,
    description: name,
    ...limits,
    deprecated: null,
    deprecation: null,
    prices: pricesFrom(5 * size),
  };
});

interface Deprecation {
  announced: string;
  unavailable_after: string;
}

const SIZES = [
  { name: 'cx23', monthly: 3, cores: 2, memory: 4, disk: 40, architecture: 'x86' },
  { name: 'cx33', monthly: 5, cores: 4, memory: 8, disk: 80, architecture: 'x86' },
  { name: 'cpx22', monthly: 6, cores: 2, memory: 4, disk: 80, architecture: 'x86' },
  { name: 'cpx32', monthly: 11, cores: 4, memory: 8, disk: 160, architecture: 'x86' },
  { name: 'cpx42', monthly: 20, cores: 8, memory: 16, disk: 320, architecture: 'x86' },
  { name: 'cax11', monthly: 4, cores: 2, memory: 4, disk: 40, architecture: 'arm' },
];
const SERVER_TYPES = SIZES.map(({ monthly, ...size }, index) => ({
  id: index + 100,
  ...size,
  description: size.name,
  prices: pricesFrom(monthly),
  storage_type: 'local',
  cpu_type: 'shared',
  category: 'regular_purpose',
  deprecated: false,
  deprecation: null,
  locations: LOCATIONS.map(({ id, name }) => ({
    id,
    name,
    available: true,
    recommended: true,
    deprecation: null as Deprecation | null,
  })),
}));
export type ServerType = (typeof SERVER_TYPES)[number];

/** Requests may give either, and an ID as a number or as text. */
export function byIDOrName<T extends { id: number; name: string | null }>(entries: T[], key: unknown): T | undefined {
  return entries.find(({ id, name }) => String(id) === String(key) || name === key);
}

function fixedList(singular: string, entries: { id: number; name: string }[]): Routes {
  const named = ({ query }: Request): object[] => entries.filter(({ name }) => name === (query.get('name') ?? name));
  return {
    [`GET /${singular}s`]: (request) => paged(request, `${singular}s`, named(request), (entry) => entry),
    [`GET /${singular}s/{}`]: (_request, id) => ({
      status: 200,
      body: { [singular]: byIDOrName(entries, id) ?? refuse(404, 'not_found') },
    }),
  };
}

const PRICING = {
  currency: 'EUR',
  vat_rate: '19.00',
  primary_ips: [{ type: 'ipv4', prices: pricesFrom(0.5) }],
  floating_ips: [{ type: 'ipv4', prices: pricesFrom(3) }],
  floating_ip: { price_monthly: amount(3) },
  image: { price_per_gb_month: amount(0.011) },
  volume: { price_per_gb_month: amount(0.044) },
  server_backup: { percentage: '20.00' },
  server_types: SERVER_TYPES.map(({ id, name, prices }) => ({ id, name, prices })),
  load_balancer_types: LOAD_BALANCER_TYPES.map(({ id, name, prices }) => ({ id, name, prices })),
};

export class ServerTypes {
  readonly list = structuredClone(SERVER_TYPES);
  readonly routes: Routes = {
    ...fixedList('server_type', this.list),
    ...fixedList('load_balancer_type', LOAD_BALANCER_TYPES),
    ...fixedList('location', LOCATIONS),
    'GET /pricing': () => ({ status: 200, body: { pricing: PRICING } }),
  };

  /** Announces that a type goes in one location. */
  deprecate(name: string, locationName: string, unavailable_after: string): void {
    const location = byIDOrName(byIDOrName(this.list, name)?.locations ?? [], locationName);
    if (location) location.deprecation = { announced: new Date().toISOString(), unavailable_after };
  }

  /** Sells a type out in one location or everywhere, or restocks it. */
  setAvailable(name: string, available: boolean, where?: string): void {
    for (const location of byIDOrName(this.list, name)?.locations ?? [])
      if (location.name === (where ?? location.name)) location.available = available;
  }
}

export interface SimulatedImage extends Stored {
  type: string;
  status: string;
  description: string;
  architecture: string;
  disk_size: number;
  deprecated: string | null;
}

export class Images extends Store<SimulatedImage> {
  protected readonly singular = 'image';

  constructor() {
    super();
    for (const name of ['ubuntu-24.04', 'debian-13']) {
      for (const architecture of ['x86', 'arm']) this.add({ type: 'system', name, description: name, architecture });
    }
  }

  /** An x86 snapshot, unless the fields say otherwise. */
  add(fields: Partial<SimulatedImage>): SimulatedImage {
    const origin = {
      created: new Date().toISOString(),
      created_from: null,
      bound_to: null,
      deprecated: null,
      deleted: null,
    };
    const content = { architecture: 'x86', image_size: 1, disk_size: 10, os_flavor: 'ubuntu', os_version: null };
    const snapshot = { type: 'snapshot', status: 'available', name: null, description: '', labels: {} };
    return this.keep({ id: nextID(), ...snapshot, ...origin, ...content, protection: { delete: false }, ...fields });
  }

  protected override isListed(image: SimulatedImage, query: URLSearchParams): boolean {
    const passes = (key: 'type' | 'status' | 'architecture'): boolean => !query.has(key) || query.has(key, image[key]);
    const isCurrent = !image.deprecated || query.has('include_deprecated', 'true');
    return isCurrent && passes('type') && passes('status') && passes('architecture');
  }
}

export interface SimulatedSshKey extends Stored {
  fingerprint: string;
  public_key: string;
}

export class SshKeys extends Store<SimulatedSshKey> {
  protected readonly singular = 'ssh_key';

  add(name: string, publicKey: string, labels?: Labels): SimulatedSshKey {
    const { fingerprint } = storedKey(name, publicKey);
    if (this.list.some((key) => key.fingerprint === fingerprint)) refuse(409, 'uniqueness_error');
    return this.keep({ ...this.identity({ name, labels }), fingerprint, public_key: publicKey });
  }

  protected override isListed({ fingerprint }: SimulatedSshKey, query: URLSearchParams): boolean {
    return fingerprint === (query.get('fingerprint') ?? fingerprint);
  }

  override get routes(): Routes {
    return {
      ...super.routes,
      'POST /ssh_keys': (request) => {
        const { name, public_key, labels } = bodyOf<{ name: string; public_key: string; labels?: Labels }>(request);
        return this.reply(201, this.add(name, public_key, labels));
      },
      'DELETE /ssh_keys/{}': (_request, id) => {
        this.all.delete(this.find(id).id);
        return { status: 204 };
      },
    };
  }
}
