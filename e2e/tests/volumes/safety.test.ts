import { afterEach, expect, test } from '@jest/globals';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { PAUSED_ANNOTATION } from '../../../api/names.ts';
import { Secret } from '../../../operator/objects.ts';
import { lose } from '../../harness/backups.ts';
import { NETWORK, untilListedTwice } from '../../harness/fixtures/cluster.ts';
import { AT_ONCE, staticVolume, VolumeFixture } from '../../harness/fixtures/volumes.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import { Claim, claim, PersistentVolume, Pod, pod, VolumeAttachment } from '../../harness/kubernetes/storage.ts';
import { CLUSTER, cluster, secret } from '../../harness/manifests.ts';
import { NO_REPLY } from '../../harness/simulator.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// No fault loses a volume or makes a second one. Each test has the whole workload cluster.

const sandbox = useSandbox({ runsPods: true, operator: { flags: ['--sync-period=2s'] } });
let fixture: VolumeFixture;
afterEach(() => fixture.end());

const CREATE = /^POST \/volumes$/;
const atOnce = (name, spec = {}) => claim(name, { storageClassName: AT_ONCE, ...spec });

/** The next such request takes effect, and the operator dies before it learns of that. */
function killAt(line) {
  return new Promise((resolve) => {
    fixture.tenant.cloud.interceptOnce(line, async (_request, proceed) => {
      await sandbox.operator.stop();
      await proceed();
      resolve();
      return NO_REPLY;
    });
  });
}

test('a kill at a create makes no second volume under empty lists, and leaks none if the claim goes', async () => {
  fixture = await VolumeFixture.start(sandbox);
  const { workload, tenant } = fixture;
  let killed = killAt(CREATE);
  await workload.apply(atOnce('stays'));
  await killed;
  const listAgain = tenant.cloud.listNothing('volumes');
  await sandbox.operator.restart();
  await until('the second create', () => tenant.cloud.requests(CREATE).some(({ status }) => status === 409));
  listAgain();
  const volume = await fixture.untilBound('stays');

  killed = killAt(CREATE);
  await workload.apply(atOnce('goes'));
  await killed;
  await workload.delete(Claim, 'goes');
  await sandbox.operator.restart();
  await workload.untilGone(Claim, 'goes');
  await until('the unused volume to go', () => tenant.cloud.volumes.list.length === 1);
  expect(tenant.cloud.volumes.list).toEqual([volume]);
});

test('a PersistentVolume that is lost, or restored before its claim, deletes no volume', async () => {
  fixture = await VolumeFixture.start(sandbox);
  const { workload, tenant } = fixture;
  const volume = await fixture.bind('data');
  const backup = await workload.until(PersistentVolume, volume.name, ({ metadata }) =>
    Object.values(metadata.annotations).includes(metadata.uid),
  );
  await fixture.configure({ enabled: false });
  await lose(workload, PersistentVolume, volume.name);
  await lose(workload, Claim, 'data');
  await fixture.configure({ enabled: true });
  expect((await fixture.untilVolumesSay('VolumesOrphaned')).message).toContain(String(volume.id));

  const { name, annotations, finalizers } = backup.metadata;
  await workload.client.create(PersistentVolume, { metadata: { name, annotations, finalizers }, spec: backup.spec });
  const { message } = await fixture.untilVolumesSay('VolumeDeletionHeld');
  await workload.apply(atOnce('data', { volumeName: name }));
  const rebind = /kubectl patch pv \S+ -p '(.*?)'/.exec(message)[1];
  await workload.patch(PersistentVolume, name, JSON.parse(rebind));
  expect(await fixture.untilBound('data')).toBe(volume);
  await fixture.untilVolumesSay('Ready');
  expect(tenant.cloud.requests(/^DELETE/)).toEqual([]);
});

test('allowing the volume of a released PersistentVolume deletes nothing, nor does the end of its twin', async () => {
  fixture = await VolumeFixture.start(sandbox);
  const { workload, tenant } = fixture;
  const admin = sandbox.workload.admin;
  const [existing, foreign] = ['existing', 'foreign'].map((name) => tenant.cloud.volumes.add({ name }));
  for (const { name, id } of [existing, foreign]) {
    const written = staticVolume(name, id, tenant.namespace, { persistentVolumeReclaimPolicy: 'Delete' });
    written.metadata.annotations = { 'pv.kubernetes.io/provisioned-by': 'csi.hetzner.cloud' };
    written.metadata.finalizers = ['external-provisioner.volume.kubernetes.io/finalizer'];
    await workload.apply(written, claim(name, { storageClassName: '' }));
    await fixture.untilBound(name);
    await workload.untilEvent('VolumeNotAllowed', name);
    await workload.delete(Claim, name);
    await workload.until(PersistentVolume, name, ({ status }) => status.phase === 'Released');
  }
  await workload.delete(PersistentVolume, 'foreign');
  await workload.untilGone(PersistentVolume, 'foreign');
  await fixture.configure({ allowed: ['existing'] });
  await admin.untilEvent('VolumeDeletionHeld', 'existing');

  const shared = await fixture.bind('shared');
  await workload.apply(staticVolume('twin', shared.id, tenant.namespace), claim('twin', { storageClassName: '' }));
  await fixture.untilBound('twin');
  await workload.delete(Claim, 'shared');
  await admin.untilEvent('VolumeDeletionHeld', shared.name);
  await workload.delete(Claim, 'twin');
  await workload.delete(PersistentVolume, 'twin');
  await until('the question', async () =>
    (await admin.events('VolumeDeletionHeld', shared.name)).some(({ message }) =>
      message.includes('To delete the data'),
    ),
  );
  expect(tenant.cloud.volumes.list).toEqual([existing, foreign, shared]);
});

test('a claim that Hetzner has refused is not held by a finalizer, and the cluster says why', async () => {
  fixture = await VolumeFixture.start(sandbox);
  fixture.tenant.cloud.volumes.quota = 0;
  await fixture.workload.apply(atOnce('data'));
  await fixture.untilVolumesSay('HCloudLimitReached');
  await fixture.workload.until(Claim, 'data', ({ metadata }) => metadata.finalizers.length === 1);
});

test("empty lists and another project's token delete nothing, create nothing and forget nothing", async () => {
  fixture = await VolumeFixture.start(sandbox, { maxCount: 2 });
  const { workload, tenant } = fixture;
  const [first, second] = [await fixture.bind('first'), await fixture.bind('second')];
  await fixture.place('first', 'a');
  await fixture.untilRunning('first');
  const listAgain = tenant.cloud.listNothing('volumes', 'servers');
  await untilListedTwice(tenant.cloud, '/volumes');
  await workload.apply(atOnce('third'));
  await untilListedTwice(tenant.cloud, '/volumes');
  listAgain();
  await workload.untilEvent('VolumeLimitReached', 'third');
  expect([await workload.events('VolumeMissing'), await workload.events('VolumeDrifted')]).toEqual([[], []]);

  const other = await sandbox.addTenant();
  const useToken = (token) => tenant.kube.patch(Secret, 'hetzner', { data: secret('', { hcloud: token }).data });
  await useToken(other.cloud.token);
  await fixture.untilVolumesSay('WrongProject');
  await workload.delete(Claim, 'second');
  await workload.until(PersistentVolume, second.name, ({ status }) => status.phase === 'Released');
  await workload.untilEvent('WrongProject', 'third');
  expect(other.cloud.writes).toEqual([]);

  await useToken(tenant.cloud.token);
  const third = await fixture.untilBound('third');
  expect([tenant.cloud.volumes.list, first.server]).toEqual([[first, third], fixture.server('a').id]);
});

test("a cluster that comes back from Git before its machines, beside another project's token, takes no volume for gone", async () => {
  fixture = await VolumeFixture.start(sandbox);
  const { workload, tenant } = fixture;
  const { kube } = tenant;
  const [volume, other] = await Promise.all([fixture.bind('data'), sandbox.addTenant()]);
  const { cloudProvider } = (await kube.get(HetznerCluster, CLUSTER)).spec;
  await lose(kube, HetznerCluster, CLUSTER);
  for (const name of ['a', 'b']) await lose(kube, HCloudMachine, name);
  await kube.apply(tenant.credentials({ hcloud: other.cloud.token }), cluster(NETWORK)[0]);
  // Nothing tells the cluster's controller that the project is wrong, so it builds there and stores the token's digest.
  await kube.untilReady(HetznerCluster, CLUSTER);
  await workload.delete(Claim, 'data');
  await workload.until(PersistentVolume, volume.name, ({ status }) => status.phase === 'Released');
  await kube.patch(HetznerCluster, CLUSTER, { spec: { cloudProvider } });
  await fixture.untilVolumesSay('WrongProject');

  await kube.apply(tenant.credentials());
  await until('the released volume to go', () => tenant.cloud.volumes.list.length === 0);
});

test('a claim says that it waits for a paused machine', async () => {
  fixture = await VolumeFixture.start(sandbox);
  const { workload, tenant } = fixture;
  await tenant.kube.annotate(HCloudMachine, 'a', PAUSED_ANNOTATION);
  const volume = await fixture.bind('data');
  await fixture.place('data', 'a');
  expect((await workload.untilEvent('WaitingForNodeServer', 'data')).message).toContain('paused');
  expect(volume.server).toBeNull();
});

test('claims that come together stay within maxCount and maxTotalGB, and so does a resize', async () => {
  fixture = await VolumeFixture.start(sandbox, { maxCount: 3, maxTotalGB: 45 });
  const { workload, tenant } = fixture;
  const names = ['c0', 'c1', 'c2', 'c3', 'c4', 'c5'];
  await Promise.all(names.map((name) => workload.apply(atOnce(name))));
  const refused = async () =>
    new Set((await workload.events('VolumeLimitReached')).map(({ involvedObject }) => involvedObject.name));
  const [bound] = await until('three of each', async () => {
    const claims = (await workload.list(Claim)).filter(({ status }) => status.phase === 'Bound');
    return claims.length === 3 && (await refused()).size === 3 && claims.map(({ metadata }) => metadata.name);
  });
  expect(tenant.cloud.requests(CREATE)).toHaveLength(3);
  await fixture.untilVolumesSay('VolumeLimitReached');

  const untilStage = (stage) =>
    workload.until(Claim, bound, ({ status }) => status.allocatedResourceStatuses?.storage === stage);
  await fixture.grow(bound, '30Gi');
  expect(JSON.stringify((await untilStage('ControllerResizeInfeasible')).status.conditions)).toContain(
    'maxTotalGB of 45',
  );
  await fixture.grow(bound, '25Gi');
  expect((await untilStage('NodeResizePending')).status.conditions.map(({ type }) => type)).toEqual([
    'Resizing',
    'FileSystemResizePending',
  ]);

  await fixture.configure({ maxCount: 4, maxTotalGB: 100 });
  await until('a fourth volume', () => tenant.cloud.volumes.list.length === 4);
});

test("while Hetzner's controller has a running pod, no claim is served", async () => {
  fixture = await VolumeFixture.start(sandbox);
  const { workload, tenant } = fixture;
  const controller = pod('controller', []);
  controller.metadata.labels = { app: 'hcloud-csi-controller' };
  await workload.apply(controller);
  // Any user can make such a pod, but not its ClusterRoleBinding.
  await workload.until(Pod, 'controller', ({ status }) => status.phase === 'Running');
  await fixture.bind('early');
  const binding = `create clusterrolebinding csi --clusterrole=view --serviceaccount=${tenant.namespace}:default`;
  await workload.kubectl(binding.split(' '));
  await workload.kubectl(['label', 'clusterrolebinding', 'csi', 'app.kubernetes.io/name=hcloud-csi']);
  await fixture.untilVolumesSay('ExternalVolumeControllerRunning');
  await workload.apply(atOnce('data'));
  await workload.untilEvent('ExternalProvisioning', 'data');
  await untilListedTwice(tenant.cloud, '/servers');
  expect(tenant.cloud.requests(CREATE)).toHaveLength(1);

  await workload.delete(Pod, 'controller');
  await fixture.untilBound('data');
});

test("a dead server's attachment goes with its Node, and a deleted cluster keeps its volumes", async () => {
  fixture = await VolumeFixture.start(sandbox);
  const { workload, tenant } = fixture;
  const volume = await fixture.bind('data');
  await fixture.place('data', 'a');
  await fixture.untilRunning('data');
  await fixture.pods.stopNode('a');
  tenant.cloud.servers.remove(fixture.server('a'));
  await workload.untilGone(NodeObject, 'a');
  await until('the attachment to go', async () => (await workload.client.list(VolumeAttachment)).length === 0);

  for (const name of ['a', 'b']) await tenant.kube.delete(Machine, name);
  await tenant.kube.delete(Cluster, CLUSTER);
  await tenant.kube.untilGone(HetznerCluster, CLUSTER);
  expect((await tenant.kube.untilEvent('VolumesRetained')).message).toContain(String(volume.id));
  expect(tenant.cloud.volumes.find(volume.id).labels['capi.syself.com/role']).toBe('retained-volume');
});
