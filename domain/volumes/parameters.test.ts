import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { Stalled } from '../../operator/outcomes.ts';
import { parametersOf } from './parameters.ts';
import { allowedLocationsOf, sizeFor, spreadOver } from './request.ts';

const P = 'csi.storage.k8s.io/';
const claim = (name = 'data', storage = '1Gi') => ({
  metadata: { name, namespace: 'shop', uid: 'u1', annotations: { key: 'mine' } },
  spec: { resources: { requests: { storage } } },
});
const read = (parameters) => parametersOf({ metadata: { name: 'fast' }, parameters }, claim());
const luks = (name, namespace = 'keys') => ({
  [`${P}node-publish-secret-name`]: name,
  [`${P}node-publish-secret-namespace`]: namespace,
});

test.each([
  [luks('${pv.name}-${pvc.name}', '${pvc.namespace}'), { name: 'pvc-u1-data', namespace: 'shop' }],
  [luks(" ${pvc.annotations['key']}\n"), { name: 'mine', namespace: 'keys' }],
  [
    { csiNodePublishSecretName: 'old', csiNodePublishSecretNamespace: 'keys' },
    { name: 'old', namespace: 'keys' },
  ],
  [
    { [`${P}secret-name`]: 'any', [`${P}secret-namespace`]: 'keys' },
    { name: 'any', namespace: 'keys' },
  ],
  [{}, undefined],
])('the LUKS Secret of %j is passed on', (parameters, expected) => {
  expect(read(parameters).secrets.nodePublish).toEqual(expected);
});

test.each([
  [{ [`${P}node-publish-secret-name`]: 'key' }, 'lacks csi.storage.k8s.io/node-publish-secret-namespace'],
  [{ 'node-publish-secret-name': 'key' }, 'unknown parameter node-publish-secret-name'],
  [{ encrypted: 'true' }, 'unknown parameter encrypted'],
  [{ [`${P}node-stage-secret-name`]: 'key', [`${P}node-stage-secret-namespace`]: 'keys' }, 'never reads'],
  [{ [`${P}provisioner-secret-name`]: 'key', [`${P}provisioner-secret-namespace`]: 'keys' }, 'never reads'],
  [luks('key', '${pvc.name}'), 'no value for this claim'],
  [luks("${pvc.annotations['other']}"), 'no value for this claim'],
  [luks('Not A Name'), 'with a valid name'],
  [{ fsType: 'xfs', [`${P}fstype`]: 'ext4' }, 'has both'],
  [{ labels: 'a=b c' }, 'invalid label "a=b c"'],
  [{ labels: 'capi.syself.com/cluster=other' }, 'reserved label'],
  [{ Labels: 'caph-cluster-other=owned' }, 'reserved label'],
  [{ labels: 'pv-name=pvc-other' }, 'reserved label'],
])('%j is refused', (parameters, words) => {
  expect(() => read(parameters)).toThrow(words);
});

test("no text for labels gives one of the cluster's, or another claim's name", () => {
  const part = fc.constantFrom(
    'capi.syself.com/',
    'role',
    'pv-name',
    'caph-cluster-',
    '=',
    ',',
    ' ',
    '\n',
    'a',
    '__proto__',
  );
  const property = fc.property(fc.array(part, { maxLength: 10 }), (parts) => {
    try {
      const { labels } = read({ labels: parts.join('') });
      return (
        labels['pv-name'] === 'pvc-u1' &&
        !Object.keys(labels).some((key) => /^(capi\.syself\.com\/|caph-cluster-)/.test(key))
      );
    } catch (error) {
      return error instanceof Stalled;
    }
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('a long claim name keeps its end as a label', () => {
  const { labels } = parametersOf({ metadata: {} }, claim(`${'a'.repeat(70)}-${'b'.repeat(62)}`));
  expect(labels['pvc-name']).toBe('b'.repeat(62));
});

test.each([
  ['1', 10],
  ['10Gi', 10],
  ['11G', 11],
  ['10737418241', 11],
  ['11811160064001m', 12],
  ['1e12', 932],
  ['10Ti', 10_240],
])('a claim of %s gets %i GB', (storage, size) => {
  expect(sizeFor(claim('data', storage))).toBe(size);
});

test("a StatefulSet's replicas are spread, and the claims of one pod stay together", () => {
  const at = (name) => spreadOver(['nbg1', 'fsn1', 'hel1'], claim(name));
  expect(new Set(['data-db-0', 'data-db-1', 'data-db-2'].map(at)).size).toBe(3);
  expect(at('write-ahead-log-db-1')).toBe(at('data-db-1'));
});

test('allowedTopologies gives locations, or is refused', () => {
  const allowed = (...terms) =>
    allowedLocationsOf({
      metadata: { name: 'fast' },
      allowedTopologies: terms.map((term) => ({
        matchLabelExpressions: Object.entries(term).map(([key, values]) => ({ key, values })),
      })),
    });
  const [location, cloud] = ['csi.hetzner.cloud/location', { 'instance.hetzner.cloud/provided-by': ['cloud'] }];
  expect([allowed(), allowed(cloud)]).toEqual([undefined, undefined]);
  expect(allowed({ [location]: ['fsn1'], ...cloud }, { 'topology.kubernetes.io/region': ['hel1'] })).toEqual([
    'fsn1',
    'hel1',
  ]);
  expect(() => allowed({ rack: ['7'] })).toThrow('rack in allowedTopologies');
});
