import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { parse, parseAllDocuments } from 'yaml';
import { crdOf } from '../../../api/crd.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { KINDS } from '../../../api/kinds.ts';
import type { Kube } from '../../harness/kubernetes/kube.ts';
import { cluster, infrastructure } from '../../harness/manifests.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import { until } from '../../harness/until.ts';

// Our CRDs against CAPH 1.1.8's own files, which are not part of this repository.

const CAPH = '../shared/data/caph-1.1.8';
const isPresent = existsSync(CAPH);
if (!isPresent) process.stderr.write(`Skipped the comparison with CAPH: ${CAPH} is missing\n`);

const filesIn = (folder: string) =>
  (isPresent ? readdirSync(`${CAPH}/${folder}`) : [])
    .filter((name) => name.endsWith('.yaml'))
    .map((name) => `${CAPH}/${folder}/${name}`);
const withoutAllOf = (_key, value) => (value?.allOf ? Object.assign({}, value, ...value.allOf) : value);
const caphCrds = filesIn('crds').map((path) => parse(readFileSync(path, 'utf8'), withoutAllOf));
const schemaOf = (crd) => crd.spec.versions[0].schema.openAPIV3Schema;
const kindOf = (crd) => KINDS.find(({ kind }) => kind === crd.spec.names.kind);

/** Where `ours` would drop, change or refuse what `theirs` stores. Limits on length are left out. */
function differences(theirs, ours, path: string, isRequired = false): string[] {
  if (!ours) return [`${path} is missing`];
  if (ours['x-kubernetes-preserve-unknown-fields']) return [];
  const found = [
    theirs.type !== ours.type && 'has another type',
    // A default changes nothing where CAPH demands a value.
    !isRequired && !isDeepStrictEqual(theirs.default, ours.default) && 'has another default',
    ours.enum && !theirs.enum?.every((value) => ours.enum.includes(value)) && 'allows fewer values',
    ours.minimum > (theirs.minimum ?? -Infinity) && 'has a higher minimum',
    ours.maximum < (theirs.maximum ?? Infinity) && 'has a lower maximum',
    ours.pattern && ours.pattern !== theirs.pattern && 'has another pattern',
    ...(ours.required ?? []).map((name) => !theirs.required?.includes(name) && `requires ${name}`),
  ];
  return [
    ...found.filter(Boolean).map((problem) => `${path} ${problem}`),
    ...Object.entries(theirs.properties ?? {}).flatMap(([name, field]) =>
      differences(field, ours.properties?.[name], `${path}.${name}`, theirs.required?.includes(name)),
    ),
    ...['items', 'additionalProperties'].flatMap((key) =>
      theirs[key] ? differences(theirs[key], ours[key], `${path}[]`) : [],
    ),
  ];
}

/** A value with every field set, to whatever the schema allows. It breaks most rules that CAPH's webhooks had. */
function filled(schema, name = '') {
  if (schema.enum) return schema.enum.at(-1);
  if (schema['x-kubernetes-int-or-string']) return '2';
  if (schema.type === 'array') return [filled(schema.items, name)];
  if (schema.type === 'boolean') return true;
  if (schema.type === 'integer') return schema.minimum ?? 7;
  if (schema.type === 'object') {
    const fields = schema.additionalProperties ? { key: schema.additionalProperties } : (schema.properties ?? {});
    return Object.fromEntries(Object.entries(fields).map(([key, field]) => [key, filled(field, key)]));
  }
  const samples = {
    'date-time': '2026-01-02T03:04:05Z',
    byte: 'dGV4dA==',
    mac: '02:00:00:00:00:01',
    timeout: '3m0s',
    cooldown: '1h0m0s',
  };
  return samples[schema.format] ?? samples[name] ?? 'Text';
}

/** A change to each kind's spec of the sort that the operator or a user makes to a live object. */
const SPEC_CHANGES = {
  HetznerCluster: { controlPlaneEndpoint: { host: '203.0.113.1' } },
  HCloudMachine: { providerID: 'hcloud://1' },
  HetznerBareMetalMachine: { skipCheckDisk: false },
  HetznerBareMetalHost: { status: { provisioningState: 'provisioned' } },
  HCloudRemediationTemplate: { template: { spec: { strategy: { retryLimit: 1 } } } },
  HetznerBareMetalRemediationTemplate: { template: { spec: { strategy: { retryLimit: 1 } } } },
};

(isPresent ? describe : describe.skip)('CAPH 1.1.8', () => {
  test('each of its kinds has the same names, fields and defaults here', () => {
    expect(caphCrds).toHaveLength(11);
    for (const theirs of caphCrds) {
      const { names, scope, versions } = crdOf(kindOf(theirs)).spec;
      expect({ names, scope }).toEqual({ names: theirs.spec.names, scope: theirs.spec.scope });
      expect(versions[0].subresources ?? {}).toMatchObject(theirs.spec.versions[0].subresources ?? {});
    }
    const found = caphCrds.flatMap((crd) =>
      differences(schemaOf(crd), schemaOf(crdOf(kindOf(crd))), crd.spec.names.kind),
    );
    // Neither can be met by an object that CAPH could work with.
    const unmeetable = /^\w+ requires spec$|serverID has a higher minimum$/;
    // It only says that no generation has been observed.
    const forKstatus = /^\w+\.status has another default$/;
    expect(found.filter((line) => !unmeetable.test(line) && !forKstatus.test(line))).toEqual([]);
  });

  describe('after its CRDs are replaced by ours', () => {
    const stored = new Map();
    let sandbox: Sandbox;
    let kube: Kube;

    beforeAll(async () => {
      sandbox = new Sandbox();
      kube = (await sandbox.startControlPlane('management')).admin;
      await kube.kubectl(['apply', '--server-side', ...filesIn('crds').map((path) => `--filename=${path}`)]);
      for (const crd of caphCrds) {
        const [kind, { spec, status }] = [kindOf(crd), filled(schemaOf(crd))];
        await until(kind.kind, () => kube.list(kind));
        await kube.apply(infrastructure(kind.kind, 'full', spec));
        if (status) await kube.patch(kind, 'full', { status }, 'status');
        stored.set(kind, await kube.get(kind, 'full'));
      }
      await kube.apply(
        infrastructure('HetznerCluster', 'no-region', { ...cluster()[0].spec, controlPlaneLoadBalancer: {} }),
      );
      await kube.kubectl(['apply', '--server-side', '--force-conflicts', '--filename=crds']);
      for (const kind of stored.keys()) {
        await until(`our ${kind.kind}`, async () => {
          const url = '/openapi/v3/apis/infrastructure.cluster.x-k8s.io/v1beta1';
          return JSON.stringify(await kube.client.request({ url })).includes(kind.description);
        });
      }
    });
    afterAll(() => sandbox.stop());

    test('objects with every field filled lose none, and can still be updated', async () => {
      expect(stored.size).toBe(11);
      for (const [kind, { spec, status }] of stored) {
        const labelled = await kube.patch(kind, 'full', { metadata: { labels: { touched: 'yes' } } });
        expect({ spec: labelled.spec, status: labelled.status }).toEqual({ spec, status });
        if (SPEC_CHANGES[kind.kind]) await kube.patch(kind, 'full', { spec: SPEC_CHANGES[kind.kind] });
        if (!kind.status?.properties.conditions) continue;
        const conditions = [{ type: 'Ready', status: 'True', lastTransitionTime: '2026-01-02T03:04:05Z' }];
        await kube.patch(kind, 'full', { status: { conditions, v1beta2: null } }, 'status');
      }
    });

    test('a cluster whose load balancer has no region, which CAPH let pass with an annotation, can get its endpoint', async () => {
      const { spec } = await kube.patch(HetznerCluster, 'no-region', { spec: SPEC_CHANGES.HetznerCluster });
      expect(spec.controlPlaneEndpoint?.host).toBe('203.0.113.1');
    });

    test('its manifests apply unchanged, and so do the objects that their templates make', async () => {
      const variables = { HCLOUD_REGION: 'fsn1' };
      expect(filesIn('manifests')).toHaveLength(6);
      for (const path of filesIn('manifests')) {
        const text = readFileSync(path, 'utf8').replaceAll(/\$\{(\w+)\}/g, (_, name) => variables[name] ?? 'demo');
        const objects = parseAllDocuments(text).map((document) => document.toJS());
        const output = await kube.kubectl(['apply', '--dry-run=server', '--filename=-'], text);
        expect(output.trim().split('\n')).toHaveLength(objects.length);

        // A ClusterClass patches its templates before it copies them.
        if (path.endsWith('cluster-class.yaml')) continue;
        const copies = objects
          .filter(({ kind }) => kind.endsWith('Template'))
          .map(({ kind, metadata, spec }) =>
            infrastructure(kind.replace('Template', ''), metadata.name, spec.template.spec),
          );
        await kube.kubectl(
          ['apply', '--dry-run=server', '--filename=-'],
          copies.map((copy) => JSON.stringify(copy)).join('\n'),
        );
      }
    });
  });
});
