import { expect, test } from '@jest/globals';
import { assertDisksNamed } from './hosts.ts';
import { parseDedicated, parseFile, settingsOf } from './input.ts';
import { differences, topologyOf } from './manifests.ts';

const CLEAN = 'name: demo\nlocation: hel1\nworkers: 3\nkubernetesVersion: v1.33.4\nsshKey: "2024"\n';

test.each([
  ['a byte order mark and CRLF', `\uFEFF${CLEAN.replaceAll('\n', '\r\n')}`],
  [
    'capitals, quotes and no v',
    'name: demo\nlocation: " HEL1"\nworkers: "3"\nkubernetesVersion: 1.33.4\nsshKey: 2024\n',
  ],
  ['no-break spaces, and CR alone', CLEAN.replaceAll(' ', '\u00a0').replaceAll('\n', '\r')],
  ['other words for false', `${CLEAN}private: False\nraid: no\n`],
  ['a variable with no value', `${CLEAN}variables:\n  sshSourceRanges:\n`],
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
  [{ dedicated: [{ server: 1 }], location: 'ash' }, 'dedicated servers need fsn1, nbg1 or hel1'],
  [{ workers: 90, dedicated: Array.from({ length: 34 }, (_, i) => ({ server: i + 1 })) }, '127 nodes'],
  [{ cniChart: ' ' }, 'cniChart is empty'],
  [{ kubernetesVersion: '1.43.3' }, 'kubernetesVersion is v1.43.3, but cilium 1.19.6 supports 1.32 to 1.35'],
  [{ kubernetesVersion: '1.32.3' }, 'hcloud-csi 2.22.1 supports 1.33 to 1.36'],
  [{ variables: { sshSourceRange: [] } }, 'variables.sshSourceRange is unknown: use one of'],
  [{ variables: { sshSourceRanges: ['me'] } }, 'variables.sshSourceRanges.0 must match'],
  [{ variables: { metadataServiceIP: '1.2.3' } }, 'variables.metadataServiceIP must match format "ipv4"'],
  [{ private: true, variables: { natGateway: { count: 1 } } }, 'variables.natGateway.count is unknown'],
  [{ variables: { natGateway: { replicas: 1 } } }, 'variables.natGateway is for private nodes'],
  [{ variables: { nameServers: ['192.0.2.1'] } }, 'variables.nameServers is for private nodes'],
  [{ variables: { podRoutes: true } }, 'set cniChart to none'],
  [{ variables: { cloudProvider: 'External' } }, 'variables.cloudProvider is External'],
  [{ variables: { controlPlaneRegions: ['nbg1', 'ash'] } }, 'variables.controlPlaneRegions names ash'],
  [{ variables: { fallbackLocations: ['sin'] } }, 'variables.fallbackLocations names sin'],
  [{ workerType: 'cx23', variables: { typeRequirements: { minCores: 8 } } }, 'takes the place of workerType'],
  [{ variables: { typeRequirements: { minCores: 8 }, fallbackTypes: ['cx23'] } }, 'place of variables.fallbackTypes'],
  [{ variables: { flatcar: { url: 'https://example.com/a', sha256: 'a' } } }, 'variables.flatcar needs a rescue key'],
  [{ csiChart: './csi', variables: { volumes: false } }, 'remove csiChart'],
])('%j is refused, naming the field', (changes, message) => {
  expect(() => settingsOf({ name: 'demo', ...changes })).toThrow(message);
});

test('with volumes off, no node plugin comes, nor its default StorageClass that nothing would serve', () => {
  expect(settingsOf(parseFile('name: a\nvariables: {volumes: No}')).csiChart).toBe('none');
});

test('a rule that is given twice for one server is refused', () => {
  expect(() => parseDedicated('1:wwn=a,wwn=b')).toThrow('wwn twice');
});

test.each([
  [{ model: ' ' }, false, 'has no disks named'],
  [{ raid: {} }, true, 'has no disks named'],
  [{ raid: { wwn: ['a'] } }, true, 'has one disk named'],
  [{ raid: { wwn: ['a', 'A'] } }, true, 'has a disk named twice'],
  [{ wwn: 'a', raid: { wwn: ['b', 'c'] } }, true, 'has both wwn and raid.wwn'],
])('the hints %j could end in no install, and are refused', (rootDeviceHints, raid, message) => {
  const settings = settingsOf({ name: 'demo', raid, dedicated: [{ server: 1, rootDeviceHints }] });
  expect(() => assertDisksNamed(settings.dedicated[0], settings)).toThrow(message);
});

test('a Cluster differs only in what was asked for, and not in what its class has filled in', () => {
  const topology = (changes) => topologyOf(settingsOf({ name: 'demo', sshKey: 'admin', ...changes }));
  const stored = topology({ workers: 5 });
  stored.variables.push({ name: 'podRoutes', value: false });
  expect(differences(topology({ workers: 5 }), stored)).toEqual([]);
  expect(differences(topology({ private: true }), stored)).toEqual(['workers', 'privateNodes']);
});
