// Hetzner's real CSI controller binds, attaches, grows, moves and deletes volumes.
// With a file's name as its argument, the journey saves there what was written at each stage.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { Event } from '../../../operator/events.ts';
import type { KubeObject, Resource } from '../../../operator/objects.ts';
import { addressesOfNode } from '../../harness/cloud/nodes.ts';
import { CsiController } from '../../harness/csi.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import {
  Claim,
  claim,
  csiDriver,
  PersistentVolume,
  Pod,
  StatefulSet,
  statefulSet,
  storageClass,
  VolumeAttachment,
} from '../../harness/kubernetes/storage.ts';
import { PodRunner } from '../../harness/pod-runner.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { say } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';

const SPECIAL_CLASS = storageClass('special', {
  volumeBindingMode: 'Immediate',
  reclaimPolicy: 'Retain',
  mountOptions: ['noatime', 'discard'],
  parameters: {
    'csi.storage.k8s.io/fstype': 'xfs',
    'csi.storage.k8s.io/node-publish-secret-name': `luks-\${pvc.name}`,
    'csi.storage.k8s.io/node-publish-secret-namespace': `\${pvc.namespace}`,
    labels: 'team=storage,example.com/tier=gold',
    fsFormatOptions: '-i nrext64=1',
  },
});
const WATCHED: Resource[] = [PersistentVolume, Claim, VolumeAttachment];

const sandbox = new Sandbox();
const stages: object[] = [];
/** Each version of each watched object since the last stage. */
const changes: { type: string; object: KubeObject }[] = [];

async function watch(resource: Resource, signal: AbortSignal): Promise<void> {
  const from = { resourceVersion: '', timeoutSeconds: 3600 };
  for await (const change of sandbox.workload.admin.client.watch(resource, {}, from, signal)) {
    if (change.type !== 'BOOKMARK') changes.push(change);
  }
}

async function endStage(stage: string, { cloud }: Tenant): Promise<void> {
  say(stage);
  const { client } = sandbox.workload.admin;
  const lists = [...WATCHED, Event].map(async (resource: Resource) => [resource.plural, await client.list(resource)]);
  stages.push({
    stage,
    ...Object.fromEntries(await Promise.all(lists)),
    changes: changes.splice(0),
    requests: cloud.log
      .splice(0)
      .map(({ line, query, body, status }) => ({ line, query: String(query), body, status })),
    hetznerVolumes: structuredClone(cloud.volumes.list),
  });
}

/** Takes a StatefulSet's one claim through its life, up to its deletion. */
async function live(tenant: Tenant, name: string, claimOptions: Parameters<typeof claim>[1]): Promise<string> {
  const kube = sandbox.workload.admin;
  const { volumes, servers } = tenant.cloud;
  const [podName, claimName] = [`${name}-0`, `data-${name}-0`];
  const untilRunning = async (notOn?: string): Promise<string> => {
    const isThere = ({ spec, status }: Pod): boolean => status.phase === 'Running' && spec.nodeName !== notOn;
    return String((await kube.until(Pod, podName, isThere)).spec.nodeName);
  };

  await kube.apply(statefulSet(name, 1, claimOptions));
  const first = await untilRunning();
  const volumeName = String((await kube.get(Claim, claimName)).spec.volumeName);
  const volume = volumes.named(volumeName);
  assert.equal(volume?.server, servers.named(first)?.id);
  await endStage(`${name}: bound and attached`, tenant);

  await kube.patch(Claim, claimName, { spec: { resources: { requests: { storage: '20500Mi' } } } });
  await kube.until(Claim, claimName, ({ status }) => status.capacity?.storage === '21Gi');
  assert.equal(volume?.size, 21);
  await endStage(`${name}: grown`, tenant);

  await kube.patch(NodeObject, first, { spec: { unschedulable: true } });
  await kube.delete(Pod, podName);
  const second = await untilRunning(first);
  await kube.patch(NodeObject, first, { spec: { unschedulable: null } });
  assert.deepEqual(
    volumes.history.filter(({ volumeID }) => volumeID === volume?.id).map(({ serverID }) => serverID),
    [first, second].map((node) => servers.named(node)?.id),
  );
  await endStage(`${name}: moved`, tenant);

  await kube.delete(StatefulSet, name);
  await until('the volume to be detached', async () => (await kube.list(VolumeAttachment)).length === 0);
  assert.equal(volume?.server, null);
  await endStage(`${name}: detached`, tenant);
  await kube.delete(Claim, claimName);
  return volumeName;
}

try {
  await sandbox.start({ runsPods: true, operator: false });
  const kube = sandbox.workload.admin;
  const tenant = await sandbox.addTenant();
  const { cloud } = tenant;
  const runner = new PodRunner(sandbox);
  for (const name of ['worker-1', 'worker-2']) {
    const server = cloud.servers.add({ name });
    await (await sandbox.kubelet(name)).register(addressesOfNode(server), `hcloud://${server.id}`);
    await runner.addNode(name, server);
  }
  await kube.apply(csiDriver(), storageClass(), SPECIAL_CLASS);
  const controller = await CsiController.start(sandbox, tenant);
  const stop = new AbortController();
  sandbox.onStop(() => stop.abort());
  for (const resource of WATCHED) watch(resource, stop.signal).catch((error) => assert(stop.signal.aborted, error));

  await kube.untilGone(PersistentVolume, await live(tenant, 'plain', {}));
  assert.equal(cloud.volumes.list.length, 0);
  await endStage('plain: deleted', tenant);

  const retained = await live(tenant, 'block', { storageClassName: 'special', volumeMode: 'Block', size: '1Gi' });
  await kube.until(PersistentVolume, retained, ({ status }) => status.phase === 'Released');
  assert(cloud.volumes.named(retained));
  await endStage('block: released', tenant);

  await kube.apply(claim('xfs', { storageClassName: 'special', size: '11G' }));
  await kube.until(Claim, 'xfs', ({ status }) => status.phase === 'Bound');
  await endStage('xfs: bound with no pod', tenant);

  await kube.apply(
    claim('shared', { storageClassName: 'special', accessModes: ['ReadWriteMany'] }),
    claim('huge', { storageClassName: 'special', size: '11Ti' }),
  );
  for (const name of ['shared', 'huge']) await kube.untilEvent('ProvisioningFailed', name);
  await endStage('shared and huge: refused', tenant);

  await controller.stop();
  await runner.end();
  assert.deepEqual([...cloud.violations], []);
} finally {
  if (process.argv[2]) writeFileSync(process.argv[2], JSON.stringify(stages, null, 1));
  await sandbox.stop();
}
