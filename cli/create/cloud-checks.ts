import { ZONES } from '../../api/fields.ts';
import { isWithdrawn } from '../../domain/catalogue/deprecation.ts';
import { monthlyPriceOf, typesAmong } from '../../domain/catalogue/server-types.ts';
import { chooseTypes } from '../../domain/nat/server-types.ts';
import type { GatewaySpec } from '../../domain/nat/spec.ts';
import type { ServerType, SshKey } from '../../hetzner/cloud/catalogue.ts';
import { type PriceList, Pricing } from '../../hetzner/cloud/pricing.ts';
import { CredentialsRejected } from '../../hetzner/errors.ts';
import { ALL_ENTRIES, NO_WATCH } from '../../hetzner/inventory.ts';
import { namesOf } from '../../operator/messages.ts';
import { clock } from '../clock.ts';
import { cloudProjectFor } from '../endpoints.ts';
import { table } from '../output.ts';
import type { Settings } from './settings.ts';

// What `create` asks the Cloud API before anything is bought. It only reads.

interface Line {
  count: number;
  what: string;
  /** Of one. Undefined if Hetzner lists none. */
  price?: number;
}

export interface Quote {
  sshKey: string;
  /** A table of what the cluster costs. */
  text: string;
}

function chooseSshKey(keys: SshKey[], wanted: string | undefined): string {
  const names = keys.map(({ name }) => name);
  const chosen = wanted ?? (names.length === 1 ? names[0] : undefined);
  if (chosen && names.includes(chosen)) return chosen;
  if (names.length === 0)
    throw new Error('the Cloud project has no SSH key: add one in the Hetzner Console, under Security');
  const cause = wanted ? `the Cloud project has no SSH key "${wanted}"` : 'the Cloud project has several SSH keys';
  throw new Error(`${cause}: set --ssh-key to one of ${namesOf(names)}`);
}

/** Stock is only a hint, and may be back in a minute, so it refuses nothing. */
function typeFor(types: ServerType[], settings: Settings, field: 'controlPlaneType' | 'workerType'): ServerType {
  const { location, [field]: name } = settings;
  const offerOf = ({ locations }: ServerType): ServerType['locations'][number] | undefined =>
    locations.find((offer) => offer.name === location && !isWithdrawn(offer, clock));
  const [type] = typesAmong(types.filter(offerOf), [name]);
  const inStock = types.filter((each) => offerOf(each)?.available).map((each) => each.name);
  const others = `In stock there: ${inStock.join(', ') || 'none'}`;
  if (!type) throw new Error(`${field} is "${name}", which Hetzner does not offer in ${location}. ${others}`);
  if (!inStock.includes(name)) console.log(`Warning: ${name} is listed as sold out in ${location}. ${others}`);
  return type;
}

function linesOf(settings: Settings, types: ServerType[], prices: PriceList | undefined): Line[] {
  const { location, controlPlanes, workers } = settings;
  const priceOf = (offer: Pick<ServerType, 'prices'> | undefined): number | undefined =>
    offer && monthlyPriceOf(offer, location);
  const servers = (count: number, role: string, type: () => ServerType | undefined): Line[] => {
    const chosen = count > 0 ? type() : undefined;
    return chosen ? [{ count, what: `${chosen.name}, ${role}`, price: priceOf(chosen) }] : [];
  };
  const natGateway: GatewaySpec = { enabled: true, replicas: 2, ...(settings.variables.natGateway as object) };
  const gateways = settings.private ? natGateway.replicas : 0;
  const address = prices?.primary_ips.find(({ type }) => type === 'ipv4');
  const loadBalancer = prices?.load_balancer_types.find(({ name }) => name === 'lb11');
  return [
    ...servers(controlPlanes, 'control plane', () => typeFor(types, settings, 'controlPlaneType')),
    ...servers(workers, 'worker', () => typeFor(types, settings, 'workerType')),
    ...servers(gateways, 'NAT gateway', () => chooseTypes(types, natGateway, [location], clock).types[0]),
    { count: gateways || controlPlanes + workers, what: 'public IPv4 address', price: priceOf(address) },
    { count: 1, what: "lb11, the API server's load balancer", price: priceOf(loadBalancer) },
  ];
}

export async function checkCloud(token: string, settings: Settings): Promise<Quote> {
  if (settings.dedicated.length > 0 && ZONES[settings.location] !== 'eu-central') {
    throw new Error(`location is ${settings.location}, but dedicated servers need fsn1, nbg1 or hel1`);
  }
  const project = cloudProjectFor(token);
  const keys = await project.sshKeys.read(NO_WATCH, ALL_ENTRIES).catch((error: unknown) => {
    if (!(error instanceof CredentialsRejected)) throw error;
    throw new Error(`${error.message}: set HCLOUD_TOKEN to a Read & Write token from the Hetzner Console`);
  });
  const sshKey = chooseSshKey(keys, settings.sshKey);
  const prices = await project.collection(Pricing).ofToday();
  const lines = linesOf(settings, await project.serverTypes.read(NO_WATCH, ALL_ENTRIES), prices);
  const costOf = ({ count, price = Number.NaN }: Line): number => count * price;
  const shown = (amount: number): string => (Number.isFinite(amount) ? amount.toFixed(2) : 'unknown');
  const rows = table(lines, {
    count: ({ count }) => count,
    what: ({ what }) => what,
    monthly: (line) => shown(costOf(line)),
  });
  const total = shown(lines.reduce((sum, line) => sum + costOf(line), 0));
  const apart = settings.dedicated.length > 0 ? 'VAT and the dedicated servers' : 'VAT';
  return { sshKey, text: `${rows}\nTotal: ${total} ${prices?.currency} a month, without ${apart}` };
}
