import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { hardwareChanges } from './hardware-changes.ts';

const RUNS = { seed: 1789, numRuns: 100 };

const hex = (number: number) => number.toString(16).padStart(2, '0');
const numbers = fc.uniqueArray(fc.integer({ min: 1, max: 200 }), { minLength: 1, maxLength: 5 });
const anyHardware = fc.record({
  ramGB: fc.integer({ min: 8, max: 1024 }),
  cpu: fc.constant({ arch: 'x86_64', model: 'AMD Ryzen 5', threads: 12, clockGigahertz: '3.6' }),
  nics: numbers.map((all) =>
    all.map((n) => ({ name: `eth${n}`, mac: `aa:00:00:00:00:${hex(n)}`, ip: `192.0.2.${n}/26` })),
  ),
  storage: numbers.map((all) => all.map((n) => ({ wwn: `0xa${hex(n)}`, sizeBytes: n * 1e10, hctl: `${n}:0:0:0` }))),
});

test('clock speed, device names, letter case, ordering and the VLAN are no change', () => {
  const property = fc.property(anyHardware, (before) => {
    const nics = before.nics.map((nic) => ({ ...nic, name: 'enp5s0', mac: nic.mac.toUpperCase(), speedMbps: 100 }));
    const after = {
      ramGB: before.ramGB - 1,
      cpu: { ...before.cpu, model: ' AMD  Ryzen 5', clockGigahertz: '2.2', flags: ['avx'] },
      nics: [{ name: 'vlan4010', ip: '10.0.16.2/24' }, ...nics.reverse(), { ...nics[0], ip: 'fe80::1/64' }],
      storage: before.storage.map((disk) => ({ ...disk, wwn: disk.wwn.toUpperCase(), hctl: '' })).reverse(),
    };
    expect([hardwareChanges(before, after), hardwareChanges(after, before)]).toEqual([[], []]);
  });
  fc.assert(property, RUNS);
});

test('a swapped part is named, old and new, and no other is', () => {
  const property = fc.property(anyHardware, (before) => {
    const [[nic, ...nics], [disk, ...disks]] = [before.nics, before.storage];
    expect(hardwareChanges(before, { ...before, nics: [...nics, { ...nic, mac: 'bb:00:00:00:00:01' }] })).toEqual([
      `NIC: ${nic.mac} -> bb:00:00:00:00:01`,
    ]);
    expect(hardwareChanges(before, { ...before, storage: disks })).toEqual([
      `disk: ${disk.wwn} (${disk.sizeBytes / 1e9} GB) -> none`,
    ]);
    expect(hardwareChanges(before, { ...before, cpu: { ...before.cpu, threads: 6 } })).toEqual([
      'CPU threads: 12 -> 6',
    ]);
  });
  fc.assert(property, RUNS);
});

test('what was never read has not changed', () => {
  const property = fc.property(anyHardware, (after) => {
    expect(hardwareChanges({ nics: [{ name: 'vlan4010', ip: '10.0.16.2/24' }] }, after)).toEqual([]);
  });
  fc.assert(property, RUNS);
});
