export type Figures = Record<string, number | string>;

function cell(value: number | string | undefined): string {
  return typeof value === 'number' ? String(Number(value.toPrecision(value < 1000 ? 3 : 15))) : (value ?? '');
}

/** A Markdown table with a row for each figure and a column for each name. */
export function printTable(title: string, columns: Record<string, Figures>): void {
  const labels = [...new Set(Object.values(columns).flatMap((figures) => Object.keys(figures)))];
  const rows = [
    [title, ...Object.keys(columns)],
    ...labels.map((label) => [label, ...Object.values(columns).map((figures) => cell(figures[label]))]),
  ];
  const widthOf = (column: number): number => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const lines = rows.map((row) => `| ${row.map((text, column) => text.padEnd(widthOf(column))).join(' | ')} |`);
  lines.splice(1, 0, lines[0]?.replaceAll(/[^|]+/g, ({ length }) => ` ${'-'.repeat(length - 2)} `) ?? '');
  console.log(`${lines.join('\n')}\n`);
}

export function ratios(ours: Figures, theirs: Figures): Figures {
  const pairs = Object.entries(ours).map(([label, value]) => [label, Number(value) / Number(theirs[label])] as const);
  return Object.fromEntries(pairs.filter(([, ratio]) => Number.isFinite(ratio)));
}

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;
}

export async function secondsFor(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}
