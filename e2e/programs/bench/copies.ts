import { randomUUID } from 'node:crypto';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { type KubeObject, type Resource, Secret } from '../../../operator/objects.ts';
import { changeEtcd } from '../../harness/kubernetes/etcd.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { NO_NETWORK, type Track } from './track.ts';

// A fleet that is already there. Building 5,000 machines would take more requests than a project has in an hour.

const ORIGINAL = 'original';

/**
 * Has the provider build a cluster with one machine, and stops it. That machine is then copied under each name: its
 * server in the simulator, and its objects straight into etcd, as the restore of a backup would write them.
 */
export async function restoreFleet(track: Track, tenant: Tenant, names: string[]): Promise<void> {
  const { kube, cloud } = tenant;
  await track.addClusters(tenant, [CLUSTER], NO_NETWORK);
  await track.addMachines(tenant, CLUSTER, [ORIGINAL]);
  await kube.until(Machine, ORIGINAL, ({ status }) => status);
  await track.untilQuiet();
  await track.stopProvider();

  const server = cloud.servers.find(cloud.servers.named(ORIGINAL)?.id);
  const originals = new Map<Resource, KubeObject>([
    [Secret, await kube.get(Secret, `${ORIGINAL}-bootstrap`)],
    [Machine, await kube.get(Machine, ORIGINAL)],
    [HCloudMachine, await kube.get(HCloudMachine, ORIGINAL)],
  ]);
  const puts = names.flatMap((name) => {
    const copy = cloud.servers.add({ name, labels: replaced(server.labels, [[ORIGINAL, name]]) });
    const changes: Change[] = [
      [ORIGINAL, name],
      ...(['id', 'ipv4', 'ipv6Net'] as const).map((field): Change => [String(server[field]), String(copy[field])]),
      ...[...originals.values()].map(({ metadata }): Change => [metadata.uid, randomUUID()]),
    ];
    return [...originals].map(([resource, object]) => putOf(resource, replaced(object, changes)));
  });
  await changeEtcd(track.sandbox.management.etcdUrl, puts);
}

type Change = [from: string, to: string];

function replaced<T>(value: T, changes: Change[]): T {
  return JSON.parse(changes.reduce((text, [from, to]) => text.replaceAll(from, to), JSON.stringify(value)));
}

function putOf({ apiVersion, plural }: Resource, object: KubeObject): object {
  const { resourceVersion: _resourceVersion, ...metadata } = object.metadata;
  const group = apiVersion.split('/').slice(0, -1);
  const key = ['/registry', ...group, plural, metadata.namespace, metadata.name].join('/');
  return { requestPut: { key: btoa(key), value: btoa(JSON.stringify({ ...object, metadata })) } };
}
