import { utimesSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { Machine } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import {
  ACCEPT_SERVER_NAME_ANNOTATION,
  KEEP_NODE_ANNOTATION,
  PAUSED_ANNOTATION,
  PERMANENT_ERROR_ANNOTATION,
  REBOOT_ANNOTATION,
  REINSPECT_ANNOTATION,
  RELEASE_ANNOTATION,
  REMEDIATE_MACHINE_ANNOTATION,
  WIPE_DISK_ANNOTATION,
} from '../../../api/names.ts';
import { requestOf } from '../../../domain/hosts/requests.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { lose } from '../../harness/backups.ts';
import { writeTree } from '../../harness/dedicated/files.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { addData } from '../../harness/fixtures/pool.ts';
import { cluster, host } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// A running node survives old backups, Git, a second management cluster and the wrong Robot login.

const sandbox = useSandbox();

/** Every version of the fixture's host from now on. */
function recordVersions({ kube, hostName }: HostFixture) {
  const [versions, watching] = [[], new AbortController()];
  const selection = { namespace: kube.namespace, fieldSelector: `metadata.name=${hostName}` };
  const from = { resourceVersion: '', timeoutSeconds: 600 };
  const watch = async () => {
    for await (const { type, object } of kube.client.watch(HetznerBareMetalHost, selection, from, watching.signal)) {
      if (type !== 'BOOKMARK') versions.push(object);
    }
  };
  watch().catch(() => {});
  sandbox.onStop(() => watching.abort());
  return versions;
}

function stateOf({ spec }) {
  return spec.status?.provisioningState ?? '';
}

/** Returns once the operator has seen the host as it is now, and is at rest. */
async function untilSettled(fixture: HostFixture, reason: string) {
  await fixture.patchHost({ description: String(Math.random()) });
  await fixture.untilHostSays(reason);
}

test.concurrent('a host that comes back from a backup of any earlier state leaves its node alone', async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  const { kube, server } = fixture;
  const versions = recordVersions(fixture);
  await fixture.provision();
  const { ip } = (await fixture.hostState()).vSwitch;
  const claimed = versions.filter((one) => one.spec.consumerRef && stateOf(one) !== 'provisioned');
  const backups = [...new Map(claimed.toReversed().map((one) => [stateOf(one), one])).values()];
  expect(backups.map(stateOf)).toEqual(expect.arrayContaining(['', 'preparing', 'image-installing']));
  const failed = structuredClone(backups[0]);
  Object.assign(failed.spec.status, { errorType: 'fatal error', errorMessage: 'long since mended' });
  const [history, writes] = [[...server.history], fixture.tenant.robot.writes.length];

  for (const backup of [failed, ...backups]) {
    await fixture.restoreHost(backup);
    expect((await fixture.untilHostSays('HostRecordOutdated')).message).toContain(KEEP_NODE_ANNOTATION);
  }
  await kube.untilReason(HetznerBareMetalMachine, 'worker', 'HostRecordOutdated');
  await fixture.annotateHost(KEEP_NODE_ANNOTATION);
  await fixture.untilHostSays('Provisioned');
  await fixture.untilRunning();

  expect([server.history, fixture.tenant.robot.writes.length]).toEqual([history, writes]);
  expect((await fixture.hostState()).vSwitch.ip).toBe(ip);
  expect((await kube.get(Machine, 'worker')).metadata.annotations?.[REMEDIATE_MACHINE_ANNOTATION]).toBeUndefined();
});

test.concurrent('Ready is never True while a host is being claimed, installed, cleaned up or inspected', async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.untilHostSays('Available');
  const versions = recordVersions(fixture);
  await fixture.provision();
  await fixture.deleteMachine();
  await fixture.untilHostSays('Available');
  await fixture.reinspect();

  const isAtRest = (one) => stateOf(one) === (one.spec.consumerRef ? 'provisioned' : '');
  const lagging = versions.filter((one) => conditionOf(one, 'Ready')?.status === 'True' && !isAtRest(one));
  expect(versions.map(stateOf)).toEqual(expect.arrayContaining(['preparing', 'deprovisioning', 'inspecting']));
  expect(lagging.map(stateOf)).toEqual([]);
});

test.concurrent('with a consumerRef and no record, deleting the machine wipes no disk on a guess', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  const backup = await fixture.readHost();
  await lose(fixture.kube, HetznerBareMetalHost, fixture.hostName);
  // The pause keeps the machine from writing its order into the record.
  await fixture.kube.annotate(HetznerBareMetalMachine, 'worker', PAUSED_ANNOTATION);
  await fixture.kube.untilReason(HetznerBareMetalMachine, 'worker', 'Paused', 'Paused');
  await fixture.restoreHost({ ...backup, spec: { ...backup.spec, status: undefined } });

  await fixture.kube.delete(HetznerBareMetalMachine, 'worker');
  await fixture.kube.annotate(HetznerBareMetalMachine, 'worker', PAUSED_ANNOTATION, null);
  await fixture.kube.untilGone(HetznerBareMetalMachine, 'worker');

  expect((await fixture.untilHostSays('CleanUpFailed')).message).toContain("may still hold a node's credentials");
  expect(fixture.server.history).toEqual([]);
});

test.concurrent.each([
  ['its old name', (name) => name],
  ['another name', (name) => `${name}-again`],
])('a host that is created again under %s is not free while a machine names its server', async (_title, nameFor) => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  const { kube, server } = fixture;
  const name = nameFor(fixture.hostName);
  await lose(kube, HetznerBareMetalHost, fixture.hostName);
  await kube.apply({ ...host(server.listing), metadata: { name, annotations: { [REBOOT_ANNOTATION]: 'long ago' } } });
  await fixture.order({}, 'second');

  const { message } = await kube.untilReason(HetznerBareMetalMachine, 'second', 'NoAvailableHost');
  expect(message).toContain('named by another machine');
  expect((await kube.untilReason(HetznerBareMetalHost, name, 'ServerInUse')).message).toContain(KEEP_NODE_ANNOTATION);

  await kube.annotate(HetznerBareMetalHost, name, KEEP_NODE_ANNOTATION);
  await kube.untilReason(HetznerBareMetalHost, name, 'Provisioned');
  await fixture.untilRunning();
  expect((await kube.get(HetznerBareMetalHost, name)).spec.consumerRef.name).toBe('worker');
  expect(server.history).toEqual([]);
});

test.concurrent('a host that is created again is quarantined when the machine on its server goes', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  await lose(fixture.kube, HetznerBareMetalHost, fixture.hostName);
  await fixture.kube.apply(host(fixture.server.listing));
  await fixture.untilHostSays('ServerInUse');

  await fixture.deleteMachine();

  expect((await fixture.untilHostSays('CleanUpFailed')).message).toContain('nothing has cleaned its node up');
  await fixture.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await fixture.untilHostSays('Available');
  expect(fixture.server.history).toEqual([]);
});

test.concurrent('no annotation accepts a constant host name, since it would accept every later node', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { listing } = fixture.server;
  listing.name = `bm-demo-${listing.number}`;
  await fixture.annotateHost(ACCEPT_SERVER_NAME_ANNOTATION, listing.name);
  await fixture.order();

  expect((await fixture.untilHostSays('ServesAnotherCluster')).message).toMatch(/rename it in Robot$/);
});

test.concurrent("a backup from an earlier machine's time does not have the present machine's node wiped", async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  const backup = await fixture.readHost();
  backup.spec.consumerRef.name = 'earlier';
  backup.metadata.annotations = { [RELEASE_ANNOTATION]: '' };

  await fixture.restoreHost(backup);
  expect((await fixture.untilHostSays('ServerInUse')).message).toContain('worker');

  await fixture.annotateHost(KEEP_NODE_ANNOTATION);
  await fixture.untilHostSays('Provisioned');
  await fixture.untilRunning();
  expect([fixture.server.history, fixture.tenant.robot.writes]).toEqual([[], []]);
});

test.concurrent("a server with a node's name in Robot is neither inspected nor installed without a word", async () => {
  const fixture = await HostFixture.set(sandbox);
  const { server } = fixture;
  // The same manifests, applied in another management cluster, give the same name.
  server.listing.name = 'bm-worker';
  await fixture.annotateHost(REINSPECT_ANNOTATION);
  await fixture.untilHostSays('ServesAnotherCluster');
  await fixture.annotateHost(REINSPECT_ANNOTATION, null);
  await fixture.untilHostSays('Available');
  await fixture.annotateHost(ACCEPT_SERVER_NAME_ANNOTATION, 'bm-other');
  await fixture.order();

  const { message } = await fixture.untilHostSays('ServesAnotherCluster');
  expect(message).toContain(`${ACCEPT_SERVER_NAME_ANNOTATION}=bm-worker`);
  expect([server.history, fixture.tenant.robot.writes]).toEqual([[], []]);

  await fixture.annotateHost(ACCEPT_SERVER_NAME_ANNOTATION, 'bm-worker\n');
  await fixture.untilRunning();
});

test.concurrent('a server that another cluster has since taken is not cleaned up', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  fixture.server.listing.name = 'bm-stranger';

  await fixture.kube.delete(HetznerBareMetalMachine, 'worker');

  await fixture.untilHostSays('ServesAnotherCluster');
  expect([fixture.server.history, fixture.tenant.robot.writes]).toEqual([[], []]);
});

test.concurrent("under another Robot account's login, hosts wait, and go on when the Secret is right", async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  const { kube, tenant, server } = fixture;
  const [{ robot: other }, spare] = [await sandbox.addTenant(), tenant.addServer()];
  await kube.apply(tenant.credentials({ 'hetzner-robot-user': other.user, 'hetzner-robot-password': other.password }));
  await fixture.untilHostSays('WrongRobotAccount');

  await kube.apply(host(spare.listing));
  await fixture.order({}, 'second');
  const { message } = await kube.untilReason(HetznerBareMetalMachine, 'second', 'NoAvailableHost');
  expect(message).toContain("1 not listed in the cluster's Robot account");
  await kube.delete(Machine, 'worker');
  await fixture.untilHostState(({ provisioningState }) => provisioningState === 'deprovisioning');
  await fixture.untilHostSays('WrongRobotAccount');
  const hosts = await kube.list(HetznerBareMetalHost);
  expect(hosts.flatMap(({ metadata }) => metadata.annotations?.[PERMANENT_ERROR_ANNOTATION] ?? [])).toEqual([]);
  expect([server.history, spare.history, other.writes]).toEqual([[], [], []]);

  await kube.apply(tenant.credentials());
  await fixture.untilRunning('second');
  await fixture.untilHostSays('Available');
  expect(fixture.diskWrites).toEqual([['wiped'], []]);
});

test.concurrent.each([
  ['on the server', ['--server-side']],
  ['on the client', []],
])('reboot and wipe-disk in a manifest that is applied %s act once for each value', async (_title, flags) => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  const fixture = new HostFixture(tenant);
  const sync = (annotations) => {
    const manifest = { ...host(fixture.server.listing), metadata: { name: fixture.hostName, annotations } };
    return kube.kubectl(['apply', '--validate=false', ...flags, '--filename=-'], JSON.stringify(manifest));
  };
  const wipe = { [WIPE_DISK_ANNOTATION]: `${fixture.disks[1]} # for the new pool` };
  const reboots = () => fixture.boots.filter((entry) => entry === 'boot installed').length - 1;
  await kube.apply(cluster());
  await sync(wipe);
  await fixture.provision();

  for (const [value, count] of [
    ['first', 1],
    ['first', 1],
    ['second', 2],
    ['first', 2],
  ]) {
    await sync({ ...wipe, [REBOOT_ANNOTATION]: value });
    await until('the reboot', () => reboots() >= count);
    await untilSettled(fixture, 'Provisioned');
    expect(reboots()).toBe(count);
  }
  expect((await kube.untilEvent('RequestIgnored')).message).toContain(`${REBOOT_ANNOTATION}="first"`);
  await sync(wipe);
  await untilSettled(fixture, 'Provisioned');
  await sync({ ...wipe, [REBOOT_ANNOTATION]: 'first' });
  await until('the reboot that was removed and applied again', () => reboots() === 3);

  await fixture.deleteMachine();
  await sync(wipe);
  await fixture.provision({}, 'next');
  expect(fixture.diskWrites[1]).toEqual(['wiped']);
  expect((await fixture.readHost()).metadata.annotations).toMatchObject(wipe);
});

test.concurrent('requests from Git do not act at the next sync after a restore that forgets who applied them', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  const { kube, server } = fixture;
  const annotations = { [REBOOT_ANNOTATION]: 'long ago', [WIPE_DISK_ANNOTATION]: fixture.disks[1] };
  const backup = await fixture.readHost();
  backup.metadata.annotations = annotations;
  backup.spec.status.provisioningState = 'image-installing';
  await lose(kube, HetznerBareMetalHost, fixture.hostName);
  await fixture.restoreHost(backup);
  await fixture.untilHostSays('HostRecordOutdated');
  await fixture.annotateHost(KEEP_NODE_ANNOTATION);
  await fixture.untilHostSays('Provisioned');

  kube.keepsManagedFields = true;
  await kube.apply({ ...host(server.listing), metadata: { name: fixture.hostName, annotations } });
  await untilSettled(fixture, 'Provisioned');

  expect(server.history).toEqual([]);
  expect(requestOf(await fixture.readHost(), WIPE_DISK_ANNOTATION)).toBeUndefined();
});

test.concurrent('wipe-disk does not cover later data when its host is created again from Git, or restored', async () => {
  const fixture = new HostFixture(await sandbox.addTenant());
  const { kube, server, disks } = fixture;
  const sync = (value) => {
    const metadata = { name: fixture.hostName, annotations: { [WIPE_DISK_ANNOTATION]: value } };
    return kube.apply({ ...host(server.listing), metadata });
  };
  const untilOutdated = async (cause) => {
    const isOver = async () => {
      const { reason, message } = conditionOf(await fixture.readHost(), 'Ready') ?? {};
      return server.writesTo(disks[1]).length > 0 || (reason === 'WipeDiskOutdated' && message.includes(cause));
    };
    await until('the decision', isOver);
    expect(fixture.diskWrites).toEqual([[], []]);
    return /wipe-disk="(.+?)"/.exec((await fixture.untilHostSays('WipeDiskOutdated')).message)[1];
  };
  kube.keepsManagedFields = true;
  addData(server);
  await kube.apply(cluster());
  await sync(disks[1]);
  await fixture.order();
  const advised = await untilOutdated('came with the host object');

  // As after a restore of etcd: the host is the same object, and knows nothing of an install that came later.
  const layout = 'root/installimage.conf';
  writeTree(server.disk(disks[0]), { signature: 'ext4', [layout]: 'PART / ext4 all', 'root/etc/os-release': '' });
  const installAt = (time) => utimesSync(`${server.disk(disks[0])}/${layout}`, new Date(time), new Date(time));
  installAt(Date.now() + 3_600_000);
  await sync(advised);
  const advisedNext = await untilOutdated('has been installed since');

  installAt(Date.now() - 3_600_000);
  await sync(advisedNext);
  await kube.untilEvent('WipeDiskDone');
  expect(server.writesTo(disks[1])).toEqual(['wiped']);
});
