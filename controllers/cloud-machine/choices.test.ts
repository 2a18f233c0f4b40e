import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { chooseSshKeys } from '../../domain/catalogue/choices.ts';
import { chooseImage } from '../../domain/catalogue/images.ts';
import { shortened } from '../../domain/ownership/labels.ts';
import { Clock } from '../../time/clock.ts';
import { chooseCandidates, chooseLocation, chooseName, choosePublicNet } from './choices.ts';

const owner = (failureDomain?: string, labels = {}) => ({ metadata: { labels }, spec: { failureDomain } }) as never;
const withSpec = (spec: object) => ({ spec }) as never;
const type = (name: string, locations: Record<string, boolean>) => ({
  id: 1,
  name,
  cores: 2,
  memory: 4,
  disk: 40,
  architecture: 'x86',
  cpu_type: 'shared',
  prices: [],
  locations: Object.entries(locations).map(([name, available]) => ({ name, available })),
});
const image = (id: number, fields: object) => ({
  id,
  name: null,
  description: '',
  labels: {},
  status: 'available',
  architecture: 'x86',
  ...fields,
});

test('with no failure domain, the CRC-32 of the name picks among the sorted regions', () => {
  const cluster = withSpec({ controlPlaneRegions: ['nbg1', 'fsn1', 'hel1'] });
  // 0xcbf43926, the check value of CRC-32, leaves 2.
  expect(chooseLocation('123456789', owner(), cluster)).toBe('nbg1');
  expect(chooseLocation('123456789', owner('HEL1'), cluster)).toBe('hel1');
  expect(() => chooseLocation('a', owner('fsn1-dc14'), cluster)).toThrow('"fsn1-dc14" is not a location');
  expect(() => chooseLocation('a', owner(), withSpec({ controlPlaneRegions: [] }))).toThrow('No location');
});

test('types that are listed as sold out come last, and those not offered are passed over', () => {
  const types = [type('out', { fsn1: false }), type('far', { ash: true }), type('stocked', { fsn1: true })];
  const chosen = (spec: object) =>
    chooseCandidates(types, withSpec(spec), ['fsn1'], new Clock()).map(({ type }) => type.name);
  expect(chosen({ type: 'out', fallbackTypes: ['far', 'stocked'] })).toEqual(['stocked', 'out']);
  expect(chosen({ type: 'out', fallbackTypes: ['far'] })).toEqual(['out']);
  expect(() => chosen({ type: 'far' })).toThrow('does not offer far in fsn1');
  expect(chosen({ type: 'stocked', fallbackTypes: ['typo'] })).toEqual(['stocked']);
});

test('requirements give the cheapest type first, in each location, and a deprecated one last', () => {
  const priced = (name: string, net: string, fields = {}) => ({
    ...type(name, { nbg1: true, fsn1: true }),
    prices: [{ location: 'fsn1', price_monthly: { net } }],
    ...fields,
  });
  const deprecation = { unavailable_after: '2099-01-01T00:00:00Z' };
  const types = [
    priced('old', '1', { locations: [{ name: 'fsn1', available: true, deprecation }] }),
    priced('large', '10', { cores: 8, memory: 16, disk: 80, cpu_type: 'dedicated' }),
    priced('small', '9'),
    priced('arm', '2', { architecture: 'arm' }),
  ];
  const chosen = (fields: object, locations = ['fsn1']) =>
    chooseCandidates(types, withSpec({ typeRequirements: { architecture: 'x86', ...fields } }), locations, new Clock())
      .map(({ type, offer }) => `${type.name} ${offer.name}`)
      .join(', ');
  expect(chosen({}, ['fsn1', 'nbg1'])).toBe('small fsn1, small nbg1, large fsn1, large nbg1, old fsn1');
  for (const fields of [{ minCores: 8 }, { minMemoryGB: 5 }, { minDiskGB: 41 }, { cpuType: 'dedicated' }])
    expect(chosen(fields)).toBe('large fsn1');
  expect(chosen({ architecture: 'arm' })).toBe('arm fsn1');
  expect(() => chosen({ minCores: 9 })).toThrow('spec.typeRequirements');
});

test('a name wins over a description, and an image that cannot be used yet or here says so', () => {
  const images = [
    image(1, { description: 'node' }),
    image(2, { name: 'node' }),
    image(3, { name: 'tiny', architecture: 'arm' }),
    image(4, { description: 'fresh', status: 'creating' }),
  ];
  const choose = (name: string) => chooseImage(images, name, type('cx23', {}));
  expect(choose('node').id).toBe(2);
  expect(() => choose('tiny')).toThrow('does not exist for x86');
  expect(() => choose('fresh')).toThrow('is creating');
});

test("a key's fingerprint, if given, must fit", () => {
  const stored = [{ id: 1, name: 'admin', labels: {}, fingerprint: 'ab:cd', public_key: '' }];
  expect(chooseSshKeys(stored, [{ name: 'admin', fingerprint: 'MD5:AB:CD' }, { name: 'admin' }])).toEqual(stored);
  expect(() => chooseSshKeys(stored, [{ name: 'admin', fingerprint: 'ab:ce' }])).toThrow('not ab:ce');
});

test('IPv4 may be off with no network only if something else reaches the server', () => {
  const noIPv4 = withSpec({ publicNetwork: { enableIPv4: false } });
  const controlPlane = owner(undefined, { 'cluster.x-k8s.io/control-plane': '' });
  const balanced = withSpec({ controlPlaneLoadBalancer: { enabled: true } });
  expect(choosePublicNet(noIPv4, owner(), balanced)).toEqual({ enable_ipv4: false, enable_ipv6: true });
  expect(() => choosePublicNet(noIPv4, controlPlane, balanced)).toThrow('balancer');
  const noAddress = withSpec({ publicNetwork: { enableIPv4: false, enableIPv6: false } });
  expect(() => choosePublicNet(noAddress, owner(), withSpec({}))).toThrow('no address');
});

test('a name too long for a host is refused, and long names give distinct, valid labels', () => {
  expect(() => chooseName({ metadata: { name: 'a'.repeat(64) } } as never)).toThrow('at most 63');
  const names = fc.stringMatching(/^[a-z][a-z0-9.-]{50,200}[a-z]$/);
  fc.assert(
    fc.property(names, (name) => {
      expect(shortened(name)).toMatch(/^[a-z][a-z0-9.-]{0,61}[a-z0-9]$/);
      expect(shortened(`${name}a`)).not.toBe(shortened(`${name}b`));
    }),
    { seed: 1 },
  );
});
