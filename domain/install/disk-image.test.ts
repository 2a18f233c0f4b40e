import { expect, test } from '@jest/globals';
import { installerFor } from './installer.ts';

const installerOf = (diskImage) => installerFor({ diskImage, swraid: 0, swraidLevel: 1 });

test('Talos is refused beside a failover address, which the other systems can follow', () => {
  const cluster = { spec: { controlPlaneFailoverIP: '203.0.113.200' } };
  const check = (format) => () => installerOf({ url: '' }).validateBootstrapData({ format, text: '' }, cluster);
  expect(check('talos')).toThrow('give the cluster a load balancer');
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
