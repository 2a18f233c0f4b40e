import { expect, test } from '@jest/globals';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { CLUSTER, cloudMachine, cluster } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox({ operator: { flags: ['--sync-period=2s'] } });
const COUNT = 100;
/** At the default --sync-period. */
const PERIODS_PER_HOUR = 20;

test('100 machines take at most 1.7 requests and 4 writes each, and at rest 180 requests an hour and no writes', async () => {
  const { kube, cloud, osKey } = await sandbox.addTenant();
  const earlierPatches = await sandbox.management.writesTo(HCloudMachine);
  const countPatches = async () => (await sandbox.management.writesTo(HCloudMachine)) - earlierPatches;
  cloud.servers.bootMs = 5000;
  cloud.sshKeys.add('admin', osKey.public);
  await kube.apply(cluster({ sshKeys: { hcloud: [{ name: 'admin' }] } }));
  await kube.untilReady(HetznerCluster, CLUSTER);

  const names = Array.from({ length: COUNT }, (_, index) => `m${index}`);
  // In tens, so that no machine waits long for its Machine however slow this computer is.
  for (let start = 0; start < COUNT; start += 10) {
    await Promise.all(names.slice(start, start + 10).map((name) => kube.apply(cloudMachine(name))));
  }
  await until('all machines', async () =>
    (await kube.list(HCloudMachine)).every((machine) => conditionOf(machine, 'Ready')?.status === 'True'),
  );
  expect(cloud.servers.list).toHaveLength(COUNT);
  expect(cloud.log.length / COUNT).toBeLessThanOrEqual(1.7);
  // One patch of each is Cluster API's, which makes the Machine its owner.
  const patches = await countPatches();
  expect(patches / COUNT).toBeGreaterThan(1);
  expect(patches / COUNT - 1).toBeLessThanOrEqual(4);

  const { length: start } = cloud.log;
  const listsSince = () =>
    cloud.log.slice(start).filter(({ path, query }) => path === '/servers' && query.get('page') === '1');
  const [first, , , fourth] = await until('three periods', () => listsSince().length > 3 && listsSince());
  const perPeriod = cloud.log.filter(({ at }) => at >= (first?.at ?? 0) && at < (fourth?.at ?? 0)).length / 3;
  expect(perPeriod * PERIODS_PER_HOUR).toBeLessThanOrEqual(180);
  expect(await countPatches()).toBe(patches);
  expect(cloud.writes).toHaveLength(COUNT);
});

test('with the budget nearly spent, new machines wait, a deletion goes through, and Hetzner never answers 429', async () => {
  const { kube, cloud } = await sandbox.addTenant();
  await kube.apply(cluster(), cloudMachine('old'));
  await kube.untilReady(HCloudMachine, 'old');
  cloud.remaining = 120;
  const { length } = cloud.log;
  await until('the operator to see the budget', () => cloud.log.length > length + 1);

  await kube.apply(cloudMachine('new'));
  await kube.delete(Machine, 'old');
  await kube.untilGone(HCloudMachine, 'old');
  await kube.untilReason(HCloudMachine, 'new', 'RateLimitExceeded');
  expect(cloud.servers.list).toEqual([]);
  expect(cloud.log.filter(({ status }) => status === 429)).toEqual([]);
});
