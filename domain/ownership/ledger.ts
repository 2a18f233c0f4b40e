import { type HetznerCluster, LEDGER_ANNOTATION } from '../../api/hetzner-cluster.ts';
import { setEntry } from '../../operator/objects.ts';

// The resource ledger: what is ours in the Cloud project, a line each. Hetzner has no labels for the parts of a
// resource, so only this tells our subnets, routes, services and targets from other people's. A line is written before
// the request.

/**
 * The first word of a line about a part of a resource. Each kind of resource has a topic too: alone on a line, it says
 * that resources of the kind may exist, and with a number it gives the ID of one.
 */
export type Topic =
  | 'subnet'
  | 'route'
  | 'default-route'
  | 'attachment'
  | 'service'
  | 'api-service'
  | 'extra-service'
  | 'switched-to'
  | 'target'
  | 'endpoint';
export type Entry = Topic | `${Topic} ${string}`;
export type Ledger = Pick<ReadonlySet<Entry>, 'has'>;

/** For an owner that keeps no ledger, since every part of its resource is its own. */
export const ALL_OURS: Ledger = { has: () => true };

export function ledgerOf({ metadata }: HetznerCluster): ReadonlySet<string> {
  const lines = metadata.annotations?.[LEDGER_ANNOTATION]?.split('\n') ?? [];
  return new Set(lines.map((line) => line.trim()).filter(Boolean));
}

function topicOf(line: string): string {
  return line.split(' ')[0] ?? '';
}

export function isInLedger(cluster: HetznerCluster, topic: string): boolean {
  return [...ledgerOf(cluster)].some((line) => topicOf(line) === topic);
}

export function idsInLedger(cluster: HetznerCluster, topic: string): number[] {
  return valuesInLedger(cluster, topic).map(Number).filter(Number.isSafeInteger);
}

/** What follows the topic, in each line about it. */
export function valuesInLedger(cluster: HetznerCluster, topic: string): string[] {
  return [...ledgerOf(cluster)].flatMap((entry) =>
    entry.startsWith(`${topic} `) ? entry.slice(topic.length + 1) : [],
  );
}

/** An update that adds `entries`, and drops all other lines about the topics in `replacing`. */
export function ledgerUpdate(entries: string[], replacing: string[] = []): (draft: HetznerCluster) => void {
  return (draft) => {
    const kept = [...ledgerOf(draft)].filter((entry) => !replacing.includes(topicOf(entry)));
    const lines = [...new Set([...kept, ...entries])].sort();
    // Only `startLedger` may create an empty ledger, which says that the cluster has nothing at Hetzner.
    if (lines.length === 0 && ledgerOf(draft).size === 0) return;
    setEntry(draft, 'annotations', LEDGER_ANNOTATION, lines.join('\n'));
  };
}

/** For a cluster that no operator has worked on yet. */
export function startLedger(draft: HetznerCluster): void {
  if (ledgerOf(draft).size === 0) setEntry(draft, 'annotations', LEDGER_ANNOTATION, '');
}

/** A missing resource ledger proves nothing: CAPH keeps none. */
export function isUntouched({ metadata }: HetznerCluster): boolean {
  return metadata.annotations?.[LEDGER_ANNOTATION]?.trim() === '';
}

/** False for a cluster from CAPH that has not been worked on, and for one whose resource ledger was lost. */
export function hasLedger({ metadata }: HetznerCluster): boolean {
  return metadata.annotations?.[LEDGER_ANNOTATION] !== undefined;
}
