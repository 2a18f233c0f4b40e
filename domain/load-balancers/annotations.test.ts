import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { selects } from '../hosts/selector.ts';
import { ANNOTATION_NAMES, annotationsOf, defaultsOf } from './annotations.ts';
import { ANNOTATION_PREFIX } from './kubernetes-service.ts';

const parse = (name, text) => annotationsOf({ metadata: { annotations: { [ANNOTATION_PREFIX + name]: text } } });
const read = (name, text) => parse(name, text).values[name];

test.each([
  ['location', ' FSN1\r\n', 'fsn1'],
  ['uses-proxyprotocol', 'TRUE', true],
  ['ipv6-disabled', '0', false],
  ['health-check-interval', '10', 10],
  ['health-check-interval', '1m', 60],
  ['http-certificates', 'a, 42,a', ['a', '42']],
  ['http-managed-certificate-domains', '*.Example.com', ['*.example.com']],
  ['health-check-interval', '5500ms', 5],
  ['health-check-retries', '+3', 3],
  ['network-zone', 'backend', 'backend'],
  ['name', 'Läden', 'Läden'],
  ['hostname', '', undefined],
  ['http-certificates', ' ', undefined],
  ['uses-proxyprotocol', '', undefined],
  ['certificate-type', 'none', 'uploaded'],
  ['http-status-codes', '2*,30?,', ['2*', '30?']],
  ['health-check-http-domain', 'Shop.example.com:8443', 'Shop.example.com:8443'],
  ['health-check-http-path', 'healthz', 'healthz'],
  ['ipv4-rdns', 'lb_1.example.com.', 'lb_1.example.com.'],
])('%s: %j is read as %j', (name, text, value) => {
  expect([read(name, text), parse(name, text).invalid.size]).toEqual([value, 0]);
});

test.each([
  ['disable-public-network', 'yes', 'true or false'],
  ['disable-public-network', '', 'true or false'],
  ['health-check-interval', '1.5s', 'from 3s to 60s'],
  ['hostname', '203.0.113.1', 'a DNS name'],
  ['health-check-http-domain', `${'a.'.repeat(64)}com`, 'a host of at most 128'],
  ['name', 'a\nb', 'a name'],
  ['private-ipv4', '10.1', 'an IPv4 address'],
  ['node-selector', 'a in b', 'a label selector'],
  ['node-selector', 'a>b', 'a label selector'],
  ['node-selector', 'a'.repeat(2049), 'at most 2048'],
])('%s: %# is refused', (name, text, expected) => {
  expect(parse(name, text).invalid.get(name)).toContain(expected);
});

test('any text is read, or refused by the name of its annotation', () => {
  const property = fc.property(
    fc.constantFrom(...ANNOTATION_NAMES),
    fc.string({ unit: 'binary-ascii' }),
    (name, text) => !text.trim() || (read(name, text) !== undefined) !== parse(name, text).invalid.has(name),
  );
  fc.assert(property, { seed: 3391, numRuns: 2000 });
});

test.each([
  ['', true],
  ['role=web', true],
  ['role == web, !gpu', true],
  ['role!=web', false],
  ['role in (db, web),example.com/size>3', true],
  ['role notin (db,web)', false],
  ['gpu', false],
])('the node selector %j gives %s', (text, isSelected) => {
  expect(selects(read('node-selector', text), { role: 'web', 'example.com/size': '4' })).toBe(isSelected);
});

test("a cluster's defaults may have the prefix, and must suit every Service", () => {
  const of = (loadBalancerDefaults) =>
    defaultsOf({ spec: { controlPlaneRegions: ['hel1'], cloudProvider: { loadBalancerDefaults } } });
  expect(of({ [`${ANNOTATION_PREFIX}type`]: 'lb21' })).toEqual({ location: 'hel1', type: 'lb21' });
  expect(of({ 'network-zone': 'us-east' })).toEqual({ 'network-zone': 'us-east' });
  expect(() => of({ name: 'a' })).toThrow('["name"] suits one Service alone');
  expect(() => of({ constructor: 'a' })).toThrow('["constructor"] is no annotation');
});

test('the manual names every annotation', () => {
  const manual = readFileSync('docs/reference/cloud-provider.md', 'utf8');
  expect(ANNOTATION_NAMES.filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
});
