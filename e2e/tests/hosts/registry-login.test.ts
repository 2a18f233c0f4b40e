import { createHash } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { writeTree } from '../../harness/dedicated/files.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { cloudMachine, cluster, INSTALL_IMAGE } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const LOGIN = 'builder:opensesame';
const [OURS, OUR_REALM, OTHER] = ['registry.example.com', 'auth.example.com', 'other.example.com'];

const commands = mkdtempSync(join(tmpdir(), 'capi-hetzner-commands-'));
writeTree(commands, {
  tell: '#!/bin/bash\nif [[ $OCI_REGISTRY_AUTH_TOKEN ]]; then echo has a login; else echo has none; fi; exit 1\n',
});
afterAll(() => rmSync(commands, { recursive: true }));

const sandbox = useSandbox({
  operator: {
    flags: [`--command-folder=${commands}`],
    env: { OCI_REGISTRY_AUTH_TOKEN: LOGIN, OCI_REGISTRY_HOSTS: `${OURS},${OUR_REALM}\n` },
  },
});

/** Every host here would take the login. The layer is not what its manifest says, so a pull that works ends there. */
function registry(host: string, realm?: string) {
  const basic = `Basic ${Buffer.from(LOGIN).toString('base64')}\nBasic`;
  const digest = `sha256:${createHash('sha256').digest('hex')}`;
  return {
    [`${realm}/token`]: JSON.stringify({ token: 'pull-token' }),
    [`${realm}/token.guard`]: basic,
    [`${host}/v2/node/manifests/v1`]: JSON.stringify({ layers: [{ digest }] }),
    [`${host}/v2/node/manifests/v1.guard`]: realm ? `Bearer pull-token\nBearer realm="https://${realm}/token"` : basic,
    [`${host}/v2/node/blobs/${digest}`]: 'layer',
  };
}

test.concurrent.each([
  [OURS, OUR_REALM, 'ImageDigestMismatch', 'SHA-256'],
  [OURS, OTHER, 'ImageDownloadFailed', 'OCI_REGISTRY_HOSTS'],
  [OTHER, OUR_REALM, 'ImageDownloadFailed', 'OCI_REGISTRY_HOSTS'],
  [OTHER, undefined, 'ImageDownloadFailed', 'OCI_REGISTRY_HOSTS'],
])('a pull from %s, with the token service %s, gives %s', async (host, realm, reason, cause) => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.publish(registry(host, realm));
  const image = { url: `oci://${host}/node:v1`, name: 'Ubuntu-2404-noble-amd64-custom' };
  await fixture.order({ installImage: { ...INSTALL_IMAGE, image } });
  expect((await fixture.untilHostSays(reason)).message).toContain(cause);
});

test.concurrent("a dedicated server's image command gets no login for another registry", async () => {
  const fixture = await HostFixture.set(sandbox);
  const command = { image: { url: `oci://${OTHER}/node:v1` }, imageURLCommand: 'tell', postInstallScript: '' };
  await fixture.order({ installImage: { ...INSTALL_IMAGE, ...command } });
  expect((await fixture.untilHostSays('ImageCommandFailed')).message).toContain('has none');
});

test.concurrent.each([
  [OURS, 'has a login'],
  [OTHER, 'has none'],
])("for %s, a cloud server's image command %s", async (host, words) => {
  const tenant = await sandbox.addTenant();
  tenant.cloud.sshKeys.add('rescue', tenant.rescueKey.public);
  tenant.bootCloudServersWithSsh();
  const spec = { imageName: undefined, imageURL: `oci://${host}/node:v1`, imageURLCommand: 'tell' };
  await tenant.kube.apply(cluster(), cloudMachine('a', spec));
  expect((await tenant.kube.untilReason(HCloudMachine, 'a', 'ImageCommandFailed')).message).toContain(words);
});

test.concurrent('a login that is tied to no registry gives a warning at the start', async () => {
  const operator = await sandbox.launchOperator({
    flags: ['--namespace=none'],
    env: { OCI_REGISTRY_AUTH_TOKEN: LOGIN, OCI_REGISTRY_HOSTS: undefined },
  });
  await until('the start', () => operator.output.includes('Started'));
  expect(operator.output).toMatch(/"level":"warn".*set OCI_REGISTRY_HOSTS/);
  expect(operator.output).not.toContain('opensesame');
});
