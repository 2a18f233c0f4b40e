import { expect, test } from '@jest/globals';
import { AT_ONCE, VolumeFixture } from '../../harness/fixtures/volumes.ts';
import { Claim, claim } from '../../harness/kubernetes/storage.ts';
import { NO_REPLY } from '../../harness/simulator.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// A claim is deleted while nobody knows what became of the request for its volume.

const sandbox = useSandbox({ runsPods: true, operator: { flags: ['--sync-period=2s'] } });

test('a volume that shows only after the first search is not leaked, and a claim with none still goes', async () => {
  const { workload, tenant } = await VolumeFixture.start(sandbox);
  const { cloud } = tenant;
  const names = ['slow', 'unlisted', 'lost'];
  const creates = new Map();
  const stopHolding = cloud.intercept(async ({ method, path, body }, proceed) => {
    if (`${method} ${path}` !== 'POST /volumes') return proceed();
    const { name, labels } = JSON.parse(body);
    creates.set(labels['pvc-name'], { name, proceed });
    return NO_REPLY;
  });
  await workload.apply(names.map((name) => claim(name, { storageClassName: AT_ONCE })));
  await until('the creates', () => creates.size === names.length);
  await sandbox.operator.stop();
  stopHolding();
  for (const name of names) await workload.delete(Claim, name);

  await creates.get('unlisted').proceed();
  const listAgain = cloud.listNothing('volumes');
  const since = cloud.log.length;
  await sandbox.operator.restart();
  await until('a search for each', () =>
    [...creates.values()].every(({ name }) =>
      cloud.log.slice(since).some(({ query, status }) => query.get('name') === name && status === 200),
    ),
  );
  listAgain();
  await creates.get('slow').proceed();
  expect(cloud.volumes.list).toHaveLength(2);

  await until('both volumes to go', () => cloud.volumes.list.length === 0);
  for (const name of names) await workload.untilGone(Claim, name);
});
