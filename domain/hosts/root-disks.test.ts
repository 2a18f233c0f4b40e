import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { Stalled } from '../../operator/outcomes.ts';
import { chooseDisks, mightSuit } from './root-disks.ts';

const RUNS = { seed: 1130, numRuns: 2000 };
const [SINGLE, MIRROR] = [
  { swraid: 0, swraidLevel: 1 },
  { swraid: 1, swraidLevel: 1 },
];

const anyWwn = fc.constantFrom('0xa', '0xb', '0xc', '0xd', '0xe');
const anyDisk = fc.record({
  wwn: fc.option(anyWwn, { nil: undefined, freq: 12 }),
  sizeGB: fc.constantFrom(480, 960),
  rota: fc.boolean(),
  model: fc.constantFrom('Micron 5300', 'SAMSUNG MZ7'),
});
const anyRule = fc.record(
  { minSizeGB: fc.constantFrom(480, 900), rotational: fc.boolean(), model: fc.constant('Samsung') },
  { requiredKeys: [] },
);
const anyRaid = fc.constantFrom(SINGLE, MIRROR, { swraid: 1, swraidLevel: 5 });
const anyDisks = fc.array(anyDisk, { maxLength: 4 });

function choice(hints, disks, raid) {
  try {
    return chooseDisks(hints, disks, raid);
  } catch (error) {
    if (error instanceof Stalled) return undefined;
    throw error;
  }
}

test('a rule chooses only when it fits exactly as many disks as are needed, in whatever order they come', () => {
  const property = fc.property(anyRule, anyDisks, anyRaid, (rule, disks, raid) => {
    const wwns = disks
      .filter(({ sizeGB }) => sizeGB >= (rule.minSizeGB ?? 0))
      .filter(({ rota, model }) => rota === (rule.rotational ?? rota) && (!rule.model || model === 'SAMSUNG MZ7'))
      .map(({ wwn }) => wwn);
    const needed = raid.swraid ? { 1: 2, 5: 3 }[raid.swraidLevel] : 1;
    const areDistinct = wwns.every((wwn) => wwn && disks.filter((disk) => disk.wwn === wwn).length === 1);
    const expected =
      Object.keys(rule).length > 0 && wwns.length === needed && areDistinct ? wwns.map(String).sort() : undefined;
    expect([choice(rule, disks, raid), choice(rule, [...disks].reverse(), raid)]).toEqual([expected, expected]);
  });
  fc.assert(property, RUNS);
});

test('names choose those disks or none, however they are typed, and a host that could serve is never passed over', () => {
  const property = fc.property(
    fc.array(anyWwn, { minLength: 1, maxLength: 3 }),
    anyDisks,
    anyRaid,
    (wwns, disks, raid) => {
      const chosen = choice({ raid: { wwn: wwns } }, disks, raid);
      expect(choice({ raid: { wwn: wwns.map((wwn) => ` ${wwn.toUpperCase()}\r\n`) } }, disks, raid)).toEqual(chosen);
      if (!chosen) return;
      expect(chosen).toEqual([...new Set(wwns)]);
      expect(disks.filter(({ wwn }) => wwns.includes(wwn))).toHaveLength(wwns.length);
      expect(mightSuit({ spec: { rootDeviceHints: { raid: { wwn: wwns } } } }, raid)).toBe(true);
    },
  );
  fc.assert(property, RUNS);
});

test.each([
  [{}, SINGLE, 'must name the disks'],
  [{ wwn: '0xa', raid: { wwn: ['0xa', '0xb'] } }, MIRROR, 'not both'],
  [{ raid: { wwn: ['0xa', '0xA'] } }, MIRROR, 'names a disk twice'],
  [{ wwn: '0xa', minSizeGB: 900 }, SINGLE, 'does not fit its own rule'],
  [{ wwn: '0xa' }, MIRROR, 'must select 2 for RAID 1, and selects 1'],
  [{ raid: { wwn: ['0xa', '0xb'] } }, SINGLE, 'must select 1'],
])('%j is refused with the cause', (hints, raid, cause) => {
  const disks = ['0xa', '0xb'].map((wwn) => ({ wwn, sizeGB: 480 }));
  expect(() => chooseDisks(hints, disks, raid)).toThrow(cause);
});
