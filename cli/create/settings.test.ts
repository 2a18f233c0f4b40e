import { expect, test } from '@jest/globals';
import { differences, topologyOf } from './manifests.ts';
import { parseDedicated, parseFile, settingsOf } from './settings.ts';

const CLEAN = 'name: demo\nlocation: hel1\nworkers: 3\nkubernetesVersion: v1.33.4\nsshKey: "2024"\n';

test.each([
  ['a byte order mark and CRLF', `\uFEFF${CLEAN.replaceAll('\n', '\r\n')}`],
  [
    'capitals, quotes and no v',
    'name: demo\nlocation: " HEL1"\nworkers: "3"\nkubernetesVersion: 1.33.4\nsshKey: 2024\n',
  ],
  ['keys with no value', `---\n${CLEAN}dedicated:\nvariables:\n`],
])('a file with %s gives the same cluster', (_title, content) => {
  expect(settingsOf(parseFile(content))).toEqual(settingsOf(parseFile(CLEAN)));
});

test('a WWN and a name stay as they are typed, and variables keep their types', () => {
  const hints = 'dedicated: [{server: 7, rootDeviceHints: {wwn: 0x5000c50000000001}}]';
  expect(settingsOf(parseFile(`name: a\nsshKey: 007\n${hints}\nvariables: {podRoutes: false}`))).toMatchObject({
    sshKey: '007',
    dedicated: [{ server: 7, rootDeviceHints: { wwn: '0x5000c50000000001' } }],
    variables: { podRoutes: false },
  });
});

test('a flag wins over the file, and gives what the same key would', () => {
  const flags = {
    name: undefined,
    workers: '1',
    dedicated: [parseDedicated('#1001: minSizeGB=400, rotational=false')],
  };
  const dedicated = [{ server: 1001, rootDeviceHints: { minSizeGB: 400, rotational: false } }];
  expect(settingsOf(parseFile(CLEAN), flags)).toMatchObject({ name: 'demo', workers: 1, dedicated });
});

test.each([
  ['1001', undefined],
  ['1001:eui.01', { wwn: 'eui.01' }],
  ['1001:eui.01,0x02', { raid: { wwn: ['eui.01', '0x02'] } }],
])('--dedicated %s', (text, rootDeviceHints) => {
  expect(parseDedicated(text)).toEqual({ server: '1001', rootDeviceHints });
});

test.each([
  [{ name: undefined }, 'name is missing'],
  [{ name: 'My.Cluster' }, 'name must be up to 36 lower-case'],
  [{ worker: 3 }, 'worker is unknown: use one of name,'],
  [{ location: 'Falkenstein' }, 'location must be one of fsn1'],
  [{ kubernetesVersion: 1.34 }, 'kubernetesVersion must be a version with three numbers'],
  [{ controlPlanes: '2' }, 'controlPlanes must be one of 1, 3'],
  [{ workers: 'three' }, 'workers must be integer'],
  [{ workers: 0 }, 'pods need a node'],
  [{ raid: true }, 'raid is for dedicated servers'],
  [{ variables: { region: 'hel1' } }, 'variables.region cannot be set: use location'],
  [{ dedicated: [{ server: 1 }, { server: 1 }] }, 'names server 1 twice'],
  [{ dedicated: [parseDedicated('1:size=400')] }, 'dedicated.0.rootDeviceHints.size is unknown'],
  [{ dedicated: [{ server: 1, rootDeviceHints: {} }] }, 'dedicated.0.rootDeviceHints must'],
])('%j is refused, naming the field', (changes, message) => {
  expect(() => settingsOf({ name: 'demo', ...changes })).toThrow(message);
});

test('a Cluster differs only in what was asked for, and not in what its class has filled in', () => {
  const topology = (changes) => topologyOf(settingsOf({ name: 'demo', sshKey: 'admin', ...changes }));
  const stored = topology({ workers: 5 });
  stored.variables.push({ name: 'podRoutes', value: false });
  expect(differences(topology({ workers: 5 }), stored)).toEqual([]);
  expect(differences(topology({ private: true }), stored)).toEqual(['workers', 'privateNodes']);
});
