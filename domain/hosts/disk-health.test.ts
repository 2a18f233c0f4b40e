import { expect, test } from '@jest/globals';
import { array, assert, boolean, constantFrom, property, record, subarray } from 'fast-check';
import { parseMdstat } from '../../hetzner/mdstat.ts';
import { disksCondition, noticesFor, raidCondition } from './disk-findings.ts';
import { afterNodeReading, afterRescueReading } from './disk-health.ts';

const disk = (letter, fields = {}) => ({
  device: `sd${letter}`,
  wwn: `0x${letter}`,
  serialNumber: letter.toUpperCase(),
  findings: [],
  ...fields,
});
const pending = (count) => ({ findings: [{ problem: 'PendingSectors', detail: `${count} pending sectors` }] });
const behind = (serialNumber, fields = {}) => ({ serialNumber, findings: [], ...fields });
const [A, B, C] = [disk('a'), disk('b'), disk('c')];

/** A host that has been installed on all of these disks. Each reading gives its conditions and its Events. */
function installedOn(...disks) {
  const facts = { installedDisks: disks.map(({ wwn }) => wwn), hardwareDetails: { storage: disks } };
  facts.diskHealth = { ...afterRescueReading(facts, { disks, arrays: [] }), rescueHostKey: 'key' };
  const reader =
    (after) =>
    (present, mdstat = '') => {
      const before = facts.diskHealth;
      facts.diskHealth = after(facts, { disks: present, arrays: parseMdstat(mdstat) });
      const events = noticesFor(before, facts.diskHealth).map(({ reason }) => reason);
      return { ...disksCondition(facts.diskHealth), raid: raidCondition(facts.diskHealth), events };
    };
  return { facts, node: reader(afterNodeReading), rescue: reader(afterRescueReading) };
}

test('a finding is one Event: its count may grow, and its disk sleep or fall silent', () => {
  const { node } = installedOn(A, B);
  expect(node([A, disk('b', { unread: 'Asleep' })])).toMatchObject({ isTrue: true, events: [] });
  expect(node([A, disk('b', pending(8))])).toMatchObject({ reason: 'DiskFailing', events: ['DiskFailing'] });
  expect(node([A, disk('b', pending(16))])).toMatchObject({ message: 'Disk B: 16 pending sectors', events: [] });
  expect(node([A, disk('b', { unread: 'Asleep' })])).toMatchObject({ reason: 'DiskFailing', events: [] });
  expect(node([A, disk('b', { unread: 'NoAnswer' })])).toMatchObject({ reason: 'DiskFailing' });
  expect(node([A, B])).toMatchObject({ isTrue: true, events: ['DiskFindingCleared'] });
  expect(node([A, disk('b', { unread: 'NoAnswer' })])).toMatchObject({ isUnknown: true, events: ['DisksUnreadable'] });
});

test('a disk stays missing until a rescue system sees another in its place', () => {
  const { node, rescue } = installedOn(A, B);
  expect(node([A])).toMatchObject({ message: 'Disk B: it has vanished', events: ['DiskMissing'] });
  expect(node([A, C])).toMatchObject({ reason: 'DiskMissing', events: [] });
  expect(rescue([A])).toMatchObject({ reason: 'DiskMissing', events: [] });
  expect(rescue([A, C])).toMatchObject({ isTrue: true, events: ['DiskFindingCleared'] });
  expect(node([C, A])).toMatchObject({ isTrue: true, events: [] });
});

test('a disk is known under another device name or WWN, and namespaces with one serial number are told apart', () => {
  const namespace = disk('b', { serialNumber: 'A' });
  expect(installedOn(A, B).node([disk('a', { device: 'sdb', wwn: 'nvme.1' }), B]).isTrue).toBe(true);
  expect(installedOn(A, namespace).node([namespace, A]).isTrue).toBe(true);
  expect(installedOn(A, namespace).node([namespace]).reason).toBe('DiskMissing');
  expect(installedOn(A, namespace).node([A]).reason).toBe('DiskMissing');
});

test("a pod's volume changes nothing, unless it has a finding", () => {
  const { node, facts } = installedOn(A);
  const { disks } = facts.diskHealth;
  expect(node([A, disk('c', { unread: 'NoSMART' })]).isTrue).toBe(true);
  expect(facts.diskHealth.disks).toEqual(disks);
  expect(node([A, disk('c', pending(1))]).reason).toBe('DiskFailing');
  expect(node([A]).isTrue).toBe(true);
});

test("the disks behind a controller speak for its volume, and are not missed for smartctl's absence", () => {
  const volume = disk('a', { unread: 'NoSMART' });
  expect(installedOn(volume).node([volume])).toMatchObject({ isUnknown: true, events: [] });
  const { node } = installedOn(volume, behind('X'), behind('Y'));
  expect(node([volume, behind('X'), behind('Y')]).isTrue).toBe(true);
  expect(node([disk('a', { unread: 'NoSmartctl' })]).reason).toBe('SmartctlMissing');
  expect(node([volume, behind('X'), behind(undefined, { unread: 'NoAnswer' })]).reason).toBe('DisksUnreadable');
  expect(node([volume, behind('X')]).message).toBe('Disk Y: it has vanished');
});

test('a disk that only the node has seen behind a controller is not missed by a rescue system', () => {
  const { node, rescue } = installedOn(A, B);
  node([A, B, behind('X', pending(1))]);
  expect(rescue([A, B])).toMatchObject({ isTrue: true, events: ['DiskFindingCleared'] });
  node([A, B, behind('X', pending(1))]);
  expect(rescue([A, C]).isTrue).toBe(true);
});

const md = (head, counts, activity = '') => `md0 : ${head}\n  9 blocks ${counts}\n  ${activity}\n`;

test.each([
  [md('active raid1 sda1[0] sdb1[1]', '[2/2]', 'check = 1.0%'), 'Healthy', undefined],
  [md('active raid1 sda1[0] sdb1[1]', '[2/2]', 'resync=DELAYED'), 'Healthy', undefined],
  [md('active raid1 sda1[0] sdb1[1] sdb2[2](R)', '[2/3]'), 'Healthy', undefined],
  [md('active raid0 sda1[0] sdb1[1]', ''), 'Healthy', undefined],
  [md('active raid1 sda1[0]', '[2/1]'), 'RAIDDegraded', 'is degraded: raid1, 1 of 2 members in sync, lost B'],
  [md('active raid1 sda1[0]', '[2/1]', 'resync=DELAYED'), 'RAIDDegraded', 'lost B'],
  [md('active raid1 sda1[0](F) sdb1[1] sdc1[2]', '[2/2]'), 'RAIDDegraded', '2 of 2 members in sync, lost A'],
  [md('active raid1 sdc[0]', '[2/1]'), 'RAIDDegraded', /1 of 2 members in sync$/],
  [md('active raid1 sda1[0] sdb1[2]', '[2/1]', 'recovery = 1.0%'), 'RAIDRebuilding', /in sync, 0 % copied$/],
  [md('active raid1 sda1[0] sdb1[2]', '[2/1]', 'resync=DELAYED'), 'RAIDRebuilding', /in sync$/],
  [md('active raid6 sda1[0] sdb1[1] sdc1[4]', '[4/2]', 'recovery = 1.0%'), 'RAIDDegraded', '2 of 4'],
  [md('active raid5 sda1[0] sdb1[1](F) sdc1[2](F)', '[3/1]'), 'RAIDFailed', 'lost B, C'],
  [md('broken raid0 sda1[0] sdb1[1]', ''), 'RAIDFailed', 'raid0, broken'],
  [md('inactive sdc[0](S)', ''), 'RAIDFailed', 'has failed: inactive'],
])('%j is %s', (mdstat, reason, message) => {
  const { raid, events } = installedOn(A, B).node([A, B, C], mdstat);
  expect(raid.reason).toBe(reason);
  expect(raid.message ?? '').toMatch(message ?? /^$/);
  expect(events).toEqual(message ? [reason] : []);
});

test('a rebuild shows its progress in steps of 10 %, and a step is no Event', () => {
  const { node } = installedOn(A, B);
  const at = (percent) => md('active raid1 sda1[0] sdb1[2]', '[2/1]', `[=>..]  recovery = ${percent}% (1/9)`);
  expect(node([A, B], at(' 9.9'))).toMatchObject({ events: ['RAIDRebuilding'] });
  expect(node([A, B], at('40.0'))).toMatchObject({
    raid: { message: 'Array md0 is rebuilding: raid1, 1 of 2 members in sync, 40 % copied' },
    events: [],
  });
  expect(parseMdstat(at('49.9'))).toEqual(parseMdstat(at('40.0')));
});

test('a member is traced to its NVMe drive, whether it is a partition or the whole', () => {
  const drives = [disk('a', { device: 'nvme0n1' }), disk('b', { device: 'nvme1n1' })];
  for (const members of ['nvme0n1p2[0] nvme1n1p2[1](F)', 'nvme0n1[0] nvme1n1[1](F)'])
    expect(installedOn(...drives).node(drives, md(`active raid1 ${members}`, '[2/1]')).raid.message).toMatch(/lost B$/);
});

test('a new RAID 5 is healthy while it is built, and the same picture later is a rebuild', () => {
  const { node } = installedOn(A, B, C);
  const members = 'active raid5 sda1[0] sdb1[1] sdc1[3]';
  const recovering = md(members, '[3/2]', 'recovery = 1.0%');
  for (let reading = 0; reading < 2; reading++)
    expect(node([A, B, C], recovering)).toMatchObject({ raid: { isTrue: true }, events: [] });
  expect(node([A, B, C], md(members, '[3/3]')).events).toEqual([]);
  expect(node([A, B, C], recovering).events).toEqual(['RAIDRebuilding']);
});

test('after a repair, only the node can show that its arrays are whole, and no RAID 5 is new', () => {
  const { node, rescue, facts } = installedOn(A, B, C);
  const [members, recovery] = ['active raid5 sda1[0] sdb1[1] sdc1[3]', 'recovery = 1.0%'];
  facts.diskHealth.isRepaired = true;
  expect(node([A, B, C], md(members, '[3/2]', recovery)).raid.reason).toBe('RAIDRebuilding');
  expect(node([A, B, C], md(members, '[3/3]')).raid.isTrue).toBe(true);
  facts.diskHealth.isRepaired = true;
  expect(rescue([A, B, disk('d')]).raid.isUnknown).toBe(true);
});

test('an array that rescue has not started keeps its reading, and a node with no array has no condition', () => {
  const { node, rescue } = installedOn(A, B);
  node([A, B], md('active raid1 sda1[0]', '[2/1]'));
  expect(rescue([A, B], md('inactive sda1[0](S)', ''))).toMatchObject({ raid: { reason: 'RAIDDegraded' }, events: [] });
  expect(rescue([A, B], md('active raid1 sda1[0] sdb1[1]', '[2/2]')).raid.isTrue).toBe(true);
  expect(node([A, B]).raid).toBeUndefined();
});

test("applying a node's reading again changes nothing, whatever came before", () => {
  const states = constantFrom({}, pending(1), { unread: 'Asleep' }, { unread: 'NoAnswer' }, { unread: 'NoSmartctl' });
  const all = [A, B, C, disk('d', { serialNumber: 'A' }), behind('X'), behind('Y'), behind(undefined)];
  const step = record({
    isRescue: boolean(),
    disks: subarray(all),
    states: array(states, { minLength: 7, maxLength: 7 }),
  });
  assert(
    property(array(step, { minLength: 1 }), (steps) => {
      const host = installedOn(A, B);
      for (const { isRescue, disks, states: own } of steps) {
        const present = disks.map((each, index) => ({ ...each, ...own[index] }));
        host[isRescue ? 'rescue' : 'node'](present);
        if (isRescue) continue;
        const once = host.facts.diskHealth;
        expect(host.node(present).events).toEqual([]);
        expect(host.facts.diskHealth).toEqual(once);
      }
    }),
    { seed: 1, numRuns: 100 },
  );
});
