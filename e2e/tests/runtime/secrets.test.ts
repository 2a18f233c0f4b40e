import { expect, test } from '@jest/globals';
import { Cluster, Namespace } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { MOVE_LABEL, PAUSED_ANNOTATION, PROTECTED_UID_LABEL, SECRET_FINALIZERS } from '../../../api/names.ts';
import { type KubeObject, Secret } from '../../../operator/objects.ts';
import type { Kube } from '../../harness/kubernetes/kube.ts';
import {
  CLUSTER,
  cluster,
  host,
  hostName,
  INSTALL_IMAGE,
  infrastructure,
  SSH_SPEC,
  secret,
} from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';

const sandbox = useSandbox({ collectsGarbage: true });

const [FINALIZER, LEGACY_FINALIZER] = SECRET_FINALIZERS;
const PAUSED = { annotations: { [PAUSED_ANNOTATION]: '' } };
const READ_BY_CAPH = { 'caph.environment': 'owned' };

const isHeld = ({ metadata }: KubeObject) => SECRET_FINALIZERS.some((name) => metadata.finalizers?.includes(name));
const untilHeld = (kube: Kube, name: string) => kube.until(Secret, name, isHeld);
const untilReleased = (kube: Kube, name: string) => kube.until(Secret, name, (secret) => !isHeld(secret));
const ownerOf = ({ apiVersion, kind, metadata: { name, uid } }: KubeObject) => ({ apiVersion, kind, name, uid });

/** The release of a new, unused Secret proves that the operator has looked at what came before it. */
async function untilOperatorHasLooked(kube: Kube) {
  const name = `marker-${process.hrtime.bigint()}`;
  await kube.in('default').apply(secret(name, {}, { finalizers: [FINALIZER] }));
  await untilReleased(kube.in('default'), name);
}

test.concurrent('a Secret shared by two clusters stays protected until the last is gone, and outlives both', async () => {
  const { kube } = await sandbox.addTenant();
  await kube.apply(cluster({}, 'first'), cluster({}, 'second'));
  for (const name of ['first', 'second']) await kube.until(HetznerCluster, name, ({ status }) => status?.ready);
  const { metadata } = await untilHeld(kube, 'hetzner');
  expect(metadata.labels).toHaveProperty([MOVE_LABEL]);
  expect(metadata.ownerReferences).toBeUndefined();

  await kube.kubectl(['delete', 'cluster', 'first', '--cascade=foreground']);
  await untilOperatorHasLooked(kube);
  expect((await kube.get(Secret, 'hetzner')).metadata).toEqual(metadata);

  await kube.delete(Cluster, 'second');
  const released = await untilReleased(kube, 'hetzner');
  expect(await kube.list(HetznerCluster)).toEqual([]);
  expect(released.metadata.deletionTimestamp).toBeUndefined();
  expect(released.metadata.labels).toEqual({ [MOVE_LABEL]: '' });
});

test.concurrent('a deleted Secret stays usable, says who holds it, and goes after its cluster', async () => {
  const { kube } = await sandbox.addTenant();
  await kube.apply(cluster());
  await untilHeld(kube, 'hetzner');

  await kube.delete(Secret, 'hetzner');
  expect((await kube.untilEvent('SecretInUse', 'hetzner')).message).toContain('HetznerCluster demo');
  await kube.patch(HetznerCluster, CLUSTER, { spec: { controlPlaneRegions: ['fsn1', 'nbg1'] } });
  await kube.until(HetznerCluster, CLUSTER, ({ status }) => status?.failureDomains?.length === 2);

  await kube.delete(Cluster, CLUSTER);
  await kube.untilGone(Secret, 'hetzner');
});

test.concurrent('a namespace with a cluster and its Secrets can be deleted', async () => {
  const { kube, namespace } = await sandbox.addTenant();
  await kube.apply(cluster());
  await untilHeld(kube, 'hetzner');

  await kube.delete(Namespace, namespace);
  await kube.untilGone(Namespace, namespace);
});

test.concurrent('a cluster that turns to another Secret releases the old one', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  await kube.apply(cluster(), { ...tenant.credentials(), metadata: { name: 'rotated' } });
  await untilHeld(kube, 'hetzner');

  await kube.patch(HetznerCluster, CLUSTER, { spec: { hetznerSecretRef: { name: 'rotated' } } });
  await untilHeld(kube, 'rotated');
  await untilReleased(kube, 'hetzner');
});

test.concurrent('the OS key is held by a machine, then by its claimed host, and not by a free one', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  const server = tenant.listServer();
  const claimed = host(server, {
    consumerRef: { name: 'worker' },
    status: { hetznerClusterRef: CLUSTER, sshSpec: SSH_SPEC },
  });
  Object.assign(claimed.metadata, PAUSED);
  const spec = { installImage: INSTALL_IMAGE, sshSpec: SSH_SPEC };
  await kube.apply(infrastructure('HetznerBareMetalMachine', 'worker', spec, PAUSED));
  await kube.patch(Secret, 'os-ssh', { metadata: { labels: READ_BY_CAPH } });
  await untilHeld(kube, 'os-ssh');

  await kube.apply(claimed);
  await kube.delete(HetznerBareMetalMachine, 'worker');
  await untilOperatorHasLooked(kube);
  expect(isHeld(await kube.get(Secret, 'os-ssh'))).toBe(true);

  await kube.patch(HetznerBareMetalHost, hostName(server), { spec: { consumerRef: null } });
  await untilReleased(kube, 'os-ssh');
});

test.concurrent("CAPH's owner references go from every Secret that it read, even under a paused cluster", async () => {
  const { kube } = await sandbox.addTenant();
  const [hetznerCluster] = cluster();
  Object.assign(hetznerCluster.metadata, PAUSED);
  await kube.apply(hetznerCluster, secret('config', {}));
  const ours = ownerOf(await kube.get(HetznerCluster, CLUSTER));
  const theirs = ownerOf(await kube.get(Secret, 'config'));
  const left = (finalizers: string[], ...ownerReferences: object[]) => ({
    labels: READ_BY_CAPH,
    finalizers,
    ownerReferences,
  });
  await kube.patch(Secret, 'hetzner', { metadata: left([FINALIZER], ours) });
  await kube.patch(Secret, 'rescue-ssh', { metadata: left([LEGACY_FINALIZER], ours) });
  await kube.apply(
    secret('never-read', {}, { ownerReferences: [ours] }),
    secret('demo-kubeconfig', {}, left([], theirs, ours)),
    secret('worker-bootstrap', {}, left([LEGACY_FINALIZER, 'example.com/backup'], theirs, ours)),
  );
  const untilDisowned = async (name: string) =>
    (await kube.until(Secret, name, ({ metadata }) => !metadata.ownerReferences?.some(({ uid }) => uid === ours.uid)))
      .metadata;

  for (const name of ['hetzner', 'rescue-ssh']) {
    const { ownerReferences, finalizers, labels } = await untilDisowned(name);
    expect(ownerReferences).toBeUndefined();
    expect(finalizers).toContain(FINALIZER);
    expect(labels).toHaveProperty([MOVE_LABEL]);
  }
  const [kubeconfig, bootstrap] = [await untilDisowned('demo-kubeconfig'), await untilDisowned('worker-bootstrap')];
  expect([kubeconfig.finalizers, bootstrap.finalizers]).toEqual([undefined, ['example.com/backup']]);
  for (const { ownerReferences, labels } of [kubeconfig, bootstrap]) {
    expect(ownerReferences).toEqual([theirs]);
    expect(labels).toEqual(READ_BY_CAPH);
  }

  await kube.delete(HetznerCluster, CLUSTER);
  // The garbage collector takes the one Secret that was owned on purpose.
  await kube.untilGone(Secret, 'never-read');
  for (const name of ['hetzner', 'rescue-ssh']) {
    expect((await untilReleased(kube, name)).metadata.deletionTimestamp).toBeUndefined();
  }
});

test.concurrent('a Secret that a move copies ahead of its cluster is not released', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  const labels = { [MOVE_LABEL]: '', [PROTECTED_UID_LABEL]: 'its-uid-in-the-source' };
  await kube.apply({ ...tenant.credentials(), metadata: { name: 'moved', labels, finalizers: [FINALIZER] } });
  await untilOperatorHasLooked(kube);
  expect(isHeld(await kube.get(Secret, 'moved'))).toBe(true);

  await kube.apply(cluster({ hetznerSecretRef: { name: 'moved', key: { hcloudToken: 'hcloud' } } }));
  await kube.until(HetznerCluster, CLUSTER, ({ status }) => status?.ready);
  await kube.delete(Cluster, CLUSTER);
  await untilReleased(kube, 'moved');
});

test.concurrent('no Secret is released while a paused Cluster lacks its HetznerCluster', async () => {
  const { kube } = await sandbox.addTenant();
  const [, core] = cluster();
  await kube.apply({ ...core, spec: { ...(core.spec as object), paused: true } });
  await untilOperatorHasLooked(kube);
  await kube.apply(secret('from-caph', {}, { labels: READ_BY_CAPH, finalizers: [FINALIZER] }));
  await untilOperatorHasLooked(kube);
  expect(isHeld(await kube.get(Secret, 'from-caph'))).toBe(true);

  await kube.delete(Cluster, CLUSTER);
  await untilReleased(kube, 'from-caph');
});

test.concurrent('a missing Secret gives a condition that names it, and work resumes when it comes', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  await kube.delete(Secret, 'hetzner');
  await kube.apply(cluster());
  const { message } = await kube.untilReason(HetznerCluster, CLUSTER, 'SecretNotFound');
  expect(message).toMatch(/Secret hetzner .*hetznerSecretRef\.name/);

  await kube.apply(tenant.credentials());
  await kube.until(HetznerCluster, CLUSTER, ({ status }) => status?.ready);
});

test('an operator with any watch filter releases a Secret whose last user went while none ran, and no other', async () => {
  const [{ kube: left }, { kube: used }] = [await sandbox.addTenant(), await sandbox.addTenant()];
  for (const kube of [left, used]) {
    await kube.apply(cluster());
    await kube.until(HetznerCluster, CLUSTER, ({ status }) => status?.ready);
  }
  await sandbox.operator.stop();
  await left.patch(HetznerCluster, CLUSTER, { metadata: { finalizers: null } });
  await left.delete(Cluster, CLUSTER);
  await left.untilGone(HetznerCluster, CLUSTER);
  expect(isHeld(await left.get(Secret, 'hetzner'))).toBe(true);

  const filtered = await sandbox.launchOperator({ flags: ['--watch-filter=other'] });
  await untilReleased(left, 'hetzner');
  await untilOperatorHasLooked(used);
  expect(isHeld(await used.get(Secret, 'hetzner'))).toBe(true);
  await filtered.stop();
  await sandbox.operator.restart();
});
