import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { parseHardware } from './hardware.ts';
import { ScriptFailed, sectionsOf } from './host-shell.ts';

const RUNS = { seed: 939, numRuns: 200 };

const SSD = {
  type: 'disk',
  size: 512_110_190_592,
  rota: false,
  wwn: 'eui.01',
  model: ' SAMSUNG  MZVL2 ',
  vendor: null,
};
const UPLINK = {
  ifname: 'eth0',
  address: 'A8:A1:59:00:00:01',
  addr_info: [
    { local: '203.0.113.10', prefixlen: 26, scope: 'global' },
    { local: 'fe80::1', prefixlen: 64, scope: 'link' },
  ],
};
const REPORT = {
  memory: 'MemTotal:       65740800 kB',
  cpu: JSON.stringify({ lscpu: [{ field: 'CPU(s):', data: '12' }] }),
  disks: JSON.stringify({ blockdevices: [SSD, { ...SSD, type: 'loop' }, { ...SSD, size: 0 }] }),
  addresses: JSON.stringify([{ ifname: 'lo', address: '00:00:00:00:00:00', addr_info: [] }, UPLINK]),
  'speed eth0': '-1',
  'model eth0': '00:1f.6 "Ethernet controller" "Intel Corporation" "I219-LM" -r10 "" ""',
};

const printed = (report: object) =>
  Object.entries(report)
    .map(([name, text]) => `\n@@ ${name}\n${text}\n`)
    .join('');
const parse = (changes = {}) => parseHardware(sectionsOf(printed({ ...REPORT, ...changes })));

test('loop devices, empty slots, virtual interfaces and link-local addresses are left out', () => {
  expect(parse()).toEqual({
    ramGB: 64,
    cpu: { threads: 12 },
    gpus: [],
    nics: [{ name: 'eth0', mac: 'a8:a1:59:00:00:01', model: 'Intel Corporation I219-LM', ip: '203.0.113.10/26' }],
    storage: [{ wwn: 'eui.01', model: 'SAMSUNG MZVL2', sizeBytes: 512_110_190_592, sizeGB: 512, rota: false }],
  });
});

test('CRLF line ends change nothing', () => {
  expect(parseHardware(sectionsOf(printed(REPORT).replaceAll('\n', '\r\n')))).toEqual(parse());
});

test('every disk comes through with its size, whatever its labels hold', () => {
  const label = fc.string({
    unit: fc.constantFrom('a', '"', '\\', '\n', '\u2028', '@@ memory', ' ', 'ü'),
    maxLength: 20,
  });
  const disk = fc.record({
    size: fc.integer({ min: 1, max: 2 ** 48 }),
    rota: fc.boolean(),
    model: label,
    serial: label,
  });
  const property = fc.property(fc.array(disk), (disks) => {
    const { storage } = parse({ disks: JSON.stringify({ blockdevices: disks.map((one) => ({ ...SSD, ...one })) }) });
    expect(storage.map(({ sizeBytes, rota }) => [sizeBytes, rota])).toEqual(
      disks.map(({ size, rota }) => [size, rota]),
    );
  });
  fc.assert(property, RUNS);
});

test('a damaged report is refused by name, or gives whole numbers and real MAC addresses', () => {
  const damage = fc.record({
    name: fc.constantFrom(...Object.keys(REPORT)),
    at: fc.nat(),
    length: fc.nat(12),
    insert: fc.oneof(fc.string(), fc.json({ maxDepth: 1 }), fc.constantFrom('', '-1', '1e999', '9'.repeat(30))),
  });
  const property = fc.property(damage, ({ name, at, length, insert }) => {
    const [text, start] = [REPORT[name], at % REPORT[name].length];
    try {
      const { ramGB, cpu, nics, storage } = parse({
        [name]: text.slice(0, start) + insert + text.slice(start + length),
      });
      const sizes = storage.flatMap(({ sizeBytes, sizeGB }) => [sizeBytes, sizeGB]);
      const numbers = [ramGB, cpu.threads, ...sizes, ...nics.map(({ speedMbps }) => speedMbps)];
      expect(numbers.filter((number = 0) => !Number.isSafeInteger(number) || number < 0)).toEqual([]);
      expect(nics.filter(({ mac }) => !/^([0-9a-f]{2}:){5}[0-9a-f]{2}$/.test(mac))).toEqual([]);
    } catch (error) {
      if (!(error instanceof ScriptFailed && error.message.includes(`report on ${name} is unusable`))) throw error;
    }
  });
  fc.assert(property, { ...RUNS, numRuns: 2000 });
});

test.each([
  ['disks', { blockdevices: Array.from({ length: 257 }, () => SSD) }],
  ['disks', { blockdevices: [{ ...SSD, model: 'x'.repeat(257) }] }],
  ['disks', { blockdevices: [{ ...SSD, size: 1e30 }] }],
  ['addresses', Array.from({ length: 65 }, () => UPLINK)],
])('a report on %s past a limit is refused', (name, report) => {
  expect(() => parse({ [name]: JSON.stringify(report) })).toThrow(`report on ${name} is unusable`);
});
