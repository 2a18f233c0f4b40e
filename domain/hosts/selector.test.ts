import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { checkSelector, selects } from './selector.ts';

const RUNS = { seed: 1264, numRuns: 300 };

const where = (key, operator, ...values) => ({ matchExpressions: [{ key, operator, values }] });
const anyKey = fc.constantFrom('rack', 'ram', 'constructor');
const anyValue = fc.constantFrom('', 'a', '64', '128');
const anyLabels = fc.dictionary(anyKey, anyValue, { noNullPrototype: true });

test('each operator is the opposite of its negation, in any letter case', () => {
  const property = fc.property(anyLabels, anyKey, anyValue, (labels, key, value) => {
    const [isThere, isEqual] = [Object.hasOwn(labels, key), labels[key] === value];
    const results = (operators, ...values) => operators.map((one) => selects(where(key, one, ...values), labels));
    expect(results(['In', '=', '==', 'NOTIN', '!='], value)).toEqual([isEqual, isEqual, isEqual, !isEqual, !isEqual]);
    expect(results(['Exists', '!'])).toEqual([isThere, !isThere]);
  });
  fc.assert(property, RUNS);
});

test('every requirement must hold, and an empty selector selects every host', () => {
  const property = fc.property(anyLabels, anyLabels, (matchLabels, labels) => {
    const isMatched = Object.keys(matchLabels).every((key) => labels[key] === matchLabels[key]);
    expect(selects({ matchLabels, ...where('rack', 'exists') }, labels)).toBe(isMatched && 'rack' in labels);
    expect(selects({}, labels)).toBe(true);
  });
  fc.assert(property, RUNS);
});

test.each([
  ['128', true, false],
  ['9', false, true],
  ['64', false, false],
  ...['', 'large', '1e3', '0x80', '64.5', undefined].map((label) => [label, false, false]),
])('gt and lt 64 compare the label %j as a whole number', (ram, isGreater, isLess) => {
  const labels = ram === undefined ? {} : { ram };
  expect(['gt', 'lt'].map((operator) => selects(where('ram', operator, '64'), labels))).toEqual([isGreater, isLess]);
});

test.each([
  ['NotIn', [], 'at least one value'],
  ['exists', ['false'], 'no value'],
  ['!=', ['a', 'b'], 'one value'],
  ['gt', ['64GB'], 'one whole number'],
])('%s with %j is refused', (operator, values, needed) => {
  expect(() => checkSelector(where('ram', operator, ...values))).toThrow(`[0].values must hold ${needed}`);
});
