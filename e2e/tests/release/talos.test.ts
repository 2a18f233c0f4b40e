import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { bootstrapDataIn } from '../../../domain/clusters/bootstrap-data.ts';
import { talosAuthorityIn } from '../../../hetzner/disk-images/talos.ts';
import { outputOf } from '../../harness/command.ts';
import { secret } from '../../harness/manifests.ts';
import { FLAVOUR_VARIABLES, fillTemplate } from '../../harness/release.ts';

const folder = mkdtempSync(join(tmpdir(), 'capi-hetzner-talos-'));
afterAll(() => rmSync(folder, { recursive: true }));

const talosctl = (...words) => outputOf(['talosctl', ...words], { HOME: folder });
const configs = fillTemplate('cluster-template-talos.yaml', FLAVOUR_VARIABLES).flatMap(
  ({ kind, spec }) => (kind.startsWith('Talos') && (spec.controlPlaneConfig?.controlplane ?? spec.template.spec)) || [],
);

test('the flavour has a control plane and two kinds of worker', () => {
  expect(configs.map(({ generateType }) => generateType)).toEqual(['controlplane', 'worker', 'worker']);
});

test.each(configs)('talosctl validates the $generateType configuration, and we know it for Talos', async (config) => {
  const { generateType, talosVersion, strategicPatches } = config;
  const flags = ['--output=-', `--output-types=${generateType}`, `--talos-version=${talosVersion}`];
  const patches = strategicPatches.map((patch) => `--config-patch=${patch}`);
  const value = await talosctl('gen', 'config', 'demo', 'https://203.0.113.1:6443', ...flags, ...patches);
  const file = join(folder, generateType);
  writeFileSync(file, value);
  expect(await talosctl('validate', '--mode=cloud', '--strict', `--config=${file}`)).toContain('is valid');
  expect(value).toContain('serverTLSBootstrap: true');
  expect(bootstrapDataIn(secret('data', { value })).format).toBe('talos');
  expect(String(talosAuthorityIn(value))).toContain('BEGIN CERTIFICATE');
});
