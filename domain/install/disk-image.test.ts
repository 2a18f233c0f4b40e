import { expect, test } from '@jest/globals';
import { installerFor } from './installers.ts';

const installerOf = (diskImage) => installerFor({ diskImage, swraid: 0, swraidLevel: 1 });

test('Talos is refused beside a failover address, which the other systems can follow', () => {
  const cluster = { spec: { controlPlaneFailoverIP: '203.0.113.200' } };
  const check = (format) => () => installerOf({ url: '' }).validateBootstrapData({ format, text: '' }, cluster);
  expect(check('talos')).toThrow('create the cluster again with a load balancer');
  expect(check('cloud-config')).not.toThrow();
});

test.each([
  [{ url: 'https://example.com/nocloud-arm64.raw.xz' }, true],
  [{ url: 'https://example.com/x86_64/node.raw' }, false],
  [{ url: 'https://arm64.example.com/node.raw?signature=arm64' }, false],
  [{ url: 'https://example.com/amd64-and-arm64/node.raw' }, false],
  [{ url: 'https://example.com/amd64/node.raw', architecture: 'arm64' }, true],
])('%j is refused on an x86 server: %s', (diskImage, isRefused) => {
  const problem = installerOf(diskImage).problemOn({ architecture: 'x86_64' });
  expect(problem).toEqual(isRefused ? ['diskImage', 'is for arm64, and the server is amd64'] : undefined);
});

const FACTORY = 'https://factory.talos.dev/image/376567988ad3';
const TALOS = { format: 'talos', text: 'version: v1alpha1\nmachine:\n  token: sesame\n' };

test.each([
  [`${FACTORY}/v1.12.3/metal-amd64.raw.zst`, TALOS, 'the platform metal'],
  ['https://example.com/talos-hcloud-arm64.raw.xz', TALOS, 'the platform hcloud'],
  [`${FACTORY}/v1.11.5/nocloud-amd64.raw.xz`, TALOS, 'Talos v1.11.5'],
  [`${FACTORY}/v1.12.2/nocloud-amd64.raw.xz`, TALOS, 'Talos v1.12.2'],
  ['oci://example.com/node:v1.11', TALOS, 'Talos v1.11'],
  [`${FACTORY}/v1.12.3/nocloud-amd64.raw.xz`, { format: 'cloud-config', text: '' }, 'is not for Talos'],
  ['', { ...TALOS, text: TALOS.text.replace('  ', '\t') }, /^(?!.*sesame).*line 3.*tabs/s],
])('an image at "%s" that would leave Talos unconfigured is refused (%#)', (url, data, cause) => {
  expect(() => installerOf({ url }).validateBootstrapData(data, { spec: {} })).toThrow(cause);
});

test.each([
  `${FACTORY}/v1.12.3/nocloud-amd64.raw.xz`,
  `${FACTORY}/v1.13.0/nocloud-amd64.raw.xz?from=v1.11/metal-amd64`,
  'https://metal-amd64.example.com/bare-metal/v1.0.0/node.raw',
])('Talos may come from %s', (url) => {
  expect(() => installerOf({ url }).validateBootstrapData(TALOS, { spec: {} })).not.toThrow();
});

test("Talos 1.14's format is refused beside the older settings that it replaces, and passes alone", () => {
  const check = (text) => () => installerOf({ url: '' }).validateBootstrapData({ format: 'talos', text }, { spec: {} });
  const [older, newer] = ['machine: {kubelet: {extraConfig: {}}}\n', 'kind: KubeletConfig\n'];
  expect(check(`${older}---\n${newer}`)).toThrow('set talosVersion');
  expect(check(`machine: {}\n---\n${newer}`)).not.toThrow();
  expect(check(older)).not.toThrow();
});
