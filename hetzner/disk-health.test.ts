import { expect, test } from '@jest/globals';
import { array, assert, constantFrom, jsonValue, oneof, property, string } from 'fast-check';
import { parseDiskHealth } from './disk-health.ts';
import { parseMdstat } from './mdstat.ts';
import { parseSmart } from './smart.ts';

const smart = (fields, ...messages) =>
  JSON.stringify({ smartctl: { messages: messages.map((text) => ({ string: text })) }, ...fields });
const PASSED = { smart_status: { passed: true } };
const FAILED = { smart_status: { passed: false } };
const nvme = (critical_warning, percentage_used) => ({
  ...(critical_warning ? FAILED : PASSED),
  nvme_smart_health_information_log: { critical_warning, percentage_used },
});
const ata = (name, raw) => ({ ...PASSED, ata_smart_attributes: { table: [{ id: 197, name, raw: { string: raw } }] } });

test.each([
  ['a healthy NVMe drive', nvme(0, 99), []],
  ['a worn one', nvme(0, 100), ['100 % of its rated endurance is used']],
  ['its warnings', nvme(9, 1), ['NVMe critical warning 0x09 (spare capacity is low, it has become read-only)']],
  ['a warning with no known meaning', nvme(128, 1), ['NVMe critical warning 0x80']],
  ['pending sectors', ata('Current_Pending_Sector', '8 (0 3)'), ['8 pending sectors']],
  ['none', ata('Current_Pending_Sector', '0'), []],
  ['another counter with that number', ata('Current_Pending_ECC_Cnt', '1'), []],
  ['a SAS disk', { ...FAILED, scsi_pending_defects: { count: 1 } }, ["SMART's verdict is FAILED", '1 pending sector']],
  ['a SAS SSD', { ...PASSED, scsi_percentage_used_endurance_indicator: 9e9 }, ['255 % of its rated endurance is used']],
])('SMART: %s', (_, fields, details) => {
  const { findings, unread } = parseSmart(smart(fields));
  expect([findings.map(({ detail }) => detail), unread]).toEqual([details, undefined]);
});

test.each([
  ['Asleep', smart({}, 'Device is in STANDBY BY TIMER mode, exit(2)')],
  ['NoAnswer', smart({}, 'Device is in SLEEP mode, exit(2)')],
  ['NoAnswer', smart({ device: { protocol: 'NVMe' }, model_name: 'M' })],
  ['NoAnswer', smart({ device: { protocol: 'SCSI' }, model_name: 'M', smart_support: { available: true } })],
  ['NoAnswer', smart({ smart_status: { passed: 'yes' } })],
  ['NoAnswer', smart(PASSED).slice(0, -1)],
  ['NoAnswer', ''],
  ['NoSMART', smart({ device: { protocol: 'SCSI' }, model_name: 'Volume' })],
  ['NoSMART', smart({}, '/dev/vda: Unable to detect device type')],
  ['NoSmartctl', 'not-installed'],
  ['NoSmartctl', '=======> UNRECOGNIZED OPTION: json=c'],
])('no verdict is never a pass: %s for %s', (unread, output) => {
  expect(parseSmart(output)).toMatchObject({ unread, findings: [] });
});

test('arrays come in order, with every flag of a member read, and without firmware containers', () => {
  const text = `Personalities : [raid1]
md10 : active (auto-read-only) raid1 nvme1n1p2[1](W)(F) nvme0n1p2[0]
      1046528 blocks super 1.2 [2/1] [U_]
      \tresync=PENDING

md127 : inactive sdc[1](S) sdd[0](S)
      5288 blocks super external:imsm

md2 : broken raid0 sda[0] sdb[1]
      2093056 blocks super 1.2 512k chunks

unused devices: <none>`;
  expect(parseMdstat(text)).toMatchObject([
    { name: 'md2', level: 'raid0', status: 'broken', wanted: undefined },
    {
      name: 'md10',
      members: [
        { device: 'nvme1n1p2', isFaulty: true },
        { device: 'nvme0n1p2', isFaulty: false },
      ],
      wanted: 2,
      working: 1,
      isRecovering: false,
    },
  ]);
});

test('a disk that a controller passes through counts once', () => {
  const [one, other] = ['S1', 'S2'].map((serial_number) => smart({ ...PASSED, serial_number }));
  const { disks } = parseDiskHealth({
    arrays: '',
    disks: 'sda disk 9  ATA\\x20 0x5 S1 Exos\\x20X16',
    'smart sda': one,
    'controller /dev/bus/0 megaraid,0': one,
    'controller /dev/bus/0 megaraid,1': other,
  });
  expect(disks).toMatchObject([{ device: 'sda', wwn: '0x5', model: 'Exos X16' }, { serialNumber: 'S2' }]);
});

test('whatever a node prints, every text in the reading is short and plain', () => {
  const pieces = constantFrom(
    'md0 : active ',
    'raid1',
    ' sda1[0]',
    '(F)',
    '[2/1]',
    '\n',
    ' ',
    '\u001b[2J',
    'x'.repeat(99),
  );
  const text = array(oneof(pieces, string({ unit: 'binary' }))).map((parts) => parts.join(''));
  const textsIn = (value) =>
    typeof value === 'object' ? Object.values(value).flatMap(textsIn) : typeof value === 'string' ? [value] : [];
  assert(
    property(text, text, jsonValue(), (arrays, name, junk) => {
      const reading = parseDiskHealth({
        arrays,
        disks: `sda disk 9   ${name}\nsdb\n${name}`,
        'smart sda': smart({ ...PASSED, serial_number: name, model_name: name }),
        'smart sdb': JSON.stringify(junk),
      });
      for (const each of textsIn(reading)) expect(each).toMatch(/^[\w .+-]{1,64}$/);
    }),
    { seed: 1 },
  );
});

test('a megabyte of disks and arrays gives a bounded reading, and a missing part none', () => {
  const reading = parseDiskHealth({ arrays: 'md0 : active a[0]\n'.repeat(30_000), disks: 'sda\n'.repeat(100_000) });
  expect([reading.disks.length, reading.arrays.length]).toEqual([128, 32]);
  expect(() => parseDiskHealth({ disks: '' })).toThrow('incomplete');
});
