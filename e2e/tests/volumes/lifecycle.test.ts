import { beforeAll, expect, test } from '@jest/globals';
import { runningNode } from '../../harness/certificates.ts';
import { AT_ONCE, staticVolume, VolumeFixture } from '../../harness/fixtures/volumes.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import {
  Claim,
  CSINode,
  claim,
  LOCATION_LABEL,
  PersistentVolume,
  Pod,
  pod,
  StatefulSet,
  statefulSet,
  storageClass,
  VolumeAttachment,
} from '../../harness/kubernetes/storage.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// With the real scheduler and controller manager. The tests share one cluster, and each has claims of its own.

const sandbox = useSandbox({ runsPods: true, operator: { flags: ['--sync-period=3s'] } });
let fixture: VolumeFixture;
beforeAll(async () => {
  fixture = await VolumeFixture.start(sandbox);
});

const writesFor = ({ id }) =>
  fixture.tenant.cloud.writes.flatMap(({ line }) =>
    line.includes(`/${id}`) ? line.replace(`/volumes/${id}`, '') : [],
  );
const untilDeleted = ({ id }) => until('the volume to go', () => !fixture.tenant.cloud.volumes.all.has(id));

test.concurrent("a StatefulSet's claim is bound, attached, grown, moved to another node and deleted", async () => {
  const { workload, tenant } = fixture;
  await workload.apply(statefulSet('db', 1, { size: '1500Mi' }));
  const first = await fixture.untilRunning('db-0');
  const volume = await fixture.untilBound('data-db-0');
  expect(volume).toMatchObject({
    size: 10,
    server: fixture.server(first).id,
    location: { name: 'fsn1' },
    format: null,
  });
  expect(volume.labels).toEqual({
    'capi.syself.com/namespace': tenant.namespace,
    'capi.syself.com/cluster': 'demo',
    'capi.syself.com/role': 'volume',
    'managed-by': 'csi-driver',
    'pv-name': volume.name,
    'pvc-name': 'data-db-0',
    'pvc-namespace': tenant.namespace,
  });

  await fixture.grow('data-db-0', '20500Mi');
  const grown = await workload.until(Claim, 'data-db-0', ({ status }) => status.capacity.storage === '21Gi');
  expect([volume.size, grown.metadata.finalizers]).toEqual([21, ['kubernetes.io/pvc-protection']]);

  const second = first === 'a' ? 'b' : 'a';
  const nodeSelector = { 'kubernetes.io/hostname': second };
  await workload.patch(StatefulSet, 'db', { spec: { template: { spec: { nodeSelector } } } });
  await workload.until(Pod, 'db-0', ({ spec, status }) => spec.nodeName === second && status.phase === 'Running');
  expect(volume.server).toBe(fixture.server(second).id);

  await workload.delete(StatefulSet, 'db');
  await workload.delete(Claim, 'data-db-0');
  await untilDeleted(volume);
  await workload.untilGone(PersistentVolume, volume.name);
  const actions = ['attach', 'resize', 'detach', 'attach', 'detach'].map((verb) => `POST /actions/${verb}`);
  expect(writesFor(volume)).toEqual([...actions, 'DELETE ']);
});

test.concurrent("a class's parameters reach the PersistentVolume, and Retain keeps the volume", async () => {
  const { workload, tenant } = fixture;
  const parameters = {
    'csi.storage.k8s.io/fstype': 'xfs',
    'csi.storage.k8s.io/node-publish-secret-name': "${pvc.annotations['example.com/key']}",
    'csi.storage.k8s.io/node-publish-secret-namespace': '${pvc.namespace}',
    fsFormatOptions: '-i nrext64=1',
    labels: 'team = db,',
    colour: 'red',
  };
  const fields = { volumeBindingMode: 'Immediate', reclaimPolicy: 'Retain', mountOptions: ['noatime'], parameters };
  const written = claim('kept', { storageClassName: 'luks' });
  written.metadata.annotations = { 'example.com/key': 'passphrase' };
  await workload.apply(storageClass('luks', fields), written);
  const volume = await fixture.untilBound('kept');
  expect(volume.labels.team).toBe('db');
  expect((await workload.get(PersistentVolume, volume.name)).spec).toMatchObject({
    mountOptions: ['noatime'],
    persistentVolumeReclaimPolicy: 'Retain',
    nodeAffinity: {
      required: { nodeSelectorTerms: [{ matchExpressions: [{ key: LOCATION_LABEL, values: ['fsn1'] }] }] },
    },
    csi: {
      fsType: 'xfs',
      volumeAttributes: { fsFormatOptions: '-i nrext64=1' },
      nodePublishSecretRef: { namespace: tenant.namespace, name: 'passphrase' },
    },
  });
  expect((await workload.untilEvent('ParameterIgnored', 'kept')).message).toContain('colour');

  await workload.delete(Claim, 'kept');
  await workload.until(PersistentVolume, volume.name, ({ status }) => status.phase === 'Released');
  await workload.delete(PersistentVolume, volume.name);
  await workload.untilGone(PersistentVolume, volume.name);
  expect(writesFor(volume)).toEqual([]);
});

test.concurrent('block volumes for one pod are attached in turn, so Hetzner refuses none as locked', async () => {
  const names = ['block-0', 'block-1', 'block-2', 'block-3'];
  await fixture.workload.apply(
    names.map((name) => claim(name, { volumeMode: 'Block' })),
    pod('blocks', names, { volumeMode: 'Block' }),
  );
  await fixture.untilRunning('blocks');
  for (const name of names) {
    const volume = await fixture.untilBound(name);
    expect(writesFor(volume)).toEqual(['POST /actions/attach']);
    const { spec } = await fixture.workload.get(PersistentVolume, volume.name);
    expect([spec.volumeMode, spec.csi.fsType]).toEqual(['Block', undefined]);
  }
});

test.concurrent.each([
  ['shared', { accessModes: ['ReadWriteMany'] }, 'one node at a time'],
  ['clone', { dataSource: { kind: 'PersistentVolumeClaim', name: 'other' } }, 'no snapshots or clones'],
  ['huge', { size: '11Ti' }, 'largest volume'],
])('the claim "%s" is told what Hetzner cannot do, and can be deleted', async (name, spec, words) => {
  await fixture.workload.apply(claim(name, { storageClassName: AT_ONCE, ...spec }));
  expect((await fixture.workload.untilEvent('VolumeRequestUnsupported', name)).message).toContain(words);
  expect(fixture.tenant.cloud.volumes.list.filter(({ labels }) => labels['pvc-name'] === name)).toEqual([]);
  await fixture.workload.delete(Claim, name);
  await fixture.workload.untilGone(Claim, name);
});

test.concurrent('a pod on a dedicated server gets an Event and no volume', async () => {
  const { kubelet } = await runningNode(sandbox, fixture.tenant);
  await kubelet.registerUninitialized();
  const written = claim('metal');
  written.metadata.annotations = { 'volume.kubernetes.io/selected-node': kubelet.name };
  await fixture.workload.apply(written);
  expect((await fixture.workload.untilEvent('NodeCannotHaveVolumes', 'metal')).message).toContain('dedicated server');
  const { annotations } = (await fixture.workload.get(Claim, 'metal')).metadata;
  expect(annotations).not.toHaveProperty(['volume.kubernetes.io/selected-node']);
});

test.concurrent("a forged CSINode does not get a volume attached to another's server", async () => {
  const { workload, tenant } = fixture;
  await fixture.addNode('forger');
  await workload.patch(NodeObject, 'forger', { spec: { unschedulable: true } });
  const victim = tenant.cloud.servers.add({ name: 'victim' });
  const { spec } = await workload.get(CSINode, 'forger');
  await workload.delete(CSINode, 'forger');
  const drivers = [{ ...spec.drivers[0], nodeID: String(victim.id) }];
  await workload.apply({
    apiVersion: CSINode.apiVersion,
    kind: CSINode.kind,
    metadata: { name: 'forger' },
    spec: { drivers },
  });
  const volume = await fixture.bind('forged');
  await workload.apply(pod('forged', ['forged'], { nodeName: 'forger' }));
  await fixture.untilRunning('forged');
  expect(volume.server).toBe(fixture.server('forger').id);
});

test.concurrent("a volumeHandle reaches an existing volume only once it is allowed, and never another cluster's", async () => {
  const { workload, tenant } = fixture;
  const existing = tenant.cloud.volumes.add({ name: 'existing', labels: { owner: 'me' } });
  const labels = {
    'capi.syself.com/namespace': 'other',
    'capi.syself.com/cluster': 'demo',
    'capi.syself.com/role': 'volume',
  };
  const others = tenant.cloud.volumes.add({ name: 'others', labels });
  for (const { name, id } of [existing, others]) {
    const policy = { persistentVolumeReclaimPolicy: 'Delete' };
    await workload.apply(staticVolume(name, id, tenant.namespace, policy), claim(name, { storageClassName: '' }));
    await fixture.place(name, 'a');
    await until('the refusal', async () =>
      (await workload.client.list(VolumeAttachment)).some(
        ({ spec, status }) =>
          spec.source.persistentVolumeName === name && status.attachError?.message.includes('volumes.allowed'),
      ),
    );
  }
  expect([writesFor(existing), writesFor(others)]).toEqual([[], []]);

  await fixture.configure({ allowed: [' existing ', String(others.id)] });
  await fixture.untilRunning('existing');
  expect(existing.labels).toMatchObject({ owner: 'me', 'capi.syself.com/role': 'volume' });
  await fixture.removePod('others');
  await workload.delete(Claim, 'others');
  await until(
    'the refusal to delete',
    async () => (await sandbox.workload.admin.events('VolumeNotAllowed', 'others')).length,
  );
  expect(writesFor(others)).toEqual([]);
});

test.concurrent('drift at Hetzner is noticed: a volume that is detached, grown or deleted', async () => {
  const { workload, tenant } = fixture;
  const volume = await fixture.bind('drifts');
  await fixture.place('drifts', 'a');
  await fixture.untilRunning('drifts');
  const untilTold = (words) =>
    until(words, async () =>
      (await workload.events('VolumeDrifted', 'drifts')).some(({ message }) => message.includes(words)),
    );

  tenant.cloud.volumes.detach(volume);
  await untilTold('delete the pod');
  await until('the volume to be back', () => volume.server === fixture.server('a').id);
  volume.size = 15;
  await untilTold('request 15Gi');
  await fixture.grow('drifts', '12Gi');
  await workload.until(Claim, 'drifts', ({ status }) => status.capacity.storage === '15Gi');

  tenant.cloud.volumes.remove(volume);
  await workload.untilEvent('VolumeMissing', 'drifts');
  await fixture.removePod('drifts');
  await workload.delete(Claim, 'drifts');
  await workload.untilGone(PersistentVolume, volume.name);
  expect(writesFor(volume)).toEqual(['POST /actions/attach', 'POST /actions/attach']);
});

test.concurrent('a volume is taken from a server that is off, and never from one that runs', async () => {
  const { workload, tenant } = fixture;
  await fixture.addNode('holder');
  await workload.patch(NodeObject, 'holder', { spec: { unschedulable: true } });
  const volume = await fixture.bind('held');
  tenant.cloud.volumes.attach(volume, fixture.server('holder'));
  await fixture.place('held', 'b');
  expect((await workload.untilEvent('VolumeAttachedElsewhere', 'held')).message).toContain(`detach ${volume.id}`);
  expect(volume.server).toBe(fixture.server('holder').id);

  fixture.server('holder').status = 'off';
  await fixture.untilRunning('held');
});

test.concurrent('a protected volume outlives its claim, without the labels of the cluster', async () => {
  const volume = await fixture.bind('protected');
  volume.protection.delete = true;
  await fixture.workload.delete(Claim, 'protected');
  await fixture.workload.untilGone(PersistentVolume, volume.name);
  expect(Object.keys(fixture.tenant.cloud.volumes.find(volume.id).labels).join()).not.toContain('capi.syself.com');
});
