import type { Item } from '../../domain/fleet/items.ts';
import { Gathering } from '../inventory/gather.ts';
import { costOf, titlesOf, totalOf, WARNINGS } from '../inventory/report.ts';
import type { Snapshot } from '../snapshot.ts';
import type { Examination } from './examination.ts';

const CHECK = 'Leaks';

/** Of this cluster, and of the namespace's deleted clusters in the same project. */
export async function checkLeaks(exam: Examination, { client, namespace }: Snapshot): Promise<void> {
  if (!exam.findings.some(({ check, result }) => check === 'Cloud token' && result === 'ok')) return;
  const { hetznerCluster } = exam.objects;
  const gathering = new Gathering({ client, namespace, clusters: [hetznerCluster] });
  const surveyed = await gathering.resources();
  const own = surveyed
    .filter(({ cluster }) => cluster?.metadata.uid === hetznerCluster.metadata.uid)
    .map(({ item }) => item);
  const before = exam.findings.length;
  const report = (result: 'problem' | 'warning', items: Item[], verdict: string, warning = ''): void => {
    if (items.length === 0) return;
    const remedy = `run capi-hetzner inventory -n ${namespace}, which says more. ${warning}`.trim();
    exam.note(CHECK, result, `${verdict}: ${titlesOf(items)} (${costOf(totalOf(items))} a month)`, remedy);
  };
  const among = (items: Item[], ...states: string[]): Item[] => items.filter(({ state }) => states.includes(state));
  const all = surveyed.map(({ item }) => item);
  const leaked = among(own, 'leaked');
  report(
    'problem',
    leaked.filter(({ command }) => command),
    'Leaked',
    WARNINGS.leaked,
  );
  report(
    'problem',
    leaked.filter(({ command }) => !command),
    'With no owner, and perhaps in use',
  );
  report('warning', among(all, 'unclaimed'), 'Of a cluster that is not here', WARNINGS.unclaimed);
  report('warning', among(own, 'protected'), 'With no owner, and protected from deletion');
  report('warning', among(own, 'borrowed'), 'With no owner, and borrowed');
  report('warning', among(own, 'unknown'), 'With no known owner');
  for (const gap of gathering.gaps) exam.note(CHECK, 'warning', gap);
  if (exam.findings.length === before) {
    exam.note(CHECK, 'ok', `None among the ${own.length} Cloud resources with the cluster's labels`);
  }
}
