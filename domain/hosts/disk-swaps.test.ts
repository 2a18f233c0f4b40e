import { expect, test } from '@jest/globals';
import { noteSwaps, replacementsOf } from './disk-swaps.ts';
import { chooseDisks } from './root-disks.ts';

const ssd = (wwn, sizeGB = 480, model = 'Micron') => ({ wwn, sizeGB, model, rota: false });
const hdd = (wwn) => ({ wwn, sizeGB: 16_000, model: 'Toshiba', rota: true });
const [a, b] = [ssd('a'), ssd('b')];
const MIRROR = { swraid: 1, swraidLevel: 1 } as const;
const stateWith = (storage, more = {}) => ({
  hetznerClusterRef: 'demo',
  errorCount: 0,
  installedDisks: ['a', 'b'],
  hardwareDetails: { storage },
  ...more,
});

test.each([
  ['one like it', [a, b], [a, ssd('N')], ['n']],
  ['a larger one', [a, b], [a, ssd('n', 1920)], ['n']],
  ['none, beside a disk that was always there', [a, b, ssd('d')], [a, ssd('d')], undefined],
  ['none, beside a new disk of another kind', [a, b], [a, hdd('n')], undefined],
  ['none, while a data disk like it was swapped', [a, b, ssd('d')], [a, ssd('n')], undefined],
  ['one, with a data disk of another kind', [a, b, hdd('d')], [a, ssd('n', 512), hdd('m')], ['n']],
  ['one, with a further large disk', [a, b], [a, ssd('n'), ssd('m', 3840)], ['n']],
  ['one that has no WWN', [a, b], [a, ssd(undefined)], undefined],
  ['one, with no earlier reading', [], [a, ssd('n')], undefined],
])('a member is replaced by %s', (_what, before, after, newDisks) => {
  expect(noteSwaps(stateWith(before), after)).toMatchObject({ newDisks, formerDisks: [{ wwn: 'b' }] });
});

test('a disk that comes a repair later is still the replacement, and a reading that is repeated changes nothing', () => {
  const lost = { installedDisks: ['a'], replacedDisks: ['b'], ...noteSwaps(stateWith([a, b]), [a]) };
  const noted = noteSwaps(stateWith([a], lost), [a, ssd('n')]);
  expect(noted).toEqual({ formerDisks: [b], newDisks: ['n'] });
  expect(noteSwaps(stateWith([a, ssd('n')], { ...lost, ...noted }), [a, ssd('n')])).toEqual(noted);
});

test.each([
  ['the old hints', ['a', 'b'], [], ['m', 'n']],
  ['hints that choose', ['a', 'n'], [], ['n']],
  ['hints that choose a disk that was always there', ['a', 'd'], [], ['d']],
  ['hints for another install', ['d', 'n'], [], ['m', 'n']],
  ['a protected disk', ['a', 'm'], ['m'], ['n']],
])('the replacements, with %s', (_what, hinted, protectedWwns, expected) => {
  const lost = { installedDisks: ['a'], replacedDisks: ['b'], newDisks: ['m', 'n'] };
  const state = stateWith([a, ssd('d'), ssd('m'), ssd('n')], lost);
  expect(replacementsOf(state, hinted, protectedWwns)).toEqual(expected);
});

test.each([
  [{ raid: { wwn: ['A', 'b'] } }],
  [{ raid: { wwn: ['a', 'm'] } }],
  [{ raid: { wwn: ['a', 'b', 'n'] } }],
  [{ raid: { wwn: ['a', 'b'] }, model: 'micron' }],
  [{ model: 'micron' }],
])('the hints %j select the disk that has replaced a replacement', (hints) => {
  const formerDisks = [
    { ...b, replacedBy: 'm' },
    { ...ssd('m', 512, 'Intel'), replacedBy: 'n' },
  ];
  expect(chooseDisks(hints, [a, ssd('n', 512, 'Samsung'), hdd('d')], MIRROR, [], formerDisks)).toEqual(['a', 'n']);
});

test('a former disk that is back is itself again, and a protected replacement is refused', () => {
  const [hints, formerDisks] = [{ raid: { wwn: ['a', 'b'] } }, [{ ...b, replacedBy: 'n' }]];
  expect(chooseDisks(hints, [a, b, ssd('n')], MIRROR, [], formerDisks)).toEqual(['a', 'b']);
  expect(() => chooseDisks(hints, [a, ssd('n')], MIRROR, ['n'], formerDisks)).toThrow('spec.protectedDisks');
});
