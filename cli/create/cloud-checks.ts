import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import { isWithdrawn } from '../../domain/catalogue/deprecation.ts';
import { monthlyPriceOf, typesAmong, wantedTypes } from '../../domain/catalogue/server-types.ts';
import { chooseTypes } from '../../domain/nat/server-types.ts';
import type { GatewaySpec } from '../../domain/nat/spec.ts';
import type { ServerType, SshKey } from '../../hetzner/cloud/catalogue.ts';
import { type PriceList, Pricing } from '../../hetzner/cloud/pricing.ts';
import { CredentialsRejected } from '../../hetzner/errors.ts';
import { ALL_ENTRIES, NO_WATCH } from '../../hetzner/inventory.ts';
import { namesOf } from '../../operator/messages.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { clock } from '../clock.ts';
import { cloudProjectFor } from '../endpoints.ts';
import { table } from '../output.ts';
import type { Credentials } from './credentials.ts';
import type { Settings } from './settings.ts';

// What `create` asks the Cloud API before anything is bought. It changes nothing.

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

function offerOf({ locations }: ServerType, location: string): ServerType['locations'][number] | undefined {
  return locations.find((offer) => offer.name === location && !isWithdrawn(offer, clock));
}

function inStock(types: ServerType[], location: string): ServerType[] {
  return types.filter((type) => offerOf(type, location)?.available);
}

/** Stock is only a hint, and may be back in a minute, so it refuses nothing. */
function typeFor(types: ServerType[], locations: string[], field: string, name: string): ServerType | undefined {
  const [type] = typesAmong(types, [name]);
  for (const location of locations) {
    const others = `In stock there: ${
      inStock(types, location)
        .map((each) => each.name)
        .join(', ') || 'none'
    }`;
    const offer = type && offerOf(type, location);
    if (!offer) throw new Error(`${field} is "${name}", which Hetzner does not offer in ${location}. ${others}`);
    if (!offer.available) console.log(`Warning: ${name} is listed as sold out in ${location}. ${others}`);
  }
  return type;
}

/** Where the prices differ, the highest. */
function priceIn(locations: string[], offer: Pick<ServerType, 'prices'> | undefined): number | undefined {
  return offer && Math.max(...locations.map((location) => monthlyPriceOf(offer, location) ?? Number.NaN));
}

function workerTypeOf(types: ServerType[], locations: string[], settings: Settings): ServerType | undefined {
  const { typeRequirements = {} } = settings.variables;
  if (Object.keys(typeRequirements).length === 0) return typeFor(types, locations, 'workerType', settings.workerType);
  const offered = types.filter((type) => locations.every((location) => offerOf(type, location)));
  const spec = { typeRequirements: { architecture: 'x86', ...typeRequirements } } as HCloudMachine['spec'];
  try {
    const fitting = wantedTypes(offered, spec).sort(
      (a, b) => Number(priceIn(locations, a)) - Number(priceIn(locations, b)),
    );
    return fitting.find((type) => locations.every((location) => offerOf(type, location)?.available)) ?? fitting[0];
  } catch (error) {
    if (!(error instanceof Stalled)) throw error;
    throw new Error(`no server type in ${locations.join(' and ')} meets variables.typeRequirements: ask for less`);
  }
}

/** The operator passes over a fallback that it cannot use, so a typing error would show only at a sell-out. */
function checkFallbacks(types: ServerType[], { variables }: Settings): void {
  for (const field of ['controlPlaneFallbackTypes', 'fallbackTypes'] as const) {
    const unknown = variables[field]?.find((name) => typesAmong(types, [name]).length === 0);
    if (unknown === undefined) continue;
    const known = types.map(({ name }) => name).join(', ');
    throw new Error(`variables.${field} names "${unknown}", which is no server type: use one of ${known}`);
  }
}

function linesOf(settings: Settings, types: ServerType[], prices: PriceList | undefined): Line[] {
  const { location, controlPlanes, controlPlaneType, workers, variables } = settings;
  const locations = variables.controlPlaneRegions?.length ? variables.controlPlaneRegions : [location];
  const servers = (count: number, role: string, type: () => ServerType | undefined): Line[] => {
    const chosen = count > 0 ? type() : undefined;
    return chosen ? [{ count, what: `${chosen.name}, ${role}`, price: priceIn(locations, chosen) }] : [];
  };
  const natGateway: GatewaySpec = { enabled: true, replicas: 2, ...variables.natGateway };
  const gatewayType = (): ServerType | undefined =>
    natGateway.type
      ? typeFor(types, locations, 'variables.natGateway.type', natGateway.type)
      : chooseTypes(types, natGateway, locations, clock).types[0];
  const gateways = settings.private ? natGateway.replicas : 0;
  const address = prices?.primary_ips.find(({ type }) => type === 'ipv4');
  const loadBalancer = prices?.load_balancer_types.find(({ name }) => name === 'lb11');
  return [
    ...servers(controlPlanes, 'control plane', () => typeFor(types, locations, 'controlPlaneType', controlPlaneType)),
    ...servers(workers, 'worker', () => workerTypeOf(types, locations, settings)),
    ...servers(gateways, 'NAT gateway', gatewayType),
    { count: gateways || controlPlanes + workers, what: 'public IPv4 address', price: priceIn(locations, address) },
    { count: 1, what: "lb11, the API server's load balancer", price: priceIn([location], loadBalancer) },
  ];
}

function wrongToken(cause: string, { sources }: Credentials): Error {
  return new Error(`${cause}: set ${sources.token} to a Read & Write token from the Hetzner Console`);
}

export async function assertMayWrite(credentials: Credentials): Promise<void> {
  if (await cloudProjectFor(credentials.token).session.isReadOnly())
    throw wrongToken('the Cloud token is read-only', credentials);
}

export async function checkCloud(credentials: Credentials, settings: Settings): Promise<Quote> {
  const project = cloudProjectFor(credentials.token);
  const keys = await project.sshKeys.read(NO_WATCH, ALL_ENTRIES).catch((error: unknown) => {
    if (!(error instanceof CredentialsRejected)) throw error;
    throw wrongToken(error.message, credentials);
  });
  const sshKey = chooseSshKey(keys, settings.sshKey);
  const prices = await project.collection(Pricing).ofToday();
  const types = await project.serverTypes.read(NO_WATCH, ALL_ENTRIES);
  checkFallbacks(types, settings);
  const lines = linesOf(settings, types, prices);
  const costOf = ({ count, price = Number.NaN }: Line): number => count * price;
  const shown = (amount: number): string => (Number.isFinite(amount) ? amount.toFixed(2) : 'unknown');
  const rows = table(lines, {
    count: ({ count }) => count,
    what: ({ what }) => what,
    monthly: (line) => shown(costOf(line)),
  });
  const total = shown(lines.reduce((sum, line) => sum + costOf(line), 0));
  const apart = settings.dedicated.length > 0 ? 'VAT and the dedicated servers' : 'VAT';
  return {
    sshKey,
    text: `${rows}\nTotal: ${prices ? `${total} ${prices.currency}` : 'unknown'} a month, without ${apart}`,
  };
}
