import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { copyOf, mergePatch } from './merge-patch.ts';

const isRecord = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);

/** RFC 7386. */
function applyPatch(target, patch) {
  if (!isRecord(patch)) return patch;
  const result = isRecord(target) ? { ...target } : {};
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else result[key] = applyPatch(result[key], value);
  }
  return result;
}

const { record } = fc.letrec((tie) => ({
  record: fc.dictionary(fc.constantFrom('a', 'b', 'c'), tie('value')),
  value: fc.oneof({ maxDepth: 3 }, fc.constantFrom(0, 1, '', false, undefined), tie('record'), fc.array(fc.nat(1))),
}));
const stored = (value) => JSON.parse(JSON.stringify(value));

test('the patch turns the one into the other, and there is none between equals', () => {
  const property = fc.property(record, record, (before, after) => {
    expect(applyPatch(stored(before), stored(mergePatch(before, after) ?? {}))).toEqual(stored(after));
    expect(mergePatch(after, stored(after))).toBeUndefined();
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('a copy is equal, and shares nothing that can be changed', () => {
  const parts = (value) => (typeof value === 'object' ? [value, ...Object.values(value).flatMap(parts)] : []);
  const property = fc.property(record, (original) => {
    const copy = copyOf(original);
    expect(copy).toEqual(original);
    expect(parts(copy).filter((part) => parts(original).includes(part))).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
