export type Figures = Record<string, number | string>;
/** By figure: the most that it may be, or the word that it must be. */
export type Targets = Record<string, number | string>;
/** The first is ours. */
export type Columns = Record<string, Figures>;

function cell(value: number | string | undefined): string {
  if (typeof value !== 'number') return value ?? '';
  return String(value < 1000 ? Number(value.toPrecision(3)) : Math.round(value));
}

function verdicts(ours: Figures, targets: Targets): Figures {
  const entries = Object.entries(targets).map(([label, target]) => {
    const isMet = typeof target === 'number' ? Number(ours[label]) <= target : ours[label] === target;
    return [label, `${typeof target === 'number' ? '<= ' : ''}${cell(target)}: ${isMet ? 'met' : 'MISSED'}`];
  });
  return Object.fromEntries(entries);
}

/** A Markdown table with a row for each figure. The first column is judged by the targets. */
export function printTable(title: string, measured: Columns, targets: Targets): void {
  const columns = { Target: verdicts(Object.values(measured)[0] ?? {}, targets), ...measured };
  const labels = [...new Set([...Object.values(measured), targets].flatMap((figures) => Object.keys(figures)))];
  const rows = [
    [title, ...Object.keys(columns)],
    ...labels.map((label) => [label, ...Object.values(columns).map((figures) => cell(figures[label]))]),
  ];
  const widthOf = (column: number): number => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const lines = rows.map((row) => `| ${row.map((text, column) => text.padEnd(widthOf(column))).join(' | ')} |`);
  lines.splice(1, 0, lines[0]?.replaceAll(/[^|]+/g, ({ length }) => ` ${'-'.repeat(length - 2)} `) ?? '');
  console.log(lines.join('\n'));
}

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;
}

/** Each figure's median over several runs. For a word, it is every word that came up. */
export function mediansOf(runs: Figures[]): Figures {
  const figures: Figures = {};
  for (const label of new Set(runs.flatMap((run) => Object.keys(run)))) {
    const values = runs.flatMap((run) => run[label] ?? []);
    figures[label] = values.every((value) => typeof value === 'number')
      ? median(values)
      : [...new Set(values)].join(', ');
  }
  return figures;
}

export async function secondsFor(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}
