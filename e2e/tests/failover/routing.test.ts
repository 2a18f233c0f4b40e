import { expect, test } from '@jest/globals';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { FAILOVER_CONDITION, TAKE_FAILOVER_IP_ANNOTATION } from '../../../api/failover-ip.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION, PAUSED_ANNOTATION } from '../../../api/names.ts';
import { FAILOVER_UNIT } from '../../../hetzner/failover-unit.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { lose, restore } from '../../harness/backups.ts';
import { untilDecided } from '../../harness/certificates.ts';
import { runToEnd } from '../../harness/command.ts';
import { readText } from '../../harness/dedicated/files.ts';
import { FailoverFixture } from '../../harness/fixtures/failover.ts';
import { hoursAgo } from '../../harness/fixtures/host.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER, cloudMachine, host, secret } from '../../harness/manifests.ts';
import { BUNDLE } from '../../harness/operator.ts';
import { FAILOVER_ERRORS } from '../../harness/robot/errors.ts';
import { NO_REPLY } from '../../harness/simulator.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// Most of the time goes into the operator's 15 s of patience, so the tests run side by side.
const sandbox = useSandbox({ hasWorkloadCluster: true });

const metric = ({ tenant }, name, ...labels) =>
  sandbox.operator.metric(`capi_hetzner_failover_ip_${name}`, `cluster="${tenant.namespace}/${CLUSTER}"`, ...labels);

/** A probe comes every 2 s, so this many outlast the patience. */
async function untilProbedPastPatience({ api }) {
  const before = api.connections;
  await until('20 s of probes', () => api.connections > before + 10);
}

/** Holds the next switch until the returned function is called. */
function holdSwitch({ tenant }) {
  let release;
  tenant.robot.failoverIPs.gate = new Promise((resolve) => (release = resolve));
  return release;
}

async function doctor({ tenant }) {
  const { stdout } = await runToEnd([...BUNDLE, 'doctor', '-o', 'json', '-n', tenant.namespace], sandbox.operatorEnv);
  return JSON.parse(stdout);
}

test.concurrent('a cluster starts with no token, hands the address over in a rolling upgrade, and leaves it unrouted', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const { kube, tenant, failoverIP } = fixture;
  const servers = [tenant.addServer(), tenant.addServer(), tenant.addServer()];
  const unitOn = ({ system }) => readText(system.root, 'etc/systemd/system/multi-user.target.wants', FAILOVER_UNIT);
  const isFirst = ({ system }) => /^IS_FIRST=.*yes/m.test(readText(system.root, 'etc/capi-hetzner/failover-ip'));
  await kube.apply(fixture.manifests({ cloudProvider: { mode: 'Builtin' } }));
  const { spec } = await kube.untilReady(HetznerCluster, CLUSTER);
  expect(spec.controlPlaneEndpoint).toEqual({ host: failoverIP.ip, port: 6443 });

  const finishInstall = servers[0].holdInstaller();
  const first = await fixture.install(servers[0]);
  await fixture.untilWith(first);
  finishInstall();
  await kube.untilReady(HetznerBareMetalMachine, first.name);
  first.api.state = 'answering';
  await fixture.markInitialized();
  const others = [];
  for (const server of servers.slice(1)) {
    others.push(await fixture.install(server));
    await kube.untilReason(HetznerBareMetalMachine, others.at(-1).name, 'Ready', 'HostAssociated');
  }
  for (const { name } of others) await kube.untilReady(HetznerBareMetalMachine, name);
  expect(servers.map(isFirst)).toEqual([true, false, false]);
  expect(servers.map(unitOn)).toEqual(servers.map(() => expect.stringContaining(failoverIP.ip)));

  const [, successor] = others;
  successor.api.state = 'answering';
  const finishSwitch = holdSwitch(fixture);
  await kube.delete(Machine, first.name);
  await kube.untilReason(HetznerBareMetalHost, first.host, 'HandingOverFailoverIP');
  await until('the switch', () => failoverIP.isSwitching);
  expect(servers[0].system.isKubeletRunning).toBe(true);
  finishSwitch();
  await kube.untilGone(Machine, first.name);
  expect([failoverIP.routedTo, servers[0].system.isKubeletRunning, unitOn(servers[0])]).toEqual([
    successor.ip,
    false,
    undefined,
  ]);
  const { status } = await fixture.untilWith(successor);
  expect(status.controlPlaneFailoverIP.lastMove).toMatchObject({ reason: 'HolderLeaving', from: first.ip });

  await kube.delete(Cluster, CLUSTER);
  await kube.untilGone(HetznerCluster, CLUSTER);
  expect(failoverIP.history).toEqual([first.ip, successor.ip, null]);
  expect(fixture.calls).toEqual(['POST 200', 'POST 200', 'DELETE 200']);
  expect(tenant.cloud.log).toEqual([]);
});

test.concurrent('the address leaves a control plane that hangs within 30 s, and does not come back to it', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const [dead, ...others] = await fixture.run(3);
  expect(await metric(fixture, 'up', `host="${dead.host}"`)).toBe(1);
  const diedAt = Date.now();
  dead.api.state = 'silent';
  expect((await fixture.untilSays('ControlPlaneNotAnswering')).message).toContain(`${dead.host} (it timed out)`);
  expect(await metric(fixture, 'up')).toBe(0);

  const { status } = await fixture.untilWith(...others);
  const seconds = (fixture.tenant.robot.requests(/^POST \/failover/)[0].at - diedAt) / 1000;
  expect(seconds).toBeGreaterThan(14);
  expect(seconds).toBeLessThan(30);
  const to = fixture.failoverIP.routedTo;
  expect(status.controlPlaneFailoverIP).toMatchObject({
    serverIP: to,
    lastMove: { reason: 'HolderNotAnswering', from: dead.ip, to },
  });
  expect((await fixture.kube.untilEvent('FailoverIPMoved')).message).toContain(`from ${dead.ip} to ${to}`);
  expect(await metric(fixture, 'moves_total', 'reason="HolderNotAnswering"')).toBe(1);

  dead.api.state = 'answering';
  const probes = dead.api.connections;
  await until('more probes', () => dead.api.connections > probes + 1);
  expect(await metric(fixture, 'up', `server_ip="${to}"`)).toBe(1);
  expect(fixture.calls).toEqual(['POST 200']);
  expect(fixture.tenant.robot.requests(/^GET \/failover/).length).toBeLessThan(5);
});

test.concurrent('the address stays put while none answers, and when the others are back a moment before its holder', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const planes = await fixture.run(3);
  const [holder, ...others] = planes;
  for (const { api } of planes) api.state = 'refusing';
  await untilProbedPastPatience(holder);
  expect((await fixture.untilSays('ControlPlaneNotAnswering')).message).toContain('no other control plane answers');

  for (const { api } of others) api.state = 'answering';
  await fixture.kube.until(HetznerCluster, CLUSTER, (cluster) =>
    conditionOf(cluster, FAILOVER_CONDITION).message.includes('moves if'),
  );
  holder.api.state = 'answering';
  await fixture.untilSays('Ready');
  expect(fixture.calls).toEqual([]);
});

test.concurrent('the gauge follows the last known holder while Robot cannot be asked', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const [holder] = await fixture.run(1);
  await fixture.kube.apply(secret('hetzner', { 'hetzner-robot-user': '', 'hetzner-robot-password': '' }));
  await fixture.kube.until(HetznerCluster, CLUSTER, (cluster) =>
    conditionOf(cluster, FAILOVER_CONDITION).reason.startsWith('Secret'),
  );
  const probes = holder.api.connections;
  await until('another probe', () => holder.api.connections > probes);
  expect(await metric(fixture, 'up', `host="${holder.host}"`)).toBe(1);

  holder.api.state = 'refusing';
  const down = new RegExp(`^capi_hetzner_failover_ip_up.*host="${holder.host}".* 0$`, 'm');
  await until('the gauge to fall', async () => down.test(await (await fetch(sandbox.operator.metricsUrl)).text()));
});

test.concurrent('a paused cluster or holder is neither probed nor moved from', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const { kube } = fixture;
  const [holder, other] = await fixture.run(2);
  await kube.annotate(HetznerBareMetalMachine, holder.name, PAUSED_ANNOTATION);
  await fixture.untilSays('FailoverIPHolderPaused');
  holder.api.state = 'refusing';
  const probes = holder.api.connections;
  await untilProbedPastPatience(other);

  await kube.patch(Cluster, CLUSTER, { spec: { paused: true } });
  await kube.untilReason(HetznerCluster, CLUSTER, 'Paused', 'Paused');
  await kube.annotate(HetznerBareMetalMachine, holder.name, PAUSED_ANNOTATION, null);
  await kube.patch(HetznerBareMetalHost, holder.host, { spec: { serviceMode: true } });
  await kube.untilReason(HetznerBareMetalHost, holder.host, 'Paused', 'Paused');
  expect([fixture.calls, holder.api.connections]).toEqual([[], probes]);

  await kube.patch(Cluster, CLUSTER, { spec: { paused: false } });
  await fixture.untilWith(other);
});

test.concurrent('a new address is taken from the server that it was ordered for only if that is a free host, or once on request', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const { kube, failoverIP, tenant } = fixture;
  const { owner } = failoverIP;
  failoverIP.routedTo = owner.ipv4;
  await kube.apply(fixture.manifests());
  const { message } = await kube.untilReason(HetznerCluster, CLUSTER, 'FailoverIPRoutedElsewhere');
  expect(message).toContain(`${TAKE_FAILOVER_IP_ANNOTATION}=${owner.ipv4}`);
  expect((await kube.get(HetznerCluster, CLUSTER)).status.initialization).toBeUndefined();
  expect(await doctor(fixture)).toContainEqual(
    expect.objectContaining({ check: 'Failover IP', result: 'problem', message: expect.stringContaining('annotate') }),
  );

  await kube.apply(host(owner));
  await kube.untilReady(HetznerCluster, CLUSTER);
  await kube.apply(host(owner, { cordoned: true }));
  await fixture.untilSays('FailoverIPRoutedElsewhere');
  await kube.annotate(HetznerCluster, CLUSTER, TAKE_FAILOVER_IP_ANNOTATION, ` ${owner.ipv4}\n`);
  await fixture.untilSays('WaitingForControlPlane');
  const server = tenant.addServer({ ignoresResets: true });
  const first = await fixture.install(server);
  await fixture.untilWith(first);
  expect(await fixture.hostState()).toMatchObject({ holder: first.ip, takenFrom: owner.ipv4 });

  // Somebody takes it back, and the deletion's read is the first to show that.
  failoverIP.routedTo = owner.ipv4;
  await kube.annotate(HetznerBareMetalMachine, first.name, ABANDON_ANNOTATION, 'true');
  await kube.delete(Cluster, CLUSTER);
  await kube.untilGone(HetznerCluster, CLUSTER);
  expect([fixture.calls, failoverIP.routedTo]).toEqual([['POST 200'], owner.ipv4]);
});

test.concurrent('an address that somebody has taken since the last listing is not taken back', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const [holder] = await fixture.run(2);
  fixture.failoverIP.routedTo = fixture.tenant.listServer().ipv4;
  await fixture.kube.patch(HetznerBareMetalHost, holder.host, { spec: { serviceMode: true } });
  await fixture.kube.untilReason(HetznerCluster, CLUSTER, 'FailoverIPRoutedElsewhere');
  await fixture.kube.untilEvent('FailoverIPMovedByOthers');
  expect(fixture.calls).toEqual([]);
});

test.concurrent('of two clusters with one address, the second builds nothing and undoes nothing', async () => {
  const [fixture, second] = [await FailoverFixture.set(sandbox), await FailoverFixture.set(sandbox)];
  const [holder] = await fixture.run(1);
  await second.storeLogin(fixture.tenant);
  // A copy of the live object, with its record.
  const { annotations } = (await fixture.kube.get(HetznerCluster, CLUSTER)).metadata;
  const [copy, cluster] = fixture.manifests();
  await second.kube.apply({ ...copy, metadata: { ...copy.metadata, annotations } }, cluster);
  const { message } = await second.kube.untilReason(HetznerCluster, CLUSTER, 'FailoverIPInUse');
  expect(message).toContain(`${fixture.tenant.namespace}/${CLUSTER}`);
  expect((await second.kube.get(HetznerCluster, CLUSTER)).spec.controlPlaneEndpoint).toBeUndefined();

  await second.kube.delete(Cluster, CLUSTER);
  await second.kube.untilGone(HetznerCluster, CLUSTER);
  expect([fixture.calls, fixture.failoverIP.routedTo]).toEqual([[], holder.ip]);
});

test.concurrent.each([
  ['is not in the account', ({ tenant }) => tenant.robot.failoverIPs.all.clear(), 'is no failover address'],
  ['is a subnet', ({ failoverIP }) => (failoverIP.netmask = '255.255.255.248'), 'is a failover subnet'],
])('an address that %s is reported', async (_what, spoil, cause) => {
  const fixture = await FailoverFixture.set(sandbox);
  spoil(fixture);
  await fixture.kube.apply(fixture.manifests());
  expect((await fixture.kube.untilReason(HetznerCluster, CLUSTER, 'FailoverIPNotFound')).message).toContain(cause);
  await fixture.kube.delete(Cluster, CLUSTER);
  await fixture.kube.untilGone(HetznerCluster, CLUSTER);
});

test.concurrent('an empty listing is not believed, and a cloud control plane is reported', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  fixture.tenant.robot.fail('GET /failover', 'NOT_FOUND');
  await fixture.kube.apply(fixture.manifests({ controlPlaneEndpoint: { host: 'API.example.com.' } }));
  const { spec } = await fixture.kube.untilReady(HetznerCluster, CLUSTER);
  expect(spec.controlPlaneEndpoint).toEqual({ host: 'API.example.com.', port: 6443 });
  await fixture.kube.apply(cloudMachine('in-cloud', {}, { isControlPlane: true }));
  await fixture.kube.untilReason(HetznerCluster, CLUSTER, 'FailoverIPNeedsDedicatedServers');
});

/** Service mode has the address move at once. */
async function startMove(fixture, spoil) {
  const [holder, other] = await fixture.run(2);
  const result = spoil(fixture.tenant.robot);
  await fixture.kube.patch(HetznerBareMetalHost, holder.host, { spec: { serviceMode: true } });
  return { holder, other, result };
}

const untilFailed = (fixture, attempts) =>
  until(`failure ${attempts}`, async () => {
    const { intent } = await fixture.hostState();
    return intent.attempts === attempts && intent.failure;
  });

test.concurrent.each([
  ['has switched', 'new', ['POST 500']],
  ['has not switched', 'old', ['POST 500', 'POST 200']],
  ['has left it unrouted', 'unrouted', ['POST 500', 'POST 200']],
])('a call that fails half-way and %s is read back', async (_what, leaves, calls) => {
  const fixture = await FailoverFixture.set(sandbox);
  const { holder, other } = await startMove(fixture, (robot) =>
    robot.failoverIPs.faults.push({ code: 'FAILOVER_NOT_COMPLETE', leaves }),
  );
  if (leaves !== 'new') {
    await fixture.kube.untilEvent('FailoverIPCallFailed');
    await fixture.ageCalls(20_000);
  }
  await fixture.untilWith(other);
  expect([fixture.calls, await metric(fixture, 'moves_total')]).toEqual([calls, 1]);
  expect((await fixture.hostState()).lastMove).toMatchObject({ reason: 'HolderLeaving', from: holder.ip });
});

test.concurrent('a call that fails is reported even if it cannot be read back', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  await startMove(fixture, (robot) =>
    robot.interceptOnce(/^POST \/failover/, () => {
      robot.fail('GET /failover/{}', 'INTERNAL_ERROR');
      return NO_REPLY;
    }),
  );
  expect((await fixture.kube.untilEvent('FailoverIPCallFailed')).message).toContain('did not answer POST /failover');
});

test.concurrent('a deletion waits for a switch whose reply was lost, and undoes that one too', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const { kube, failoverIP } = fixture;
  const finishSwitch = holdSwitch(fixture);
  const { holder, other } = await startMove(fixture, (robot) =>
    robot.interceptOnce(/^POST \/failover/, (_request, proceed) => {
      void proceed();
      return NO_REPLY;
    }),
  );
  await kube.untilEvent('FailoverIPCallFailed');
  await kube.delete(Cluster, CLUSTER);
  for (const plane of [holder, other]) {
    await kube.annotate(HetznerBareMetalHost, plane.host, ABANDON_ANNOTATION, 'true');
    await kube.patch(HetznerBareMetalHost, plane.host, { spec: { serviceMode: false } });
  }
  await kube.until(HetznerCluster, CLUSTER, (cluster) =>
    conditionOf(cluster, FAILOVER_CONDITION).message.includes('may still be routing'),
  );

  finishSwitch();
  await until('the switch', () => !failoverIP.isSwitching);
  await fixture.ageCalls(150_000);
  await kube.untilGone(HetznerCluster, CLUSTER);
  expect(failoverIP.history).toEqual([other.ip, null]);
});

test.concurrent('whatever Robot answers, calls are spaced out, end in a stall, and go on', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const codes = Object.keys(FAILOVER_ERRORS['POST /failover/{}']);
  const fail = (code) => fixture.tenant.robot.fail('POST /failover/{}', code);
  let { other, result: recover } = await startMove(fixture, () => fail(codes[0]));
  for (const [index, code] of codes.entries()) {
    expect(await untilFailed(fixture, index + 1)).toContain(code);
    await fixture.untilSays(index < 2 ? 'RoutingFailoverIP' : 'FailoverIPRoutingFailed');
    expect(fixture.calls).toHaveLength(index + 1);
    recover();
    if (codes[index + 1]) recover = fail(codes[index + 1]);
    await fixture.ageCalls(600_000);
  }
  await fixture.untilWith(other);
});

test.concurrent('a call that Robot did not take up uses up none of the calls of the hour', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const maintenance = { status: 503, body: { error: { status: 503, code: 'MAINTENANCE', message: '' } } };
  const { other } = await startMove(fixture, (robot) => robot.interceptOnce(/^POST \/failover/, () => maintenance));
  await fixture.untilWith(other);
  expect([fixture.calls, (await fixture.hostState()).calledAt.length]).toEqual([['POST 503', 'POST 200'], 1]);
});

test.concurrent('a holder is cleaned up all the same once its wait is over, and the last one at once', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const { kube } = fixture;
  const [holder, other] = await fixture.run(2);
  fixture.tenant.robot.fail('POST /failover/{}', 'FAILOVER_FAILED');
  await kube.delete(Machine, holder.name);
  await kube.untilReason(HetznerBareMetalHost, holder.host, 'HandingOverFailoverIP');
  await kube.patch(HetznerBareMetalHost, holder.host, { spec: { status: { lastUpdated: hoursAgo(0.1) } } });
  await kube.untilEvent('FailoverIPNotHandedOver');
  await until("the holder's clean-up", () => fixture.tenant.robot.requests(/^POST \/reset/).length);
  await kube.untilReason(HetznerBareMetalHost, holder.host, 'BootingRescue');
  await kube.patch(HetznerBareMetalHost, holder.host, { spec: { description: 'polled again' } });
  await kube.untilReason(HetznerBareMetalHost, holder.host, 'BootingRescue');
  expect(await kube.events('FailoverIPNotHandedOver')).toHaveLength(1);

  const alone = await FailoverFixture.set(sandbox);
  const [last] = await alone.run(1);
  await alone.kube.delete(Machine, last.name);
  await until('the clean-up', () => alone.tenant.robot.requests(/^POST \/reset/).length);
  expect([alone.calls, fixture.failoverIP.routedTo === other.ip]).toEqual([[], false]);
});

test.concurrent('a cluster that has lost its status unroutes the address, but not under a login that cannot see it', async () => {
  const [fixture, stranger] = [await FailoverFixture.set(sandbox), await sandbox.addTenant()];
  const { kube } = fixture;
  const [holder] = await fixture.run(1);
  await lose(kube, HetznerBareMetalMachine, holder.name);
  await lose(kube, HetznerBareMetalHost, holder.host);
  const backup = await kube.get(HetznerCluster, CLUSTER);
  await lose(kube, HetznerCluster, CLUSTER);
  await fixture.storeLogin(stranger);
  await restore(kube, HetznerCluster, backup);
  await fixture.untilSays('FailoverIPNotFound');

  await kube.delete(Cluster, CLUSTER);
  expect((await kube.untilReason(HetznerCluster, CLUSTER, 'WrongRobotAccount')).message).toContain(ABANDON_ANNOTATION);
  await fixture.storeLogin(fixture.tenant);
  await kube.untilGone(HetznerCluster, CLUSTER);
  expect([fixture.calls, fixture.failoverIP.routedTo]).toEqual([['DELETE 200'], null]);
});

test.concurrent('with no token, a Node is initialised and certified, though never for the address, and doctor is content', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const { ip: address } = fixture.failoverIP;
  const csrApproval = { extraIPRanges: ['127.0.0.0/8'] };
  const spec = { csrApproval, cloudProvider: { mode: 'Builtin' }, skipCreatingHetznerSecretInWorkloadCluster: false };
  const [{ name, ip, listing }] = await fixture.run(1, spec);
  const { admin } = sandbox.workload;
  listing.additionalIPs.push(address);
  const kubelet = await sandbox.kubelet(`bm-${name}`);
  await kubelet.registerUninitialized();
  await kubelet.requestCertificate([ip, address], 'with-address');
  const verdict = await untilDecided(admin, 'with-address');
  expect(verdict).toMatchObject({ type: 'Denied', message: expect.stringContaining('controlPlaneFailoverIP') });
  await kubelet.requestCertificate([ip], 'without');
  expect((await untilDecided(admin, 'without')).type).toBe('Approved');
  await admin.until(NodeObject, `bm-${name}`, (node) => node.spec.providerID);
  await fixture.kube.untilReason(HetznerCluster, CLUSTER, 'Ready', 'TargetClusterSecretReady');

  listing.firewall = { input: [{ dst_ip: `${ip}/32` }], output: [{}] };
  const findings = await doctor(fixture);
  expect(findings.filter(({ check }) => /^(Failover|Cloud token|Robot firewall)/.test(check))).toMatchObject([
    { check: 'Failover IP', result: 'ok', message: expect.stringContaining(`routed to ${ip}`) },
    { check: 'Robot firewall', result: 'problem', cure: expect.stringContaining(address) },
  ]);
  expect(fixture.tenant.cloud.log).toEqual([]);
});
