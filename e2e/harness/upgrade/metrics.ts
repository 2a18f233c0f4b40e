import type { OperatorProcess } from '../operator.ts';

export interface Metric {
  name: string;
  type: string;
  /** Absent while it has no series. */
  labels?: string[];
}

export async function metricsOf({ metricsUrl }: OperatorProcess): Promise<Metric[]> {
  const [, ...families] = (await (await fetch(metricsUrl)).text()).split(/^# TYPE /m);
  return families.map((family) => {
    const [heading = '', ...lines] = family.split('\n');
    const [name = '', type = ''] = heading.split(' ');
    const series = lines.filter((line) => line.startsWith(name));
    const labels = [...new Set(series.join().match(/\w+(?==")/g))].sort();
    return { name, type, labels: series.length > 0 ? labels : undefined };
  });
}

/** Those that are no longer served, have another type, or have lost a label. */
export function brokenMetrics(released: Metric[], served: Metric[]): Metric[] {
  return released.filter(({ name, type, labels = [] }) => {
    const now = served.find((metric) => metric.name === name);
    return now?.type !== type || labels.some((label) => now.labels && !now.labels.includes(label));
  });
}
