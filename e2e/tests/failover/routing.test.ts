import { expect, test } from '@jest/globals';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { FAILOVER_CONDITION } from '../../../api/failover-ip.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { PAUSED_ANNOTATION } from '../../../api/names.ts';
import { FAILOVER_UNIT } from '../../../hetzner/failover-unit.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { untilDecided } from '../../harness/certificates.ts';
import { readText } from '../../harness/dedicated/files.ts';
import { FailoverFixture } from '../../harness/fixtures/failover.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER, secret } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// Most of the time goes into the operator's 15 s of patience, so the tests run side by side.
const sandbox = useSandbox({ hasWorkloadCluster: true });

/** A probe comes every 2 s, so this many outlast the patience. */
async function untilProbedPastPatience({ api }) {
  const before = api.connections;
  await until('20 s of probes', () => api.connections > before + 10);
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
  const finishSwitch = fixture.holdSwitch();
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
  expect(await fixture.metric('up', `host="${dead.host}"`)).toBe(1);
  const diedAt = Date.now();
  dead.api.state = 'silent';
  expect((await fixture.untilSays('ControlPlaneNotAnswering')).message).toContain(`${dead.host} (it timed out)`);
  expect(await fixture.metric('up')).toBe(0);

  const { status } = await fixture.untilWith(...others);
  const seconds = (fixture.tenant.robot.requests(/^POST \/failover/)[0].at - diedAt) / 1000;
  // The patience of 15 s counts from the start of the first failed probe, which may have been under way for 4 s.
  expect(seconds).toBeGreaterThan(11);
  expect(seconds).toBeLessThan(30);
  const to = fixture.failoverIP.routedTo;
  expect(status.controlPlaneFailoverIP).toMatchObject({
    serverIP: to,
    lastMove: { reason: 'HolderNotAnswering', from: dead.ip, to },
  });
  expect((await fixture.kube.untilEvent('FailoverIPMoved')).message).toContain(`from ${dead.ip} to ${to}`);
  expect(await fixture.metric('moves_total', 'reason="HolderNotAnswering"')).toBe(1);

  dead.api.state = 'answering';
  const probes = dead.api.connections;
  await until('more probes', () => dead.api.connections > probes + 1);
  expect(await fixture.metric('up', `server_ip="${to}"`)).toBe(1);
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
  expect(await fixture.metric('up', `host="${holder.host}"`)).toBe(1);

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
  // The holder's probes stop only after that has been written.
  const othersProbes = other.api.connections;
  await until('more probes', () => other.api.connections > othersProbes + 1);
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
  const findings = await fixture.doctor();
  expect(findings.filter(({ check }) => /^(Failover|Cloud token|Robot firewall)/.test(check))).toMatchObject([
    { check: 'Failover IP', result: 'ok', message: expect.stringContaining(`routed to ${ip}`) },
    { check: 'Robot firewall', result: 'problem', cure: expect.stringContaining(address) },
  ]);
  expect(fixture.tenant.cloud.log).toEqual([]);
});
