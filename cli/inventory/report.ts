import { MONTHLY_PRICE_ANNOTATION } from '../../api/names.ts';
import type { Item, State } from '../../domain/fleet/items.ts';
import { rounded } from '../../domain/fleet/prices.ts';
import { shellQuote } from '../../hetzner/ssh.ts';
import { namesOf } from '../../operator/messages.ts';
import { clock } from '../clock.ts';
import { printable, table } from '../output.ts';

export interface Total {
  count: number;
  /** By currency. */
  monthlyPrice: Record<string, number>;
  /** How many have no known price, and so are not in the sum. */
  unpriced: number;
}

export interface Report {
  items: Item[];
  /** Free hosts count under `<namespace>/`. */
  totals: { clusters: Record<string, Total>; states: Partial<Record<State, Total>>; all: Total };
  /** What could not be read, and why. */
  gaps: string[];
}

const groupOf = ({ cluster, namespace }: Item): string => cluster ?? `${namespace}/`;

export function totalOf(items: Item[]): Total {
  const total: Total = { count: items.length, monthlyPrice: {}, unpriced: 0 };
  for (const { monthlyPrice, currency = '' } of items) {
    if (monthlyPrice === undefined) total.unpriced++;
    else total.monthlyPrice[currency] = rounded((total.monthlyPrice[currency] ?? 0) + monthlyPrice);
  }
  return total;
}

function groupedBy(items: Item[], keyOf: (item: Item) => string): [string, Item[]][] {
  const groups = new Map<string, Item[]>(items.map((item) => [keyOf(item), []]));
  for (const item of items) groups.get(keyOf(item))?.push(item);
  return [...groups];
}

/** Within a cluster, this is an order in which Hetzner can delete them: servers and load balancers use the rest. */
function sortKeyOf(item: Item): string {
  const rank = ['host', 'server', 'load-balancer'].indexOf(item.kind);
  return `${groupOf(item)} ${rank < 0 ? item.kind : rank} ${item.name}`;
}

export function reportOf(unsorted: Item[], gaps: string[]): Report {
  const items = unsorted.toSorted((a, b) => (sortKeyOf(a) < sortKeyOf(b) ? -1 : 1));
  const totalsBy = (keyOf: (item: Item) => string): Record<string, Total> =>
    Object.fromEntries(groupedBy(items, keyOf).map(([key, group]) => [key, totalOf(group)]));
  const totals = { clusters: totalsBy(groupOf), states: totalsBy(({ state }) => state), all: totalOf(items) };
  return { items, totals, gaps };
}

export function costOf({ monthlyPrice, unpriced }: Total): string {
  const sums = Object.entries(monthlyPrice).map(([currency, sum]) => `${sum.toFixed(2)} ${currency}`);
  return [...sums, ...(unpriced > 0 ? [`${unpriced} unpriced`] : [])].join(' + ');
}

export function titlesOf(items: Item[]): string {
  return namesOf(items.map(({ kind, id }) => `${kind} ${id}`));
}

function ageOf({ created }: Item): string | undefined {
  const minutes = Math.floor(clock.since(created) / 60_000);
  if (Number.isNaN(minutes)) return undefined;
  if (minutes < 120) return `${minutes}m`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / 60 / 24)}d`;
}

/** What to make sure of before a command is run. */
export const WARNINGS: Partial<Record<State, string>> = {
  leaked:
    'Nothing here owns these. Make sure that no restore is under way, and that no other management cluster has a cluster of the same name. Deleting a volume destroys its data.',
  unclaimed: 'These are left from a deleted cluster, unless another management cluster runs it. Find out first.',
  retained: 'These volumes were kept on purpose. Deleting one destroys its data.',
};

/** A section may be pasted into a shell, and not every shell knows comments, so it holds no resource's name. */
function removalsOf(items: Item[]): string[] {
  return Object.entries(WARNINGS).flatMap(([state, warning]) =>
    groupedBy(
      items.filter((item) => item.state === state && item.command),
      ({ project = '' }) => project,
    ).map(([project, group]) => {
      const lines = group.map(({ command = '' }) => command);
      return [`# ${state}: ${warning}`, `# Use the token in ${project}.`, ...lines].map(printable).join('\n');
    }),
  );
}

/** For each unclaimed cluster that has no command, how to get them. */
function confirmationsOf(items: Item[]): string[] {
  const unclaimed = items.filter(({ state }) => state === 'unclaimed');
  return groupedBy(unclaimed, groupOf)
    .filter(([, group]) => !group.some(({ command }) => command))
    .map(
      ([name]) =>
        `Another management cluster may run ${name}. If none does, add --deleted ${shellQuote(name)} to get its commands`,
    );
}

export function readable({ items, totals, gaps }: Report): string {
  if (items.length === 0 && gaps.length === 0) return "There is no host, and no Cloud resource has a cluster's labels.";
  const rows = table(items, {
    cluster: groupOf,
    kind: (item) => item.kind,
    id: (item) => item.id,
    name: (item) => item.name,
    type: (item) => item.type,
    age: ageOf,
    monthly: ({ monthlyPrice }) => monthlyPrice?.toFixed(2) ?? '?',
    state: (item) => item.state,
    owner: (item) => item.owner,
  });
  const ofStates = Object.entries(totals.states).filter(([state]) => state !== 'owned');
  const sums = table(
    [
      ...Object.entries(totals.clusters),
      ['all', totals.all] as const,
      ...ofStates.map(([state, total]) => [`  of these, ${state}`, total] as const),
    ],
    { total: ([name]) => name, items: ([, { count }]) => count, 'monthly, without VAT': ([, total]) => costOf(total) },
  );
  const notes = [
    ...groupedBy(
      items.filter(({ note }) => note),
      ({ note = '' }) => note,
    ).map(([note, group]) => `${titlesOf(group)}: ${note}`),
    ...confirmationsOf(items),
    ...(items.some(({ kind, monthlyPrice }) => kind === 'host' && monthlyPrice === undefined)
      ? [`Robot does not say what a server costs: annotate its host with ${MONTHLY_PRICE_ANNOTATION}=49.00`]
      : []),
  ];
  const lines = (texts: string[]): string => texts.map(printable).join('\n');
  const incomplete = gaps.length > 0 ? lines(['This inventory is incomplete.', ...gaps]) : '';
  return [rows, sums, lines(notes), ...removalsOf(items), incomplete].filter(Boolean).join('\n\n');
}
