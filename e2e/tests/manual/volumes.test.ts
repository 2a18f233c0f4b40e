import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from '@jest/globals';
import { Cluster } from '../../../api/cluster-api.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { Secret } from '../../../operator/objects.ts';
import { secretText } from '../../../operator/secrets.ts';
import { staticVolume, VolumeFixture } from '../../harness/fixtures/volumes.ts';
import { Claim, claim, PersistentVolume } from '../../harness/kubernetes/storage.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import { Terminal } from '../../harness/terminal.ts';
import { useSandbox } from '../../harness/testing.ts';

// The how-tos for volumes, and doctor's list. The blocks that need Hetzner's chart are in a journey.

const sandbox = useSandbox({ runsPods: true });
let fixture: VolumeFixture;
let terminal: Terminal;

beforeAll(async () => {
  fixture = await VolumeFixture.start(sandbox, { allowed: ["someone's"] }, 'default');
  const status = { initialization: { controlPlaneInitialized: true } };
  await fixture.tenant.kube.patch(Cluster, CLUSTER, { status }, 'status');
  terminal = new Terminal(join(sandbox.surroundings.folder, 'home'));
  terminal.isQuiet = true;
  Object.assign(terminal.env, sandbox.operatorEnv);
  terminal.use(sandbox.management);
  writeFileSync(join(terminal.folder, 'demo.kubeconfig'), sandbox.workload.adminKubeconfig);
});

const labelsOf = (cluster, role) => ({
  'capi.syself.com/namespace': 'default',
  'capi.syself.com/cluster': cluster,
  'capi.syself.com/role': role,
});
/** It exits with 2 while a volume is stalled. */
const doctor = () =>
  terminal.follow('how-to/leave-the-csi-controller', 'List the volumes').catch(({ message }) => message);
const commandIn = (report) => /kubectl patch hetznercluster .*"allowed".*/.exec(report)?.[0];
const allowed = async () => (await fixture.tenant.kube.get(HetznerCluster, CLUSTER)).spec.cloudProvider.volumes.allowed;

test('claim a volume, and grow it', async () => {
  await terminal.follow('how-to/use-volumes', 'Claim a volume');
  await terminal.follow('how-to/use-volumes', 'Grow it');
  const node = await fixture.untilRunning('writer');
  expect(await fixture.untilBound('data')).toMatchObject({ size: 20, server: fixture.server(node).id });

  const report = await doctor();
  expect(report.match(/^Volumes .*/gm)).toEqual([expect.stringContaining('The operator looks after volumes')]);
});

test('doctor names a claim that waits for a StorageClass', async () => {
  const { workload } = fixture;
  await workload.apply(claim('stuck', { storageClassName: 'missing' }), claim('waiting'));

  const report = await doctor();
  expect(report).toMatch(/are Pending, and have no StorageClass: default\/stuck$/m);
  for (const name of ['stuck', 'waiting']) await workload.delete(Claim, name);
});

test('encrypt volumes', async () => {
  const { workload } = fixture;
  terminal.env.PASSPHRASE = `a "long" $one's`;
  await terminal.follow('how-to/use-volumes', 'Encrypt volumes');
  await workload.apply(claim('secret', { storageClassName: 'encrypted' }));
  await fixture.place('secret', 'a');
  await fixture.untilRunning('secret');

  const { volumeName } = (await workload.get(Claim, 'secret')).spec;
  const { namespace, name } = (await workload.get(PersistentVolume, volumeName)).spec.csi.nodePublishSecretRef;
  const secret = await workload.in(namespace).get(Secret, name);
  expect(secretText(secret, 'encryption-passphrase')).toBe(terminal.env.PASSPHRASE);
});

test("use a deleted cluster's volume, once doctor's command has allowed it", async () => {
  const volume = fixture.tenant.cloud.volumes.add({
    name: 'old',
    size: 30,
    labels: labelsOf('gone', 'retained-volume'),
  });
  Object.assign(terminal.env, { VOLUME_ID: `${volume.id}`, VOLUME_GB: '30', VOLUME_LOCATION: 'fsn1' });
  await terminal.follow('how-to/use-volumes', 'Use an existing volume');
  await fixture.untilVolumesSay('VolumeNotAllowed');
  expect(await sandbox.operator.metric('capi_hetzner_reconcile_total', '"volumes"', '"stalled"')).toBeGreaterThan(0);

  const report = await doctor();
  expect(report).toContain(
    `archive of claim default/archive names volume ${volume.id}, which is not allowed yet: old, 30 GB, not attached`,
  );
  await terminal.type(commandIn(report));
  expect(await allowed()).toEqual(["someone's", `${volume.id}`]);
  await fixture.place('archive', 'b');
  await fixture.untilRunning('archive');
  expect(volume).toMatchObject({ labels: labelsOf('demo', 'volume'), server: fixture.server('b').id });
});

test("doctor says where a volume is attached, and offers none that is missing or another cluster's", async () => {
  const { cloud } = fixture.tenant;
  const elsewhere = cloud.servers.add({ name: 'accounting' });
  const used = cloud.volumes.add({ name: 'books', server: elsewhere.id });
  const others = cloud.volumes.add({ name: 'theirs', labels: labelsOf('other', 'volume') });
  const handles = { used: used.id, twin: used.id, others: others.id, missing: 4711, garbled: 'two\nlines' };
  await fixture.workload.apply(Object.entries(handles).map(([name, handle]) => staticVolume(name, handle, 'default')));
  await fixture.configure({ enabled: false });
  const [before, writes] = [await allowed(), cloud.writes.length];

  const report = await doctor();
  expect(report).toContain(`${used.id}, which is not allowed yet: books, 10 GB, attached to accounting`);
  expect(report).toContain(`${others.id}, which has another cluster's labels`);
  expect(report).toContain('4711, which the project does not list');
  expect(report).toContain('"two\\nlines", which the project does not list');
  expect(report).toContain(`can serve the volumes ${used.id} only`);
  expect(cloud.writes).toHaveLength(writes);
  await terminal.type(commandIn(report));
  expect(await allowed()).toEqual([...before, `${used.id}`]);
});
