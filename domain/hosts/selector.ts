import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { Stalled } from '../../operator/outcomes.ts';

export type Selector = NonNullable<HetznerBareMetalMachine['spec']['hostSelector']>;
type Test = (label: string | undefined, values: string[]) => boolean;

const isAmong: Test = (label, values) => label !== undefined && values.includes(label);
const isNotAmong: Test = (label, values) => !isAmong(label, values);

/** As in Kubernetes, only whole decimal numbers compare. */
function wholeNumber(text = ''): number {
  return /^-?\d+$/.test(text) ? Number(text) : Number.NaN;
}

const OPERATORS: Record<string, Test> = {
  in: isAmong,
  '=': isAmong,
  '==': isAmong,
  notin: isNotAmong,
  '!=': isNotAmong,
  exists: (label) => label !== undefined,
  '!': (label) => label === undefined,
  gt: (label, [bound]) => wholeNumber(label) > wholeNumber(bound),
  lt: (label, [bound]) => wholeNumber(label) < wholeNumber(bound),
};

function valuesNeededBy(operator: string, values: string[]): string | undefined {
  if (['exists', '!'].includes(operator)) return values.length === 0 ? undefined : 'no value';
  if (['in', 'notin'].includes(operator)) return values.length > 0 ? undefined : 'at least one value';
  if (!['gt', 'lt'].includes(operator)) return values.length === 1 ? undefined : 'one value';
  return values.length === 1 && !Number.isNaN(wholeNumber(values[0])) ? undefined : 'one whole number';
}

/** A requirement that makes no sense would select no host or, worse, one that was meant to be left out. */
export function checkSelector({ matchExpressions = [] }: Selector = {}): void {
  for (const [index, { operator, values }] of matchExpressions.entries()) {
    const needed = valuesNeededBy(operator.toLowerCase(), values);
    if (!needed) continue;
    const field = `spec.hostSelector.matchExpressions[${index}].values`;
    throw new Stalled(
      'HostSelectorInvalid',
      `${field} must hold ${needed} for ${operator}: roll out a corrected machine`,
    );
  }
}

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

const KEY = '[\\w./-]+';
const REQUIREMENT = new RegExp(
  `^(?:(!)?\\s*(${KEY})|(${KEY})\\s*(==|!=|=|<|>)\\s*([\\w.-]*)|(${KEY})\\s+(in|notin)\\s*\\(([\\w.,\\s-]*)\\))$`,
);

/** A selector as kubectl takes it, such as `a=b,c in (d,e),!f`. Undefined if it is none. */
export function parseSelector(text: string): Selector | undefined {
  const matchExpressions = [];
  for (const part of text.trim() ? text.split(/,(?![^(]*\))/) : []) {
    const [whole, not, bareKey, key = '', sign = '', value = '', setKey, word, list = ''] =
      REQUIREMENT.exec(part.trim()) ?? [];
    if (!whole) return undefined;
    if (bareKey) matchExpressions.push({ key: bareKey, operator: not ?? 'exists', values: [] });
    else if (setKey && word)
      matchExpressions.push({ key: setKey, operator: word, values: list.split(',').map((each) => each.trim()) });
    else matchExpressions.push({ key, operator: { '<': 'lt', '>': 'gt' }[sign] ?? sign, values: [value] });
  }
  return matchExpressions.some(({ operator, values }) => valuesNeededBy(operator, values))
    ? undefined
    : { matchExpressions };
}
