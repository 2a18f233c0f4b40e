import { expect, test } from '@jest/globals';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { EVERYTHING, untilListedTwice, untilTargets } from '../../harness/fixtures/cluster.ts';
import { CLUSTER, cloudMachine, cluster } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// Without a sync period in the way, every pass and request has a cause.
const sandbox = useSandbox();

const clusterPasses = () => sandbox.operator.metric('capi_hetzner_reconcile_total', 'controller="hetznercluster"');

test('workers that come and go cost the cluster no request, and hardly a pass', async () => {
  const { kube, cloud } = await sandbox.addTenant();
  await kube.apply(cluster(EVERYTHING), cloudMachine('cp', {}, { isControlPlane: true }));
  await kube.untilReady(HCloudMachine, 'cp');
  await untilTargets(cloud.loadBalancers.list[0], [cloud.servers.named('cp').id]);
  await kube.until(HetznerCluster, CLUSTER, ({ status }) => status.controlPlaneLoadBalancer.targets.length);
  const [passes, start] = [await clusterPasses(), cloud.log.length];
  expect(passes).toBeGreaterThan(0);

  const names = Array.from({ length: 10 }, (_, index) => `w${index}`);
  await Promise.all(names.map((name) => kube.apply(cloudMachine(name))));
  for (const name of names) await kube.untilReady(HCloudMachine, name);
  for (const name of names) await kube.delete(Machine, name);
  for (const name of names) await kube.untilGone(HCloudMachine, name);
  expect(cloud.log.slice(start).filter(({ path }) => /^\/(networks|load_b|placement|firewalls)/.test(path))).toEqual(
    [],
  );
  expect((await clusterPasses()) - passes).toBeLessThanOrEqual(2);
});

test('at rest, ten clusters and a hundred servers on one token share six requests a period, and write nothing', async () => {
  const { kube, cloud, osKey, namespace } = await sandbox.addTenant();
  await sandbox.operator.stop();
  await sandbox.launchOperator({ flags: ['--sync-period=2s', `--namespace=${namespace}`] });
  cloud.sshKeys.add('admin', osKey.public);
  for (let index = 1; index < 100; index++) cloud.servers.add({ name: `server-${index}` });
  const names = [CLUSTER, ...Array.from({ length: 9 }, (_, index) => `other-${index}`)];
  const spec = { ...EVERYTHING, sshKeys: { hcloud: [{ name: 'admin' }] } };
  await kube.apply(...names.map((name) => cluster(spec, name)), cloudMachine('cp', {}, { isControlPlane: true }));
  for (const name of names) await kube.untilReady(HetznerCluster, name);
  await kube.untilReady(HCloudMachine, 'cp');
  await kube.until(
    HetznerCluster,
    CLUSTER,
    ({ status }) => status.controlPlaneLoadBalancer.targets.length && status.networkStatus.attachedServers.length,
  );
  await untilListedTwice(cloud, '/networks');

  const versions = async () => (await kube.list(HetznerCluster)).map(({ metadata }) => metadata.resourceVersion);
  const [before, start] = [await versions(), cloud.log.length];
  const tally = () => {
    const lines = cloud.log.slice(start).map(({ line, query }) => `${line} ${query.get('page')}`);
    return Object.fromEntries(lines.map((line) => [line, lines.filter((other) => other === line).length]));
  };
  await until('three periods', () => tally()['GET /networks 1'] >= 3);
  const counted = tally();
  expect(Object.keys(counted).sort()).toEqual(
    ['firewalls 1', 'load_balancers 1', 'networks 1', 'placement_groups 1', 'servers 1', 'servers 2'].map(
      (list) => `GET /${list}`,
    ),
  );
  expect(Math.max(...Object.values(counted))).toBeLessThanOrEqual(counted['GET /networks 1'] + 1);
  expect(await versions()).toEqual(before);
});
