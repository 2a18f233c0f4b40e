import { Machine } from '../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { untilDecided } from './certificates.ts';
import { writeTree } from './dedicated/files.ts';
import type { DedicatedServer } from './dedicated/server.ts';
import type { ControlPlane } from './kubernetes/control-plane.ts';
import { Kubelet } from './kubernetes/kubelet.ts';
import { host, hostName, INSTALL_IMAGE, wwnOf } from './manifests.ts';
import type { Tenant } from './tenant.ts';

// What some how-tos start from. Each comes about through the operator, as it would at Hetzner.

const VPN_ADDRESS = '100.64.0.7';

/** Gives a server with leftover data a host, lets an install stop at that, and leaves the host in the tutorial's pool. */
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
