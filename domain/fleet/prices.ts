import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { PriceList } from '../../hetzner/cloud/pricing.ts';
import type { PrimaryIP } from '../../hetzner/cloud/primary-ips.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import type { Volume } from '../../hetzner/cloud/volumes.ts';
import { monthlyPriceOf } from '../catalogue/server-types.ts';
import type { CloudResource } from '../ownership/lifecycle.ts';
import type { Item } from './items.ts';

/** NaN stands for a price that is not known, since it carries through every sum. */
interface Billed {
  type?: string;
  location?: string;
  price: number;
}

interface Tariff {
  list?: PriceList;
  /** Addresses that are resources with our labels, and so have a line of their own. */
  listedAddresses: ReadonlySet<string>;
}

function addressPrice({ list }: Tariff, type: string, location: string): number {
  if (list && type === 'ipv6') return 0;
  const offer = list?.primary_ips.find((each) => each.type === type);
  return (offer && monthlyPriceOf(offer, location)) ?? Number.NaN;
}

const free = (): Billed => ({ price: 0 });

/** By what Hetzner's CLI calls the kind. */
const BILLING: Record<string, (resource: never, tariff: Tariff) => Billed> = {
  server({ server_type, location: { name: location }, public_net: { ipv4 }, backup_window }: Server, tariff) {
    const surcharge = backup_window ? Number(tariff.list?.server_backup.percentage) / 100 : 0;
    const address = ipv4 && !tariff.listedAddresses.has(ipv4.ip) ? addressPrice(tariff, 'ipv4', location) : 0;
    const price = (monthlyPriceOf(server_type, location) ?? Number.NaN) * (1 + surcharge) + address;
    return { type: server_type.name, location, price };
  },
  'load-balancer'({ load_balancer_type: { name: type }, location: { name: location } }: LoadBalancer, { list }) {
    const offer = list?.load_balancer_types.find(({ name }) => name === type);
    return { type, location, price: (offer && monthlyPriceOf(offer, location)) ?? Number.NaN };
  },
  volume: ({ size, location }: Volume, { list }) => ({
    type: `${size} GB`,
    location: location.name,
    price: size * Number(list?.volume.price_per_gb_month.net),
  }),
  'primary-ip': ({ type, location }: PrimaryIP, tariff) => ({
    type,
    location: location.name,
    price: addressPrice(tariff, type, location.name),
  }),
  network: free,
  firewall: free,
  'placement-group': free,
  certificate: free,
};

/** Hetzner's prices have four decimals. */
export function rounded(price: number): number {
  return Math.round(price * 10_000) / 10_000;
}

/** What a resource is billed as. A price needs its currency, so there is none without the price list. */
export function billingOf(
  kind: string,
  resource: CloudResource,
  tariff: Tariff,
): Pick<Item, 'type' | 'location' | 'monthlyPrice' | 'currency'> {
  const { price, ...billed } = BILLING[kind]?.(resource as never, tariff) ?? { price: Number.NaN };
  if (!tariff.list || !Number.isFinite(price)) return billed;
  return { ...billed, monthlyPrice: rounded(price), currency: tariff.list.currency };
}

const CURRENCY_SIGNS: Record<string, string> = { '€': 'EUR', $: 'USD' };

/** A price as people copy it from an invoice: `49`, `49.00`, `49,00 €`, `$55` or `55 USD`. The default is euros. */
export function parsePrice(text: string): { monthlyPrice: number; currency: string } | undefined {
  const [, before, amount, after] =
    /^(€|\$|EUR|USD)?\s*(\d{1,6}(?:[.,]\d\d?)?)\s*(€|\$|EUR|USD)?$/i.exec(text.trim()) ?? [];
  if (!amount || (before && after)) return undefined;
  const currency = (before ?? after ?? 'EUR').toUpperCase();
  return { monthlyPrice: Number(amount.replace(',', '.')), currency: CURRENCY_SIGNS[currency] ?? currency };
}
