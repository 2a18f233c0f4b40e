import { readFileSync } from 'node:fs';
import { expect, jest, test } from '@jest/globals';
import { Stalled, Waiting } from '../../../operator/outcomes.ts';
import { Notifier } from '../../../operator/source.ts';
import { WorkloadClusters } from '../../../operator/workload-clusters.ts';
import { freePort } from '../../harness/child.ts';
import { secret } from '../../harness/manifests.ts';
import { until } from '../../harness/until.ts';
import { barrier, run } from './controllers.ts';
import { addWidget, useWorkshop, Widget } from './widgets.ts';

const workshop = useWorkshop();

test.concurrent('a workload connection follows its kubeconfig, and a bad or unreachable one holds up no other', async () => {
  const clusters = new WorkloadClusters();
  const stores = new Set();
  const reconcile = async (scope) => {
    const workload = await clusters.connect(scope, scope.object.metadata.name);
    if (scope.object.metadata.name === 'sound') stores.add(workload);
    if (!workload.liveCache(scope, Widget).isSynced) throw new Waiting('Impossible', '');
  };
  const { kube } = await run(workshop, { concurrency: 1, reconcile });
  const { address } = workshop.sandbox.surroundings;
  const sound = readFileSync(kube.kubeconfigPath, 'utf8');
  const kubeconfigs = {
    down: sound.replace(workshop.plane.url, `https://${address}:${await freePort(address)}`),
    unsafe: workshop.plane.kubeconfigFor({ token: 'a' }).replace('token: a', 'exec: {command: no-such-program}'),
    sound,
  };
  for (const [name, value] of Object.entries(kubeconfigs)) {
    await kube.apply(secret(`${name}-kubeconfig`, { value }));
    await addWidget(kube, name);
  }
  await kube.untilReason(Widget, 'down', 'WorkloadClusterUnreachable');
  expect((await kube.untilReason(Widget, 'unsafe', 'KubeconfigInvalid')).message).toContain('exec');
  await kube.untilReady(Widget, 'sound');
  expect(stores.size).toBe(1);

  const close = jest.spyOn([...stores][0], 'close');
  for (const name of ['down', 'sound'])
    await kube.apply(secret(`${name}-kubeconfig`, { value: `${sound}\n# rotated` }));
  await kube.untilReady(Widget, 'down');
  await until('the old connection to close', () => close.mock.calls.length);
  expect(stores.size).toBe(2);
});

test.concurrent('a new object of a workload cluster does not wait for those that something else has woken', async () => {
  const [clusters, stuck, changes, seen] = [new WorkloadClusters(), barrier(), new Notifier(), []];
  const objects = await workshop.addNamespace();
  const perObject = {
    name: 'per-object',
    resource: Widget,
    concurrency: 1,
    keyOf: ({ metadata }) => (metadata.namespace === objects.namespace ? metadata.name : undefined),
    async reconcile(scope, [{ metadata }]) {
      scope.watch(changes.source);
      if (seen.includes(metadata.name)) await stuck.reached();
      seen.push(metadata.name);
    },
  };
  const reconcile = async (scope) => void (await clusters.connect(scope, 'owner')).run(scope, perObject);
  const { kube } = await run(workshop, { reconcile });
  for (const name of ['first', 'second']) await addWidget(objects, name);
  await kube.apply(secret('owner-kubeconfig', { value: readFileSync(kube.kubeconfigPath, 'utf8') }));
  await addWidget(kube, 'owner');
  await until('the first reconciles', () => seen.length === 2);

  changes.notify();
  await stuck.untilReached();
  await addWidget(objects, 'new');
  await until('the new object', () => seen.includes('new')).finally(stuck.open);
});

test.concurrent("a workload cluster's controller runs while its owner asks for it, and waits for no other cluster", async () => {
  const [clusters, stuck, seen] = [new WorkloadClusters(), barrier(), []];
  const objects = await workshop.addNamespace();
  const perObject = {
    name: 'per-object',
    resource: Widget,
    concurrency: 1,
    keyOf: ({ metadata }) => (metadata.namespace === objects.namespace ? metadata.name : undefined),
    async reconcile(scope, [{ metadata, spec }]) {
      if (scope.object.metadata.name === 'slow') return stuck.reached();
      seen.push(metadata.name);
      if (!spec.size) throw new Stalled('NoSize', `${metadata.name} has no size`);
    },
  };
  const reconcile = async (scope) => {
    const [failure] = (await clusters.connect(scope, scope.object.metadata.name)).run(scope, perObject).values();
    if (failure) throw failure.error;
  };
  const { kube } = await run(workshop, { reconcile });
  await addWidget(objects, 'first');
  for (const name of ['slow', 'quick']) {
    await kube.apply(secret(`${name}-kubeconfig`, { value: readFileSync(kube.kubeconfigPath, 'utf8') }));
    await addWidget(kube, name);
    await stuck.untilReached();
  }
  expect((await kube.untilReason(Widget, 'quick', 'NoSize')).message).toBe('first has no size');
  await objects.patch(Widget, 'first', { spec: { size: 1 } });
  await kube.untilReady(Widget, 'quick');

  await kube.patch(Widget, 'quick', { spec: { paused: true } });
  await kube.untilReason(Widget, 'quick', 'Paused', 'Paused');
  await addWidget(objects, 'second', { size: 1 });
  await addWidget(kube, 'marker');
  await kube.untilReason(Widget, 'marker', 'WaitingForKubeconfig');
  expect(seen).not.toContain('second');
  await kube.patch(Widget, 'quick', { spec: { paused: false } });
  await until('the backlog', () => seen.includes('second'));
  stuck.open();
});
