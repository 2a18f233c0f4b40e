import { expect, test } from '@jest/globals';
import { Cluster, Machine } from '../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import {
  ACCEPT_HOST_KEY_ANNOTATION,
  REBOOT_ANNOTATION,
  REINSPECT_ANNOTATION,
  REMEDIATE_MACHINE_ANNOTATION,
} from '../../api/names.ts';
import { writeTree } from '../sandbox/dedicated/files.ts';
import { CLUSTER, cluster, provisionedByCaph, SSH_SPEC } from '../sandbox/manifests.ts';
import { generateSshKey } from '../sandbox/ssh-keys.ts';
import { sshSecret } from '../sandbox/tenant.ts';
import { useSandbox } from '../sandbox/testing.ts';
import { until } from '../sandbox/until.ts';
import { FLOOD, hoursAgo, Scene } from './scene.ts';

// Reboots, deadlines and maintenance. Time passes by moving the recorded times back, so no test races a clock.

const sandbox = useSandbox({ operator: { flags: ['--reboot-timeout=2h', '--install-timeout=2h'] } });
const [IN_TIME, TOO_LATE] = [1, 3];
const INSTALL = ['reset sw', 'boot rescue', 'reboot', 'boot installed'];

async function reboot(scene: Scene) {
  await scene.annotateHost(REBOOT_ANNOTATION);
  await scene.untilAnnotationGoes(REBOOT_ANNOTATION);
}

async function holdInstall(scene: Scene) {
  const release = scene.server.holdInstaller();
  await scene.order();
  await until('the installer', () => scene.server.isInstallerHeld);
  await scene.untilHostSays('Installing');
  return release;
}

test.concurrent('a slow boot gets the configured time, and escalation ends after the hardware reset', async () => {
  const scene = await Scene.set(sandbox);
  scene.server.bootGate = new Promise(() => {});
  await scene.order();

  await scene.ageReboot('sw', IN_TIME);
  await scene.untilHostSays('BootingRescue');
  expect(scene.boots).toEqual(['reset sw']);

  await scene.ageReboot('sw', TOO_LATE);
  await scene.ageReboot('hw', TOO_LATE);
  await scene.untilHostSays('RebootTimedOut');
  await scene.deleteMachine();
  await scene.untilHostSays('RebootTimedOut');
  expect(scene.boots).toEqual(['reset sw', 'reset hw']);
});

test.concurrent('a server that ignores soft reboots is reset, into rescue and out of it', async () => {
  const scene = await Scene.set(sandbox);
  scene.server.ignoresSoftResets = true;
  await scene.order();
  for (const method of ['sw', 'ssh', 'sw']) await scene.ageReboot(method, TOO_LATE);

  await scene.untilRunning();
  expect(scene.boots).toEqual(['reset sw', 'reset hw', 'boot rescue', 'reset sw', 'reset hw', 'boot installed']);
});

test.concurrent('an installed system that never boots sets the host aside after three reboots', async () => {
  const scene = await Scene.set(sandbox);
  scene.server.canBootFromDisk = false;
  await scene.order();
  await scene.ageReboot('ssh', IN_TIME);
  await until('the reboot', () => scene.boots.includes('reboot'));
  for (const method of ['ssh', 'sw', 'hw']) await scene.ageReboot(method, TOO_LATE);

  await scene.kube.untilReason(HetznerBareMetalMachine, 'worker', 'RebootTimedOut');
  expect(scene.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'reset sw', 'reset hw']);
});

test.concurrent('an install that outlasts its deadline fails the machine', async () => {
  const scene = await Scene.set(sandbox);
  await holdInstall(scene);
  const started = String(Math.floor(Date.parse(hoursAgo(TOO_LATE)) / 1000));
  writeTree(scene.server.system.root, { 'root/capi-hetzner/install/started': started });

  const { message } = await scene.kube.untilReason(HetznerBareMetalMachine, 'worker', 'InstallTimedOut');
  expect(message).toContain('--install-timeout');
});

test.concurrent('a rescue system that falls silent in mid-install is waited for, and then booted anew', async () => {
  const scene = await Scene.set(sandbox);
  const release = await holdInstall(scene);
  await scene.server.powerOff();
  release();
  await scene.untilHostSays('RescueSystemUnreachable');
  expect(scene.boots).toEqual(['reset sw', 'boot rescue']);

  const { status } = await scene.kube.get(HetznerBareMetalHost, scene.hostName);
  const conditions = status.conditions.map((condition) => ({ ...condition, lastTransitionTime: hoursAgo(TOO_LATE) }));
  await scene.kube.patch(HetznerBareMetalHost, scene.hostName, { status: { conditions } }, 'status');
  await scene.untilRunning();
  expect(scene.boots).toEqual(['reset sw', 'boot rescue', ...INSTALL]);
});

test.concurrent("cloud-init's time starts when the system answers, so a long pause does not use it up", async () => {
  const scene = await Scene.set(sandbox);
  const { kube, server } = scene;
  server.holdCloudInit();
  const release = await holdInstall(scene);
  server.canBootFromDisk = false;
  release();
  await scene.untilHostSays('BootingInstalledSystem');
  await until('the reboot', () => scene.boots.includes('reboot'));
  await kube.patch(Cluster, CLUSTER, { spec: { paused: true } });
  await kube.untilReason(HetznerBareMetalHost, scene.hostName, 'Paused', 'Paused');
  await scene.patchHost({ status: { lastUpdated: hoursAgo(2 * TOO_LATE) } });
  server.canBootFromDisk = true;
  server.powerCycle();
  await kube.patch(Cluster, CLUSTER, { spec: { paused: false } });
  await scene.untilHostSays('WaitingForCloudInit');

  // Nor can a node put the deadline off by answering with a flood.
  scene.answerWith('installed', FLOOD);
  await until('the flood', async () => (await scene.untilHostSays('WaitingForCloudInit')).message.includes('1 MiB'));
  await scene.patchHost({ status: { lastUpdated: hoursAgo(TOO_LATE) } });
  await kube.untilReason(HetznerBareMetalMachine, 'worker', 'CloudInitTimedOut');
  expect(scene.boots.filter((entry) => entry.startsWith('reset'))).toEqual(['reset sw']);
});

test.concurrent('the reboot annotation uses SSH, and the reset button where SSH is of no use', async () => {
  const scene = await Scene.set(sandbox);
  const { server } = scene;
  server.installedSshPort += 1;
  const [, machine] = scene.tenant.bareMetalMachine('worker');
  await scene.provision({ sshSpec: { ...machine.spec.sshSpec, portAfterInstallImage: server.installedSshPort } });

  await reboot(scene);
  expect(scene.boots).toEqual([...INSTALL, 'reboot', 'boot installed']);

  server.ignoresSoftResets = true;
  await scene.annotateHost(REBOOT_ANNOTATION);
  await scene.ageReboot('ssh', TOO_LATE);
  await scene.untilAnnotationGoes(REBOOT_ANNOTATION);
  await until('the node', () => scene.boots.length === 8 && server.system?.daemon);

  scene.answerWith('installed', 'echo Input/output error >&2; exit 1');
  await reboot(scene);
  expect(scene.boots.slice(6, 9)).toEqual(['reset hw', 'boot installed', 'reset hw']);
  expect(scene.diskWrites).toEqual([['wiped', 'installed'], []]);
});

test.concurrent('a host that CAPH left provisioned is not rebooted or reinstalled, and gets no SSH', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  const { server, tenant } = scene;
  expect((await scene.untilRunning()).spec.providerID).toBe(`hcloud://bm-${server.listing.number}`);
  expect([server.history, tenant.robot.writes]).toEqual([[], []]);

  await reboot(scene);
  expect(tenant.robot.writes.map(({ line, body }) => `${line} ${body}`)).toEqual([
    `POST /reset/${server.listing.number} type=hw`,
  ]);
  expect([server.sshConnections, scene.diskWrites]).toEqual([0, [[], []]]);
  await scene.kube.untilEvent('RebootSucceeded');
});

test.concurrent('a requested reset that Robot does not confirm is neither repeated nor called a success', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  const { kube, robot } = scene.tenant;
  robot.interceptOnce(/^POST \/reset/, () => ({ status: 500, body: { error: { code: 'RESET_FAILED' } } }));
  await reboot(scene);

  expect(await kube.untilEvent('RebootUnconfirmed')).toMatchObject({ type: 'Warning' });
  expect([await kube.events('RebootSucceeded'), robot.writes.length]).toEqual([[], 1]);
});

test.concurrent('a reboot that cannot be sent does not condemn a healthy node', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  await scene.patchHost({ status: { rebootTypes: ['man'] } });
  await scene.annotateHost(REBOOT_ANNOTATION);
  await scene.untilHostSays('RebootNotPossible');

  await scene.annotateHost(REBOOT_ANNOTATION, null);
  await scene.untilHostSays('Provisioned');
  expect(await scene.kube.events('HetznerBareMetalMachineWillBeRemediated')).toEqual([]);
});

test.concurrent('a host in maintenance is never rebooted: not on request, for its release or for an inspection', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  await scene.patchHost({ maintenanceMode: true });
  await scene.kube.until(
    Machine,
    'worker',
    ({ metadata }) => metadata.annotations?.[REMEDIATE_MACHINE_ANNOTATION] !== undefined,
  );
  await scene.annotateHost(REBOOT_ANNOTATION);
  await scene.annotateHost(REINSPECT_ANNOTATION);
  await scene.untilHostSays('MaintenanceMode');

  await scene.deleteMachine();
  expect((await scene.untilHostSays('CleanUpFailed')).message).toContain('in maintenance');
  expect(scene.server.history).toEqual([]);
  expect(scene.tenant.robot.requests(/^POST \/(boot|reset)/)).toEqual([]);
});

test.concurrent('maintenance that begins in rescue keeps the disks as they are until it ends', async () => {
  const scene = await Scene.set(sandbox, { hostSpec: () => ({ rootDeviceHints: {} }) });
  await scene.order();
  await scene.untilHostSays('RootDeviceHintsInvalid');

  await scene.patchHost({ maintenanceMode: true, rootDeviceHints: { wwn: scene.disks[0] } });
  await scene.untilHostSays('MaintenanceMode');
  expect(scene.diskWrites).toEqual([[], []]);

  await scene.patchHost({ maintenanceMode: false });
  await scene.untilRunning();
});

test.concurrent('an OS key that is rotated in mid-install fails no machine; the node is then reached through Robot', async () => {
  const scene = await Scene.set(sandbox);
  const release = await holdInstall(scene);
  await scene.kube.apply(sshSecret('os-ssh', generateSshKey()));
  release();

  await scene.untilRunning();
  await scene.kube.untilEvent('SSHSecretUnexpectedlyModified');
  await reboot(scene);
  expect(scene.boots.slice(0, 5)).toEqual([...INSTALL, 'reset hw']);
  await scene.deleteMachine();
  expect(scene.diskWrites).toEqual([['wiped', 'installed', 'wiped'], []]);

  await scene.provision({}, 'next');
  expect(scene.server.history.at(-1)).toBe('run installed');
});

test.concurrent('an install that CAPH left unfinished starts over, in a rescue system that Robot vouches for', async () => {
  const scene = new Scene(await sandbox.addTenant());
  const { tenant, server } = scene;
  const objects = provisionedByCaph(tenant.namespace, 'worker', server.listing);
  const machine = objects.find(({ kind }) => kind === HetznerBareMetalMachine.kind);
  const sshSpec = { ...SSH_SPEC, portAfterInstallImage: server.installedSshPort };
  Object.assign(machine.spec, { providerID: undefined, sshSpec });
  Object.assign(objects[0].spec.status, {
    provisioningState: 'provisioning',
    errorType: 'ssh reboot triggered',
    sshSpec,
  });
  await scene.kube.apply(cluster(), objects);

  await scene.untilHostSays('Provisioned');
  expect(scene.boots).toEqual(INSTALL);
  expect(scene.diskWrites).toEqual([['wiped', 'installed'], []]);
});

const WITH_POWER_BUTTON = ['power', 'power_long', 'hw', 'man'];
const resetsSent = ({ tenant }: Scene) => tenant.robot.requests(/^POST \/reset/).map(({ body }) => body);

test.concurrent('a server that is shut off is switched on once, even if the reply is lost; one that runs never is', async () => {
  const scene = await Scene.set(sandbox);
  const { server, tenant } = scene;
  Object.assign(server.listing, { resetTypes: WITH_POWER_BUTTON, isOff: true });
  tenant.robot.loseNextReply(/^POST \/reset/);
  await scene.order();
  await until('a reset', () => resetsSent(scene).length > 0);
  expect(resetsSent(scene)).toEqual(['type=power']);
  await scene.untilRunning();

  scene.answerWith('installed', 'exit 1');
  await reboot(scene);
  expect(resetsSent(scene)).toEqual(['type=power', 'type=hw']);
});

test.concurrent('a server that stays shut off gets a second press only after the deadline, and is then quarantined', async () => {
  const scene = await Scene.set(sandbox);
  Object.assign(scene.server.listing, { resetTypes: WITH_POWER_BUTTON, isOff: true, ignoresResets: true });
  await scene.order();
  await until('a reset', () => resetsSent(scene).length > 0);
  expect(resetsSent(scene)).toEqual(['type=power']);
  await scene.ageReboot('power', IN_TIME);
  await scene.untilHostSays('BootingRescue');
  expect(resetsSent(scene)).toEqual(['type=power']);

  for (const method of ['power', 'power-again', 'hw']) await scene.ageReboot(method, TOO_LATE);
  expect((await scene.untilHostSays('RebootTimedOut')).message).toContain('shut off');
  expect(resetsSent(scene)).toEqual(['type=power', 'type=power', 'type=hw']);
});

test.concurrent("a boot that times out names Robot's firewall, if that may be the cause", async () => {
  const scene = await Scene.set(sandbox);
  const firewall = { input: [{ dst_port: '443' }], output: [{}] };
  Object.assign(scene.server.listing, { resetTypes: ['hw'], ignoresResets: true, firewall });
  await scene.order();
  await scene.ageReboot('hw', TOO_LATE);

  expect((await scene.untilHostSays('RebootTimedOut')).message).toMatch(/Robot's firewall .* blocks SSH/);
});

test.concurrent.each([
  ['none', 'RescueHostKeyUnknown'],
  ['wrong', 'RescueHostKeyMismatch'],
])(
  'where Robot reports %s as the rescue host key, a named fingerprint lets in that key alone',
  async (reported, reason) => {
    const scene = await Scene.set(sandbox, { hostSpec: () => ({ rootDeviceHints: {} }) });
    const untilMessageHas = (text: string) =>
      until(
        text,
        async () => {
          expect(scene.server.history).not.toContain('run rescue');
          return (await scene.kube.get(HetznerBareMetalHost, scene.hostName)).status.conditions.some(({ message }) =>
            message?.includes(text),
          );
        },
        30_000,
      );
    scene.server.reportedHostKey = reported;
    await scene.order();
    const [fingerprint] = (await scene.untilHostSays(reason)).message.match(/SHA256:[\w+/]{43}/);

    await scene.annotateHost(ACCEPT_HOST_KEY_ANNOTATION, `SHA256:${'A'.repeat(43)}`);
    await untilMessageHas('names another key');
    await scene.annotateHost(ACCEPT_HOST_KEY_ANNOTATION, fingerprint.slice(0, -1));
    await untilMessageHas('no whole fingerprint');

    await scene.annotateHost(ACCEPT_HOST_KEY_ANNOTATION, `256 ${fingerprint} root@rescue (ED25519)\r\n`);
    await scene.untilHostSays('RootDeviceHintsInvalid');
    expect((await scene.kube.untilEvent('HostKeyAccepted')).message).toContain(fingerprint);
  },
);
