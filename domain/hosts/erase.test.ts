import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { readEraseProgress } from '../../hetzner/disk-erase.ts';
import { entriesForAll, eraseTimeoutMs, newEntryOf, outOfReach, withProgress } from './erase.ts';

const [A, B] = [
  { wwn: '0xA', serialNumber: 'SA' },
  { wwn: '0xB', serialNumber: 'SB' },
];
const seeing = (...names) => ({ disks: names.map((own) => ({ device: '/dev/sda', names: own })), volumes: [] });
const progressOf = (lines) =>
  readEraseProgress(async () => ({ exitCode: 0, stdout: `@@ disk-0\n${lines}`, stderr: '' }));

test.each([
  ['every disk is there', [A, B], seeing(['0xa', 'sa'], ['0xb', 'sb']), []],
  ['one has gone', [A], seeing(['0xa', 'sa']), ['0xb: the server no longer has it']],
  ['one cannot be written to', [A, B], seeing(['0xa', 'sa']), ['0xb: it is read-only']],
  ['one has another WWN under this kernel', [A, { ...B, wwn: 'eui.b' }], seeing(['0xa'], ['eui.b', 'sb']), []],
  ['none has a name of its own', [A, B], seeing([], []), []],
])('"all" accounts for the last reading when %s', (_title, storage, examination, expected) => {
  const entries = [...entriesForAll([A, B], []), ...entriesForAll(storage, [])];
  expect(outOfReach(entries, storage, examination).map(({ name, note }) => `${name}: ${note}`)).toEqual(expected);
});

test('"all" leaves out a disk that is protected by either name', () => {
  expect(entriesForAll([A, B], ['0xa', 'sb'])).toEqual([]);
});

test('a disk counts as erased only if its job says so with a time that can be stored', () => {
  const line = fc.tuple(
    fc.constantFrom('method', 'left', 'size', 'note', 'erased'),
    fc.oneof(fc.string(), fc.bigInt({ min: 0n, max: 10n ** 16n }).map(String), fc.nat().map(String)),
  );
  const property = fc.asyncProperty(fc.array(line), async (lines) => {
    const progress = await progressOf(['name=0xa', ...lines.map((pair) => pair.join('='))].join('\n'));
    const { erasedAt = 'none' } = withProgress({ name: '0xa' }, progress);
    expect(erasedAt).toMatch(lines.some(([key]) => key === 'erased') ? /^(none|\d{4}-.*Z)$/ : /^none$/);
  });
  return fc.assert(property, { seed: 22, numRuns: 300 });
});

test('the deadline goes by the largest disk', () => {
  expect(eraseTimeoutMs([{ sizeGB: 480 }, {}, { sizeGB: 16_000 }]) / 3_600_000).toBe(102);
});

test("a disk of unknown size gets the time of the server's largest", () => {
  const storage = [{ ...A, sizeGB: 480 }, { sizeGB: 16_000 }];
  const hoursFor = (names) => eraseTimeoutMs([newEntryOf({ device: '/dev/sdb', names }, storage)], storage) / 3_600_000;
  expect([hoursFor(['0xa']), hoursFor([])]).toEqual([12, 102]);
});
