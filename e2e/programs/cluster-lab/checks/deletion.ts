import assert from 'node:assert/strict';
import { HetznerBareMetalHost } from '../../../../api/hetzner-bare-metal-host.ts';
import type { SimulatedVolume } from '../../../harness/cloud/model.ts';
import { leftAtHetzner } from '../../journeys/platform.ts';
import type { LabCluster } from '../cluster.ts';

const KINDS = 'clusters,machines,hetznerclusters,hcloudmachines,hetznerbaremetalmachines,hetzneripaddresses';

/** Prints what a released host should not have. */
const LEFT_ON_HOST = `ls -d /etc/kubernetes /etc/capi-hetzner /var/lib/kubelet/pki /var/lib/etcd/* 2>/dev/null || true
pgrep --list-name '^(kube|etcd|coredns|haproxy)' || true
ip -oneline address | grep -E ' (vlan|lo +inet 203)' || true`;

/** Each volume is still there, free for another cluster, and an Event says so. */
async function retains(cluster: LabCluster, volumes: SimulatedVolume[]): Promise<void> {
  const { cloud, kube } = cluster.tenant;
  assert.deepEqual(cloud.volumes.list, volumes);
  for (const { id, server, labels } of volumes) {
    assert.deepEqual([server, labels['capi.syself.com/role']], [null, 'retained-volume']);
    assert.match((await kube.untilEvent('VolumesRetained')).message ?? '', new RegExp(`\\b${id}\\b`));
  }
  if (volumes.length > 0) cluster.found(`Volumes that are kept, detached and named in an Event: ${volumes.length}`);
}

/** Check 9. The Services that still have load balancers are part of it. */
export async function leavesNothing(cluster: LabCluster): Promise<void> {
  const { tenant, servers } = cluster;
  const [before, volumes] = [leftAtHetzner(tenant).length, tenant.cloud.volumes.list];
  await cluster.follow('how-to/create-from-a-flavour', 'Delete the cluster', {
    'cluster demo': 'cluster demo --timeout 15m',
  });
  assert.deepEqual(leftAtHetzner(tenant), []);
  assert.deepEqual(tenant.cloud.firewalls.list, []);
  assert.equal(await tenant.kube.kubectl(['get', KINDS, '--output=name']), '');
  await cluster.until('the cloud servers to stop', () => servers.cloud.size === 0, 2);
  for (const { routedTo } of tenant.robot.failoverIPs.all.values()) assert.equal(routedTo, null);
  for (const { spec } of await tenant.kube.list(HetznerBareMetalHost)) assert.equal(spec.consumerRef, undefined);
  for (const container of servers.dedicated.values()) assert.equal(await container.run(LEFT_ON_HOST), '');
  assert.deepEqual([...tenant.cloud.violations], []);
  cluster.found(
    `None of ${before} resources is left at Hetzner. Hosts that are free and clean: ${tenant.servers.length}`,
  );
  await retains(cluster, volumes);
}
