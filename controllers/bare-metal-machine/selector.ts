import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';

type Selector = NonNullable<HetznerBareMetalMachine['spec']['hostSelector']>;
type Test = (label: string | undefined, values: string[]) => boolean;

const isAmong: Test = (label, values) => label !== undefined && values.includes(label);
const isNotAmong: Test = (label, values) => !isAmong(label, values);

const OPERATORS: Record<string, Test> = {
  in: isAmong,
  '=': isAmong,
  '==': isAmong,
  notin: isNotAmong,
  '!=': isNotAmong,
  exists: (label) => label !== undefined,
  '!': (label) => label === undefined,
  gt: (label, [bound]) => Number(label || Number.NaN) > Number(bound),
  lt: (label, [bound]) => Number(label || Number.NaN) < Number(bound),
};

export function selects(
  { matchLabels = {}, matchExpressions = [] }: Selector,
  labels: Record<string, string> = {},
): boolean {
  const labelled = new Map(Object.entries(labels));
  return (
    Object.entries(matchLabels).every(([key, value]) => labelled.get(key) === value) &&
    matchExpressions.every(({ key, operator, values }) =>
      OPERATORS[operator.toLowerCase()]?.(labelled.get(key), values),
    )
  );
}
