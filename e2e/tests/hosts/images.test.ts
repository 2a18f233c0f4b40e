import { createHash } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { WIPE_DISK_ANNOTATION } from '../../../api/names.ts';
import { readText, writeTree } from '../../harness/dedicated/files.ts';
import { stockImage } from '../../harness/dedicated/images.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { INSTALL_IMAGE, JOIN_TOKEN } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const REGISTRY_LOGIN = 'builder:opensesame';
const NAME = 'Ubuntu-2404-noble-amd64-custom';
const DIGEST = createHash('sha256').update(stockImage()).digest('hex');
const UNTOUCHED = [];

const commands = mkdtempSync(join(tmpdir(), 'capi-hetzner-commands-'));
writeTree(commands, {
  'check-memory.sh': '#!/bin/bash\nif [[ -e /root/bad-memory ]]; then echo "DIMM A2 has errors"; exit 3; fi\n',
  'write-image.sh': `#!/bin/bash
    disk=/sandbox/disks/sda
    printf '%s\\n' "$@" "$OCI_REGISTRY_AUTH_TOKEN" "$VSWITCH_INTERFACE" >$disk/arguments
    cp "$2" $disk/bootstrap
    echo '{"message": "half written"}' >/root/output.json
    while [[ -e /sandbox/controls/hold-installer ]]; do sleep 0.1; done
    echo installed >>$disk/history
    echo IMAGE_URL_DONE`,
  'write-opaque.sh': '#!/bin/bash\necho crypto_LUKS >/sandbox/disks/sda/signature; echo IMAGE_URL_DONE',
  'blab.sh': '#!/bin/bash\ncat "$2"; echo "no such image: $1 for $OCI_REGISTRY_AUTH_TOKEN"; echo "@@ state"; echo 0',
});
afterAll(() => rmSync(commands, { recursive: true }));

const sandbox = useSandbox({
  operator: {
    flags: [`--command-folder=${commands}`, `--pre-provision-command=${join(commands, 'check-memory.sh')}`],
    env: {
      OCI_REGISTRY_AUTH_TOKEN: `${REGISTRY_LOGIN}\n`,
      OCI_REGISTRY_HOSTS: 'registry.example.com,auth.example.com',
    },
  },
});

const withImage = (image: object, fields: object = {}) => ({ installImage: { ...INSTALL_IMAGE, image, ...fields } });
const withCommand = (imageURLCommand: string, url: string, fields: object = {}) =>
  withImage({ url }, { imageURLCommand, postInstallScript: '', ...fields });
const untilMachineSays = ({ kube }: HostFixture, reason: string) =>
  kube.untilReason(HetznerBareMetalMachine, 'worker', reason);

test.concurrent('a failing pre-provision command quarantines the host with its output, before any write', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.rescueFiles['root/bad-memory'] = '';
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  await fixture.order();

  expect((await fixture.untilHostSays('PreProvisionCommandFailed')).message).toContain('3: DIMM A2 has errors');
  expect(fixture.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);
});

test.concurrent('an image is downloaded by URL and checked against its sha256', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.publish({ 'images.example.com/node.tar.zst': stockImage() });
  const url = 'https://images.example.com/node.tar.zst?signature=a"b\\c$(reboot)';

  await fixture.provision(withImage({ url, name: NAME, sha256: DIGEST.toUpperCase() }));

  expect(readText(fixture.server.system.root, 'installimage.conf')).toContain(`IMAGE /root/images/${NAME}.tar.zst\n`);
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'boot installed']);
});

/** A registry that wants a token, which it gives for the login. */
function registry(blob: Buffer | string, login = REGISTRY_LOGIN) {
  const guard = 'Bearer pull-token\nBearer realm="https://auth.example.com/token",scope="repository:team/node:pull"';
  const repository = 'registry.example.com/v2/team/node';
  return {
    'auth.example.com/token': JSON.stringify({ access_token: 'pull-token' }),
    'auth.example.com/token.guard': `Basic ${Buffer.from(login).toString('base64')}\nBasic`,
    [`${repository}/manifests/v1`]: JSON.stringify({ layers: [{ digest: `sha256:${DIGEST}` }] }),
    [`${repository}/manifests/v1.guard`]: guard,
    [`${repository}/blobs/sha256:${DIGEST}`]: blob,
    [`${repository}/blobs/sha256:${DIGEST}.guard`]: guard,
  };
}
const OCI_IMAGE = { url: 'oci://registry.example.com/team/node:v1', name: NAME };

test.concurrent('an oci:// image is pulled with the registry login, and checked against its sha256', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.publish(registry(stockImage()));

  await fixture.provision(withImage({ ...OCI_IMAGE, sha256: DIGEST }));

  expect(readText(fixture.server.system.root, 'installimage.conf')).toContain(`IMAGE /root/images/${NAME}.tar.gz\n`);
});

const WEB_IMAGE = { url: 'https://images.example.com/node.tar.gz', name: NAME };
const OTHER_DIGEST = '0'.repeat(64);

test.concurrent.each([
  ['a missing download', WEB_IMAGE, {}, 'ImageDownloadFailed', '404'],
  [
    'a download with another digest',
    { ...WEB_IMAGE, sha256: DIGEST },
    { 'images.example.com/node.tar.gz': 'other' },
    'ImageDigestMismatch',
    `not ${DIGEST}`,
  ],
  ['a path with another digest', { ...INSTALL_IMAGE.image, sha256: OTHER_DIGEST }, {}, 'ImageDigestMismatch', DIGEST],
  ['a layer that is not what its manifest says', OCI_IMAGE, registry('other'), 'ImageDigestMismatch', `not ${DIGEST}`],
  [
    'a refused registry login',
    OCI_IMAGE,
    registry('', 'other:login'),
    'ImageDownloadFailed',
    'OCI_REGISTRY_AUTH_TOKEN',
  ],
])('%s touches no disk, and does not blame the host', async (_title, image, published, reason, cause) => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.publish(published);
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  await fixture.order(withImage(image));

  expect((await untilMachineSays(fixture, reason)).message).toContain(cause);
  expect(fixture.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);
  expect((await fixture.hostState()).errorCount).toBe(0);
});

test.concurrent('a wipe that is requested happens with an image command too, which gets its arguments as text', async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  const { server, disks } = fixture;
  const url = "oci://registry.example.com/node:'v1'$(reboot)";
  const release = server.holdInstaller();
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, disks[1]);
  await fixture.order(withCommand('write-image.sh', url));
  await until('its progress', async () =>
    (await fixture.untilHostSays('Installing')).message.endsWith(': half written'),
  );
  release();

  await fixture.untilRunning();
  const lines = readText(server.disk(disks[0]), 'arguments').split('\n');
  expect(lines.slice(0, 5)).toEqual([url, '/root/bootstrap.data', 'bm-worker', 'sda', REGISTRY_LOGIN]);
  expect(JSON.parse(lines[5])).toMatchObject({ vlanID: 4010, address: '10.0.16.2/24', mtu: 1400 });
  expect(readText(server.disk(disks[0]), 'bootstrap')).toContain(JOIN_TOKEN);
  expect(fixture.diskWrites).toEqual([['installed'], ['wiped']]);
  expect((await fixture.hostState()).hostKeys).toBeUndefined();
  await until('the reboot', () => fixture.boots.includes('reboot'));
});

test.concurrent('deviceStringType: wwn hands an image command the WWN', async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.provision(withCommand('write-image.sh', OCI_IMAGE.url, { deviceStringType: 'wwn' }));

  expect(readText(fixture.server.disk(fixture.disks[0]), 'arguments').split('\n')[3]).toBe(fixture.disks[0]);
});

test.concurrent('a system that an image command wrote, and that cannot be read, is known to its clean-up', async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.provision(withCommand('write-opaque.sh', OCI_IMAGE.url));
  // Its first boot, which shows no sign, could use up the clean-up's activation of the rescue system.
  await fixture.server.powerOff();
  await fixture.deleteMachine();

  expect(fixture.diskWrites).toEqual([['wiped'], UNTOUCHED]);
  await fixture.untilHostSays('Available');
});

test.concurrent('an image command that does not finish fails the machine, and its output loses its secrets', async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.order(withCommand('blab.sh', 'https://user:letmein@images.example.com/node.raw'));

  const { message } = await untilMachineSays(fixture, 'ImageCommandFailed');
  expect(message).toContain('--token [redacted] no such image: https://user:[redacted]@images.example.com/node.raw');
  expect(message).not.toContain('opensesame');
});

test.concurrent('an image command that is not there is named before any write', async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.order(withCommand('missing.sh', OCI_IMAGE.url));

  expect((await untilMachineSays(fixture, 'CommandNotFound')).message).toContain(join(commands, 'missing.sh'));
  expect((await fixture.hostState()).isClean).toBeUndefined();
});

test.concurrent("old host state does not let an image command overwrite somebody else's data", async () => {
  const fixture = await HostFixture.set(sandbox);
  writeTree(fixture.server.disk(fixture.disks[0]), { signature: 'crypto_LUKS' });
  await fixture.patchHost({ status: { hetznerClusterRef: '', installedDisks: [fixture.disks[0]] } });
  await fixture.order(withCommand('write-image.sh', OCI_IMAGE.url));

  expect((await fixture.untilHostSays('DataOnTargetDisk')).message).toContain(
    `${fixture.disks[0]} holds a LUKS container`,
  );
  await fixture.deleteMachine();
  expect(fixture.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);
});
