import { expect, test } from '@jest/globals';
import { Cluster } from '../../../api/cluster-api.ts';
import { TAKE_FAILOVER_IP_ANNOTATION } from '../../../api/failover-ip.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION } from '../../../api/names.ts';
import { lose, restore } from '../../harness/backups.ts';
import { FailoverFixture } from '../../harness/fixtures/failover.ts';
import { CLUSTER, cloudMachine, host } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';

const sandbox = useSandbox({ hasWorkloadCluster: true });

test.concurrent('a new address is taken from the server that it was ordered for only if that is a free host, or once on request', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const { kube, failoverIP, tenant } = fixture;
  const { owner } = failoverIP;
  failoverIP.routedTo = owner.ipv4;
  await kube.apply(fixture.manifests());
  const { message } = await kube.untilReason(HetznerCluster, CLUSTER, 'FailoverIPRoutedElsewhere');
  expect(message).toContain(`${TAKE_FAILOVER_IP_ANNOTATION}=${owner.ipv4}`);
  expect((await kube.get(HetznerCluster, CLUSTER)).status.initialization).toBeUndefined();
  expect(await fixture.doctor()).toContainEqual(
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
