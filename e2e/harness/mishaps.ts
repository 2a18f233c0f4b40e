import { randomBytes, randomUUID } from 'node:crypto';
import { Machine } from '../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import {
  CLUSTER_LABEL,
  MACHINE_LABEL,
  NAMESPACE_LABEL,
  RETAINED_ROLE,
  ROLE_LABEL,
} from '../../domain/ownership/labels.ts';
import { untilDecided } from './certificates.ts';
import type { Labels } from './cloud/replies.ts';
import { writeTree } from './dedicated/files.ts';
import type { DedicatedServer } from './dedicated/server.ts';
import type { ControlPlane } from './kubernetes/control-plane.ts';
import { Kubelet } from './kubernetes/kubelet.ts';
import { CLUSTER, host, hostName, INSTALL_IMAGE, wwnOf } from './manifests.ts';
import type { Tenant } from './tenant.ts';

// What some how-tos start from. Each comes about through the operator, as it would at Hetzner, unless it is old.

const VPN_ADDRESS = '100.64.0.7';

/** Gives a server with leftover data a host, lets an install stop at that, and leaves the host in the manual's pool. */
export async function addQuarantinedHost(tenant: Tenant, server: DedicatedServer): Promise<string> {
  const { kube } = tenant;
  const name = hostName(server.listing);
  const machine = `try-${name}`;
  writeTree(server.disk(wwnOf(server.listing)), { signature: 'ceph_bluestore' });
  await kube.apply(
    host(server.listing, { rootDeviceHints: { rotational: false } }, { 'baremetal-pool': name }),
    tenant.bareMetalMachine(machine, {
      hostSelector: { matchLabels: { 'baremetal-pool': name } },
      installImage: { ...INSTALL_IMAGE, swraid: 1 },
    }),
  );
  await kube.untilReason(HetznerBareMetalHost, name, 'DataOnTargetDisk');
  await kube.delete(Machine, machine);
  await kube.untilGone(Machine, machine);
  await kube.patch(HetznerBareMetalHost, name, { metadata: { labels: { 'baremetal-pool': 'workers' } } });
  await kube.untilReason(HetznerBareMetalHost, name, 'DataOnTargetDisk');
  return `${name} is quarantined`;
}

export async function addVpn(workload: ControlPlane, { system, listing }: DedicatedServer): Promise<string> {
  if (!system?.isKubeletRunning) throw new Error(`Server ${listing.number} runs no node`);
  const kubelet = await Kubelet.connect(workload, system.hostName);
  try {
    const request = await kubelet.requestCertificate([listing.ipv4 ?? '', VPN_ADDRESS]);
    const { type } = await untilDecided(workload.admin, request);
    return `${system.hostName} has asked for a certificate with ${VPN_ADDRESS} in ${request}: ${type}`;
  } finally {
    kubelet.client.close();
  }
}

/** What an abandoned machine and a deleted cluster left behind a month ago. */
export function addLeak({ cloud, namespace }: Tenant): string {
  const name = `${CLUSTER}-old-${randomBytes(2).toString('hex')}`;
  const labelsOf = (cluster: string): Labels => ({ [NAMESPACE_LABEL]: namespace, [CLUSTER_LABEL]: cluster });
  const created = new Date(Date.now() - 30 * 86_400_000).toISOString();
  const server = cloud.servers.add({ name, labels: { ...labelsOf(CLUSTER), [MACHINE_LABEL]: name } });
  const labels = { ...labelsOf('retired'), [ROLE_LABEL]: RETAINED_ROLE };
  const volume = cloud.volumes.add({ name: `pvc-${randomUUID()}`, size: 100, labels });
  for (const resource of [server, volume]) resource.created = created;
  return `Server ${server.id} has lost its machine, and volume ${volume.id} has outlived its cluster`;
}
