import { type Static, type TSchema, Type } from 'typebox';
import { NoAnswer } from '../errors.ts';
import { nullable, trimmed } from '../validation.ts';
import { started } from './actions.ts';
import type { CloudSession } from './session.ts';

export const PER_PAGE = 50;
const meta = Type.Object({ pagination: Type.Object({ next_page: nullable(Type.Integer()) }) });
type Page = Record<string, ({ id?: unknown } | null)[]> & { meta: Static<typeof meta> };

type Query = Record<string, unknown>;

/** Where one kind of resource lives, and the schemas of its replies. They require only what Hetzner promises. */
export interface Kind<T> {
  singular: string;
  plural: string;
  entry: TSchema;
  one: TSchema;
  page: TSchema;
  /** Sent with every list. */
  query: Query;
  /** From what fits `entry` to what readers get. */
  tidy: (entry: never) => T;
}

export function kindOf<S extends TSchema, T = Static<S>>(
  singular: string,
  entry: S,
  { query = {}, tidy = (same) => same as T }: { query?: Query; tidy?: (entry: Static<S>) => T } = {},
): Kind<T> {
  const plural = `${singular}s`;
  const one = Type.Object({ ...started.properties, [singular]: entry });
  const page = Type.Object({ [plural]: Type.Array(Type.Unknown()), meta });
  return { singular, plural, entry, one, page, query, tidy };
}

interface Listing<T> {
  entries: T[];
  /** One for each entry that had to be left out. */
  faults: NoAnswer[];
  pages: number;
}

export async function listAll<T>(session: CloudSession, kind: Kind<T>, filter: object = {}): Promise<Listing<T>> {
  const listing: Listing<T> = { entries: [], faults: [], pages: 0 };
  let page: number | null = 1;
  while (page !== null) page = await addPage(listing, session, kind, page, filter);
  return listing;
}

export async function listPages<T>(session: CloudSession, kind: Kind<T>, pages: Iterable<number>): Promise<T[]> {
  const listing: Listing<T> = { entries: [], faults: [], pages: 0 };
  for (const page of pages) await addPage(listing, session, kind, page);
  return listing.entries;
}

/** Resolves to the number of the next page, if there is one. */
async function addPage<T>(
  listing: Listing<T>,
  session: CloudSession,
  kind: Kind<T>,
  page: number,
  filter: object = {},
): Promise<number | null> {
  const query = { ...kind.query, ...filter, page, per_page: PER_PAGE };
  const reply = (await session.request('GET', `/${kind.plural}`, kind.page, query)) as Page;
  const next = reply.meta.pagination.next_page;
  if (next !== null && next <= page) throw new NoAnswer('Cloud', `Cloud's pages of ${kind.plural} run in a circle`);
  for (const data of reply[kind.plural] ?? []) {
    const unusable = (problem: string): Error =>
      new NoAnswer('Cloud', `Cloud's entry for ${kind.singular} ${JSON.stringify(data?.id)} is unusable: ${problem}`);
    try {
      listing.entries.push(kind.tidy(trimmed(kind.entry, data, unusable) as never));
    } catch (error) {
      if (!(error instanceof NoAnswer)) throw error;
      listing.faults.push(error);
    }
  }
  listing.pages++;
  return next;
}
