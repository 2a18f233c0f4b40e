import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterAll, expect, test } from '@jest/globals';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { REMEDIATE_MACHINE_ANNOTATION } from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { readText, writeTree } from '../../harness/dedicated/files.ts';
import { outlastSilence } from '../../harness/dedicated/silence.ts';
import { OTHER_SYSTEM } from '../../harness/fixtures/host.ts';
import { cloudMachine, cluster, JOIN_TOKEN, secret, wwnOf } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const HOUR_MS = 3_600_000;
const REBOOT_TIMEOUT_MS = 600_000;
const REGISTRY_TOKEN = 'registry-token-0123456789';
const COMMANDS = {
  write: `disk=/sandbox/disks/$4/root; mkdir -p "$disk/etc"; echo "$3" >"$disk/etc/hostname"
    echo "$1 $OCI_REGISTRY_AUTH_TOKEN" >>"$disk/source"; cp "$2" "$disk/bootstrap"; echo IMAGE_URL_DONE`,
  slow: `echo '{"message": "half way"}' >/root/output.json; until [ -e /root/go ]; do sleep 0.1; done; echo IMAGE_URL_DONE`,
  fail: 'cat "$2"; echo no such image; exit 3',
};
const folder = mkdtempSync(join(tmpdir(), 'capi-hetzner-commands-'));
for (const [name, text] of Object.entries(COMMANDS)) writeFileSync(join(folder, name), `#!/bin/bash\n${text}\n`);
afterAll(() => rmSync(folder, { recursive: true }));

const sandbox = useSandbox({
  operator: {
    flags: [`--command-folder=${folder}`, '--sync-period=2s', '--reboot-timeout=10m'],
    env: { OCI_REGISTRY_AUTH_TOKEN: REGISTRY_TOKEN, OCI_REGISTRY_HOSTS: 'example.com' },
  },
});
const imageURL = "oci://example.com/node:v1?it's=$(reboot)";
const machineWith = (imageURLCommand: string, spec: object = {}) =>
  cloudMachine('a', { imageName: undefined, imageURL, imageURLCommand, ...spec });

async function tenantInstalling(command: string, clusterSpec: object = {}) {
  const tenant = await sandbox.addTenant();
  tenant.cloud.sshKeys.add('rescue', tenant.rescueKey.public);
  tenant.bootCloudServersWithSsh();
  await tenant.kube.apply(cluster(clusterSpec), machineWith(command));
  return { kube: tenant.kube, cloud: tenant.cloud, hardware: await until('the first boot', () => tenant.servers[0]) };
}

test.concurrent('the image is written once from rescue, and the server boots it', async () => {
  const ssh = { direction: 'in', protocol: 'tcp', port: '22' };
  const hcloudFirewalls = [
    { name: 'all', rules: [{ ...ssh, sourceIPs: [] }] },
    { name: 'rescue', appliesTo: 'Rescue', rules: [{ ...ssh, sourceIPs: ['198.51.100.7/32'] }] },
  ];
  const { kube, cloud, hardware } = await tenantInstalling('write', { hcloudFirewalls });
  const sshSources = () =>
    cloud.firewalls.on(cloud.servers.named('a')).flatMap(({ rules }) => rules.flatMap((rule) => rule.source_ips));
  expect(sshSources()).toEqual(['198.51.100.7/32']);
  cloud.loseNextReply(/^PUT /);
  await kube.untilReady(HCloudMachine, 'a');
  await until('the new system', () => hardware.system?.hostName === 'a');
  const disk = join(hardware.disk(wwnOf(hardware.listing)), 'root');
  expect(readText(disk, 'source')).toBe(`${imageURL} ${REGISTRY_TOKEN}\n`);
  expect(readText(disk, 'bootstrap')).toContain(JOIN_TOKEN);
  expect(cloud.requests(/reboot/)).toHaveLength(1);
  expect(cloud.servers.named('a')?.userData).toBeUndefined();
  expect(cloud.servers.named('a')?.labels).not.toHaveProperty(['capi.syself.com/awaits-image']);
  expect(sshSources()).toEqual([]);
  await kube.untilEvent('HostKeyTrustedOnFirstUse');
});

test.concurrent('rescue and the reboot are repeated if they fail late, and gzipped data of any size arrives whole', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, cloud } = tenant;
  cloud.sshKeys.add('rescue', tenant.rescueKey.public);
  tenant.bootCloudServersWithSsh();
  for (const command of ['enable_rescue', 'start_server', 'reboot_server']) cloud.actions.failLate({ command });
  cloud.actions.failLate({ command: 'reboot_server', leaves: 'half' });
  const data = `#cloud-config\n${'# ü\n'.repeat(40_000)}`;
  await kube.apply(cluster(), secret('a-bootstrap', { value: gzipSync(data) }), machineWith('write').slice(1));
  await kube.untilReady(HCloudMachine, 'a');
  const [hardware] = tenant.servers;
  await until('the new system', () => hardware.system?.hostName === 'a');
  expect(readText(join(hardware.disk(wwnOf(hardware.listing)), 'root'), 'bootstrap') === data).toBe(true);
});

test.concurrent('a command that fails is quoted without secrets, and the Machine is given up', async () => {
  const { kube, cloud } = await tenantInstalling('fail');
  const { message } = await kube.untilReason(HCloudMachine, 'a', 'ImageCommandFailed');
  expect(message).toContain('no such image');
  expect(message).not.toContain(JOIN_TOKEN);
  expect((await kube.get(Machine, 'a')).metadata.annotations).toHaveProperty([REMEDIATE_MACHINE_ANNOTATION]);
  await kube.delete(Machine, 'a');
  await kube.untilGone(HCloudMachine, 'a');
  expect(cloud.servers.list).toEqual([]);
});

test.concurrent('a second host key in mid-install is not trusted', async () => {
  const { kube, hardware } = await tenantInstalling('slow');
  await until('the command', () => readText(hardware.system?.root ?? '', 'root/output.json'));
  hardware.listing.armedWith = hardware.listing.lastRescue?.keys;
  hardware.powerCycle();
  expect((await kube.untilReason(HCloudMachine, 'a', 'ImageInstallInterrupted')).message).toContain('host key');
  expect(hardware.history.at(-1)).toBe('boot rescue');
});

const untilSilenceEndsWith = (kube, reason: string) =>
  outlastSilence(kube, HCloudMachine, 'a', REBOOT_TIMEOUT_MS, (ready) => ready?.reason === reason);

test.concurrent('the wait for rescue counts from its boot, however old the server is, and ends', async () => {
  const { kube, cloud, rescueKey } = await sandbox.addTenant();
  cloud.sshKeys.add('rescue', rescueKey.public);
  const labels = { 'caph-cluster-demo': 'owned', 'machine.caph-name': 'a', 'capi.syself.com/awaits-image': 'true' };
  const created = new Date(Date.now() - HOUR_MS).toISOString();
  const { id } = Object.assign(cloud.servers.add({ name: 'a', labels }), { status: 'off', created });
  await kube.apply(cluster(), machineWith('write', { providerID: `hcloud://${id}` }));
  await kube.until(HCloudMachine, 'a', (machine) => conditionOf(machine, 'Ready')?.message.includes('SSH at'));
  expect((await kube.get(Machine, 'a')).metadata.annotations).toBeUndefined();
  await untilSilenceEndsWith(kube, 'ServerBootTimedOut');
});

test.concurrent('a rescue system that goes silent in mid-install has a deadline too', async () => {
  const { kube, hardware } = await tenantInstalling('slow');
  await until('the command', () => readText(hardware.system?.root ?? '', 'root/output.json'));
  await hardware.powerOff();
  await kube.untilReason(HCloudMachine, 'a', 'RescueSystemUnreachable');
  await untilSilenceEndsWith(kube, 'ImageInstallInterrupted');
  expect((await kube.get(Machine, 'a')).metadata.annotations).toHaveProperty([REMEDIATE_MACHINE_ANNOTATION]);
});

test.concurrent('a server that has booted another system than rescue is sent no job', async () => {
  const tenant = await sandbox.addTenant();
  tenant.cloud.sshKeys.add('rescue', tenant.rescueKey.public);
  tenant.bootCloudServersWithSsh((hardware) => {
    hardware.interceptCommand = async () => hardware.system.confinement.start(OTHER_SYSTEM);
  });
  await tenant.kube.apply(cluster(), machineWith('write'));
  const { message } = await tenant.kube.untilReason(HCloudMachine, 'a', 'ImageInstallInterrupted');
  expect(message).toContain('has not booted into rescue');
  expect(readText(tenant.servers[0].system.root, 'root/capi-hetzner/install/started')).toBeUndefined();
});

test.concurrent('a missing command or rescue key is found before a server is created', async () => {
  const { kube, cloud } = await sandbox.addTenant();
  await kube.apply(cluster(), machineWith('absent'));
  await kube.apply(cloudMachine('b', { imageName: undefined, imageURL, imageURLCommand: 'write' }));
  await kube.untilReason(HCloudMachine, 'a', 'CommandNotFound');
  await kube.untilReason(HCloudMachine, 'b', 'SSHKeyNotFound');
  expect(cloud.writes).toEqual([]);
});

test.concurrent('a server that we did not create blank is never overwritten', async () => {
  const { kube, cloud } = await sandbox.addTenant();
  const { id } = cloud.servers.add({ name: 'a', labels: { 'caph-cluster-demo': 'owned', 'machine.caph-name': 'a' } });
  await kube.apply(cluster(), machineWith('write', { providerID: `hcloud://${id}` }));
  await kube.untilReady(HCloudMachine, 'a');
  expect(cloud.requests(/^POST /)).toEqual([]);
});

test('an install shows its progress, and goes on through a restart and the loss of .status', async () => {
  const { kube, cloud, hardware } = await tenantInstalling('slow');
  await kube.until(HCloudMachine, 'a', ({ status }) => status?.conditions?.[0]?.message?.includes('half way'));
  await kube.patch(HCloudMachine, 'a', { status: null }, 'status');
  await sandbox.operator.restart();
  writeTree(hardware.system?.root ?? '', { 'root/go': '' });
  await kube.untilReady(HCloudMachine, 'a');
  expect(cloud.requests(/enable_rescue/)).toHaveLength(1);
});
