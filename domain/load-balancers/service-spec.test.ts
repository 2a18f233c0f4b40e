import { expect, test } from '@jest/globals';
import { serviceChanges } from './changes.ts';
import { ANNOTATION_PREFIX, APPLIED_ANNOTATION, SOURCE_RANGES_ANNOTATION } from './kubernetes-service.ts';
import { appliedText, requestOf } from './service-request.ts';
import { listenersFor } from './service-spec.ts';
import { isRestricted } from './source-ranges.ts';

const CLUSTER = { spec: { controlPlaneRegions: ['fsn1'] } };
const LOCAL = { healthCheckNodePort: 32_000 };
const portsOf = (...ports) => ({ ports: ports.map((port) => ({ port, nodePort: 30_000 + port })) });

function requestFor(annotations, spec, applied) {
  const prefixed = Object.entries(annotations).map(([key, value]) => [ANNOTATION_PREFIX + key, value]);
  const metadata = { annotations: { ...Object.fromEntries(prefixed), [APPLIED_ANNOTATION]: applied } };
  return requestOf(CLUSTER, { metadata, spec: { ...portsOf(80), ...spec } });
}

/** The listeners after each of these versions of a Service has been applied in turn. */
function after(...versions) {
  let [listeners, applied] = [[], '{}'];
  for (const [annotations, spec] of versions) {
    const request = requestFor(annotations, spec, applied);
    [listeners, applied] = [listenersFor(request, [1], listeners).listeners, appliedText(request, 7, true)];
  }
  return listeners;
}

test.each([
  [[[{ 'uses-proxyprotocol': 'true' }], [{}]], { proxyprotocol: false }],
  [[[{ 'health-check-interval': '5s' }], [{}]], { health_check: { interval: 15, timeout: 5 } }],
  [[[{ 'health-check-timeout': '20s' }]], { health_check: { interval: 20, timeout: 20 } }],
  [
    [[{ 'health-check-protocol': 'https' }], [{ 'health-check-protocol': 'http' }]],
    { health_check: { http: { tls: false } } },
  ],
  [[[{ protocol: 'http', 'health-check-retries': '2' }]], { health_check: { protocol: 'http' } }],
  [[[{}], [{}, LOCAL], [{}, LOCAL]], { health_check: { port: 32_000, http: { path: '/healthz' } } }],
  [
    [
      [{}, LOCAL],
      [{ 'health-check-protocol': 'http' }, LOCAL],
    ],
    { health_check: { port: 30_080, http: { path: '/' } } },
  ],
  [[[{ protocol: 'https', 'http-redirect-http': 'true' }]], { listen_port: 80, http: { redirect_http: false } }],
  [[[{ protocol: 'https' }], [{ protocol: 'http' }]], { http: { certificates: [] } }],
])('the versions %j of a Service give %j', (versions, expected) => {
  expect(after(...versions)).toMatchObject([expected]);
});

test('a redirect lets go of port 80 before a listener takes it', () => {
  const versions = ['true', 'false'].map((on) => [{ protocol: 'https', 'http-redirect-http': on }, portsOf(80, 443)]);
  expect(after(...versions).map(({ listen_port }) => listen_port)).toEqual([443, 80]);
});

test.each([
  ['https', false],
  ['http', true],
])('a check that inherits https stays as Hetzner has it: %s, with tls %s', (protocol, tls) => {
  const annotations = { protocol: 'https', 'health-check-retries': '2' };
  const [present] = after([annotations]);
  present.health_check = { ...present.health_check, protocol, http: { ...present.health_check.http, tls } };
  const [wanted] = listenersFor(requestFor(annotations), [1], [present]).listeners;
  expect(serviceChanges({ services: [present] }, wanted)).toEqual([]);
});

test('a value that cannot be read stalls the Service only if it has an effect', () => {
  expect(requestFor({ 'http-status-codes': 'any' }).problem).toBeUndefined();
  expect(requestFor({ 'http-status-codes': 'any', 'health-check-protocol': 'http' }).problem.message).toContain(
    `${ANNOTATION_PREFIX}http-status-codes must be`,
  );
});

test.each([
  ['', false],
  ['0.0.0.0/0', false],
  ['10.0.0.0/8, 0.0.0.0/0, ::/0', false],
  ['128.0.0.0/1,0.0.0.0/2,64.0.0.0/2', false],
  ['0.0.0.0/1,0.0.0.0/1', true],
  ['::/0', true],
  ['0.0.0.0/0,2001:db8::/32', true],
  ['everyone', true],
])('the source ranges %j restrict clients: %s', (ranges, expected) => {
  const metadata = { annotations: { [SOURCE_RANGES_ANNOTATION]: ranges } };
  expect(isRestricted({ metadata, spec: { loadBalancerSourceRanges: [] } })).toBe(expected);
  expect(isRestricted({ metadata: {}, spec: { loadBalancerSourceRanges: ranges.split(',') } })).toBe(expected);
});
