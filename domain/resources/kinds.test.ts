import { readdirSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { CLOUD_KINDS } from './kinds.ts';

test('every kind that this folder declares is in the registry, once', async () => {
  const files = readdirSync('domain/resources').filter((name) => !name.endsWith('.test.ts'));
  const modules = await Promise.all(files.map((name) => import(`./${name}`)));
  const declared = modules.flatMap(Object.values).filter((value) => value.onClusterDeletion);
  expect(new Set(CLOUD_KINDS)).toEqual(new Set(declared));
  expect(CLOUD_KINDS).toHaveLength(declared.length);
});

test("the ledger's topics, which clusters have stored, keep their names and are not shared", () => {
  const topics = CLOUD_KINDS.flatMap(({ topic }) => topic ?? []);
  const stored = ['network', 'placement-groups', 'firewalls', 'balancer', 'service-balancers'];
  expect(topics).toEqual(expect.arrayContaining(stored));
  expect(new Set(topics).size).toBe(topics.length);
});
