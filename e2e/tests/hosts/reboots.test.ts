import { expect, test } from '@jest/globals';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import {
  ACCEPT_HOST_KEY_ANNOTATION,
  REBOOT_ANNOTATION,
  REINSPECT_ANNOTATION,
  REMEDIATE_MACHINE_ANNOTATION,
} from '../../../api/names.ts';
import { generateKeyPair } from '../../../hetzner/ssh-keys.ts';
import { writeTree } from '../../harness/dedicated/files.ts';
import { outlastSilence } from '../../harness/dedicated/silence.ts';
import { FLOOD, HostFixture, hoursAgo } from '../../harness/fixtures/host.ts';
import { CLUSTER, cluster, provisionedByCaph, SSH_SPEC } from '../../harness/manifests.ts';
import { sshSecret } from '../../harness/tenant.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// Reboots, deadlines and maintenance. Time passes by moving the recorded times back, so no test races a clock.

const sandbox = useSandbox({ operator: { flags: ['--reboot-timeout=2h', '--install-timeout=2h'] } });
const [IN_TIME, TOO_LATE] = [1, 3];
const TIMEOUT_MS = 2 * 3_600_000;
const INSTALL = ['reset sw', 'boot rescue', 'reboot', 'boot installed'];

async function reboot(fixture: HostFixture) {
  await fixture.annotateHost(REBOOT_ANNOTATION);
  await fixture.untilAnnotationGoes(REBOOT_ANNOTATION);
}

async function holdInstall(fixture: HostFixture) {
  const release = fixture.server.holdInstaller();
  await fixture.order();
  await until('the installer', () => fixture.server.isInstallerHeld);
  await fixture.untilHostSays('Installing');
  return release;
}

test.concurrent('a slow boot gets the configured time, and escalation ends after the hardware reset', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.bootGate = new Promise(() => {});
  await fixture.order();

  await fixture.ageReboot('sw', IN_TIME);
  await fixture.untilHostSays('BootingRescue');
  expect(fixture.boots).toEqual(['reset sw']);

  await fixture.timeOutReboot('sw', TIMEOUT_MS);
  await fixture.timeOutReboot('hw', TIMEOUT_MS);
  await fixture.untilHostSays('RebootTimedOut');
  await fixture.deleteMachine();
  await fixture.untilHostSays('RebootTimedOut');
  expect(fixture.boots).toEqual(['reset sw', 'reset hw']);
});

test.concurrent('a server that ignores soft reboots is reset, into rescue and out of it', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.ignoresSoftResets = true;
  await fixture.order();
  for (const method of ['sw', 'ssh', 'sw']) await fixture.timeOutReboot(method, TIMEOUT_MS);

  await fixture.untilRunning();
  expect(fixture.boots).toEqual(['reset sw', 'reset hw', 'boot rescue', 'reset sw', 'reset hw', 'boot installed']);
});

test.concurrent('an installed system that never boots sets the host aside after three reboots', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.canBootFromDisk = false;
  await fixture.order();
  await fixture.ageReboot('ssh', IN_TIME);
  await until('the reboot', () => fixture.boots.includes('reboot'));
  for (const method of ['ssh', 'sw', 'hw']) await fixture.timeOutReboot(method, TIMEOUT_MS);

  await fixture.kube.untilReason(HetznerBareMetalMachine, 'worker', 'RebootTimedOut');
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'reset sw', 'reset hw']);
});

test.concurrent('an install that outlasts its deadline fails the machine', async () => {
  const fixture = await HostFixture.set(sandbox);
  await holdInstall(fixture);
  const started = String(Math.floor(Date.parse(hoursAgo(TOO_LATE)) / 1000));
  writeTree(fixture.server.system.root, { 'root/capi-hetzner/install/started': started });

  const { message } = await fixture.kube.untilReason(HetznerBareMetalMachine, 'worker', 'InstallTimedOut');
  expect(message).toContain('--install-timeout');
});

test.concurrent('a rescue system that falls silent in mid-install is waited for, and then booted anew', async () => {
  const fixture = await HostFixture.set(sandbox);
  const release = await holdInstall(fixture);
  await fixture.server.powerOff();
  release();
  await fixture.untilHostSays('RescueSystemUnreachable');
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue']);

  await outlastSilence(
    fixture.kube,
    HetznerBareMetalHost,
    fixture.hostName,
    2 * 3_600_000,
    () => fixture.boots.length > 2,
  );
  await fixture.untilRunning();
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue', ...INSTALL]);
});

test.concurrent("cloud-init's time starts when the system answers, so a long pause does not use it up", async () => {
  const fixture = await HostFixture.set(sandbox);
  const { kube, server } = fixture;
  server.holdCloudInit();
  const release = await holdInstall(fixture);
  server.canBootFromDisk = false;
  release();
  await fixture.untilHostSays('BootingInstalledSystem');
  await until('the reboot', () => fixture.boots.includes('reboot'));
  await kube.patch(Cluster, CLUSTER, { spec: { paused: true } });
  await kube.untilReason(HetznerBareMetalHost, fixture.hostName, 'Paused', 'Paused');
  await fixture.patchHost({ status: { lastUpdated: hoursAgo(2 * TOO_LATE) } });
  server.canBootFromDisk = true;
  server.powerCycle();
  await kube.patch(Cluster, CLUSTER, { spec: { paused: false } });
  await fixture.untilHostSays('WaitingForCloudInit');

  // Nor can a node put the deadline off by answering with a flood.
  fixture.answerWith('installed', FLOOD);
  await until('the flood', async () => (await fixture.untilHostSays('WaitingForCloudInit')).message.includes('1 MiB'));
  await fixture.passDeadline('deadlineStartedAt', TIMEOUT_MS);
  await kube.untilReason(HetznerBareMetalMachine, 'worker', 'CloudInitTimedOut');
  expect(fixture.boots.filter((entry) => entry.startsWith('reset'))).toEqual(['reset sw']);
});

test.concurrent('the reboot annotation uses SSH, and the reset button where SSH is of no use', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { server } = fixture;
  server.installedSshPort += 1;
  const [, machine] = fixture.tenant.bareMetalMachine('worker');
  await fixture.provision({ sshSpec: { ...machine.spec.sshSpec, portAfterInstallImage: server.installedSshPort } });

  await reboot(fixture);
  expect(fixture.boots).toEqual([...INSTALL, 'reboot', 'boot installed']);

  server.ignoresSoftResets = true;
  await fixture.annotateHost(REBOOT_ANNOTATION);
  await fixture.timeOutReboot('ssh', TIMEOUT_MS);
  await fixture.untilAnnotationGoes(REBOOT_ANNOTATION);
  await until('the node', () => fixture.boots.length === 8 && server.system?.daemon);

  fixture.answerWith('installed', 'echo Input/output error >&2; exit 1');
  await reboot(fixture);
  expect(fixture.boots.slice(6, 9)).toEqual(['reset hw', 'boot installed', 'reset hw']);
  expect(fixture.diskWrites).toEqual([['wiped', 'installed'], []]);
});

test.concurrent('a host that CAPH left provisioned is not rebooted or reinstalled, and gets no SSH', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  const { server, tenant } = fixture;
  expect((await fixture.untilRunning()).spec.providerID).toBe(`hcloud://bm-${server.listing.number}`);
  expect([server.history, tenant.robot.writes]).toEqual([[], []]);

  await reboot(fixture);
  expect(tenant.robot.writes.map(({ line, body }) => `${line} ${body}`)).toEqual([
    `POST /reset/${server.listing.number} type=hw`,
  ]);
  expect([server.sshConnections, fixture.diskWrites]).toEqual([0, [[], []]]);
  await fixture.kube.untilEvent('RebootSucceeded');
});

test.concurrent('a requested reset that Robot does not confirm is neither repeated nor called a success', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  const { kube, robot } = fixture.tenant;
  robot.interceptOnce(/^POST \/reset/, () => ({ status: 500, body: { error: { code: 'RESET_FAILED' } } }));
  await reboot(fixture);

  expect(await kube.untilEvent('RebootUnconfirmed')).toMatchObject({ type: 'Warning' });
  expect([await kube.events('RebootSucceeded'), robot.writes.length]).toEqual([[], 1]);
});

test.concurrent('a reboot that cannot be sent does not condemn a healthy node', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  await fixture.patchHost({ status: { rebootTypes: ['man'] } });
  await fixture.annotateHost(REBOOT_ANNOTATION);
  await fixture.untilHostSays('RebootNotPossible');

  await fixture.annotateHost(REBOOT_ANNOTATION, null);
  await fixture.untilHostSays('Provisioned');
  expect(await fixture.kube.events('HetznerBareMetalMachineWillBeRemediated')).toEqual([]);
});

test.concurrent('a host in maintenance is never rebooted: not on request, for its release or for an inspection', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  await fixture.patchHost({ maintenanceMode: true });
  await fixture.kube.until(
    Machine,
    'worker',
    ({ metadata }) => metadata.annotations?.[REMEDIATE_MACHINE_ANNOTATION] !== undefined,
  );
  await fixture.annotateHost(REBOOT_ANNOTATION);
  await fixture.annotateHost(REINSPECT_ANNOTATION);
  await fixture.untilHostSays('MaintenanceMode');

  await fixture.deleteMachine();
  expect((await fixture.untilHostSays('CleanUpFailed')).message).toContain('in maintenance');
  expect(fixture.server.history).toEqual([]);
  expect(fixture.tenant.robot.requests(/^POST \/(boot|reset)/)).toEqual([]);
});

test.concurrent('maintenance that begins in rescue keeps the disks as they are until it ends', async () => {
  const fixture = await HostFixture.set(sandbox, { hostSpec: () => ({ rootDeviceHints: {} }) });
  await fixture.order();
  await fixture.untilHostSays('RootDeviceHintsInvalid');

  await fixture.patchHost({ maintenanceMode: true, rootDeviceHints: { wwn: fixture.disks[0] } });
  await fixture.untilHostSays('MaintenanceMode');
  expect(fixture.diskWrites).toEqual([[], []]);

  await fixture.patchHost({ maintenanceMode: false });
  await fixture.untilRunning();
});

test.concurrent('an OS key that is rotated in mid-install fails no machine; the node is then reached through Robot', async () => {
  const fixture = await HostFixture.set(sandbox);
  const release = await holdInstall(fixture);
  await fixture.kube.apply(sshSecret('os-ssh', generateKeyPair()));
  release();

  await fixture.untilRunning();
  await fixture.kube.untilEvent('SSHSecretUnexpectedlyModified');
  await reboot(fixture);
  expect(fixture.boots.slice(0, 5)).toEqual([...INSTALL, 'reset hw']);
  await fixture.untilBootedFromDisk();
  await fixture.deleteMachine();
  expect(fixture.diskWrites).toEqual([['wiped', 'installed', 'wiped'], []]);

  await fixture.provision({}, 'next');
  expect(fixture.server.history.at(-1)).toBe('run installed');
});

test.concurrent('an install that CAPH left unfinished starts over, in a rescue system that Robot vouches for', async () => {
  const fixture = new HostFixture(await sandbox.addTenant());
  const { tenant, server } = fixture;
  const objects = provisionedByCaph(tenant.namespace, 'worker', server.listing);
  const machine = objects.find(({ kind }) => kind === HetznerBareMetalMachine.kind);
  const sshSpec = { ...SSH_SPEC, portAfterInstallImage: server.installedSshPort };
  Object.assign(machine.spec, { providerID: undefined, sshSpec });
  Object.assign(objects[0].spec.status, {
    provisioningState: 'provisioning',
    errorType: 'ssh reboot triggered',
    sshSpec,
  });
  await fixture.kube.apply(cluster(), objects);

  await fixture.untilHostSays('Provisioned');
  expect(fixture.boots).toEqual(INSTALL);
  expect(fixture.diskWrites).toEqual([['wiped', 'installed'], []]);
});

const WITH_POWER_BUTTON = ['power', 'power_long', 'hw', 'man'];
const resetsSent = ({ tenant }: HostFixture) => tenant.robot.requests(/^POST \/reset/).map(({ body }) => body);

test.concurrent('a server that is shut off is switched on once, even if the reply is lost; one that runs never is', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { server, tenant } = fixture;
  Object.assign(server.listing, { resetTypes: WITH_POWER_BUTTON, isOff: true });
  tenant.robot.loseNextReply(/^POST \/reset/);
  await fixture.order();
  await until('a reset', () => resetsSent(fixture).length > 0);
  expect(resetsSent(fixture)).toEqual(['type=power']);
  await fixture.untilRunning();

  fixture.answerWith('installed', 'exit 1');
  await reboot(fixture);
  expect(resetsSent(fixture)).toEqual(['type=power', 'type=hw']);
});

test.concurrent('a server that stays shut off gets a second press only after the deadline, and is then quarantined', async () => {
  const fixture = await HostFixture.set(sandbox);
  Object.assign(fixture.server.listing, { resetTypes: WITH_POWER_BUTTON, isOff: true, ignoresResets: true });
  await fixture.order();
  await until('a reset', () => resetsSent(fixture).length > 0);
  expect(resetsSent(fixture)).toEqual(['type=power']);
  await fixture.ageReboot('power', IN_TIME);
  await fixture.untilHostSays('BootingRescue');
  expect(resetsSent(fixture)).toEqual(['type=power']);

  for (const method of ['power', 'power-again', 'hw']) await fixture.timeOutReboot(method, TIMEOUT_MS);
  expect((await fixture.untilHostSays('RebootTimedOut')).message).toContain('shut off');
  expect(resetsSent(fixture)).toEqual(['type=power', 'type=power', 'type=hw']);
});

test.concurrent("a boot that times out names Robot's firewall, if that may be the cause", async () => {
  const fixture = await HostFixture.set(sandbox);
  const firewall = { input: [{ dst_port: '443' }], output: [{}] };
  Object.assign(fixture.server.listing, { resetTypes: ['hw'], ignoresResets: true, firewall });
  await fixture.order();
  await fixture.timeOutReboot('hw', TIMEOUT_MS);

  expect((await fixture.untilHostSays('RebootTimedOut')).message).toMatch(/Robot's firewall .* blocks SSH/);
});

test.concurrent.each([
  ['none', 'RescueHostKeyUnknown'],
  ['wrong', 'RescueHostKeyMismatch'],
])(
  'where Robot reports %s as the rescue host key, a named fingerprint lets in that key alone',
  async (reported, reason) => {
    const fixture = await HostFixture.set(sandbox, { hostSpec: () => ({ rootDeviceHints: {} }) });
    const untilMessageHas = (text: string) =>
      until(
        text,
        async () => {
          expect(fixture.server.history).not.toContain('run rescue');
          return (await fixture.kube.get(HetznerBareMetalHost, fixture.hostName)).status.conditions.some(
            ({ message }) => message?.includes(text),
          );
        },
        30_000,
      );
    fixture.server.reportedHostKey = reported;
    await fixture.order();
    const [fingerprint] = (await fixture.untilHostSays(reason)).message.match(/SHA256:[\w+/]{43}/);

    await fixture.annotateHost(ACCEPT_HOST_KEY_ANNOTATION, `SHA256:${'A'.repeat(43)}`);
    await untilMessageHas('names another key');
    await fixture.annotateHost(ACCEPT_HOST_KEY_ANNOTATION, fingerprint.slice(0, -1));
    await untilMessageHas('no whole fingerprint');

    await fixture.annotateHost(ACCEPT_HOST_KEY_ANNOTATION, `256 ${fingerprint} root@rescue (ED25519)\r\n`);
    await fixture.untilHostSays('RootDeviceHintsInvalid');
    expect((await fixture.kube.untilEvent('HostKeyAccepted')).message).toContain(fingerprint);
  },
);
