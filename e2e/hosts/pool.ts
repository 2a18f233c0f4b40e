import { Machine, MachineDeployment } from '../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HOST_ANNOTATION } from '../../api/names.ts';
import { writeTree } from '../sandbox/dedicated/files.ts';
import type { DedicatedServer } from '../sandbox/dedicated/server.ts';
import { hostName, type MachineOptions, wwnOf } from '../sandbox/manifests.ts';
import type { Tenant } from '../sandbox/tenant.ts';
import type { Scene } from './scene.ts';

// The moves of tests with several hosts, and with a pool.

export const POOL = 'storage';

/** Puts a Ceph OSD on the server's second disk, and gives a way to see all that is on it and has been done to it. */
export function addData(server: DedicatedServer): () => unknown {
  const wwn = wwnOf(server.listing, 1);
  writeTree(server.disk(wwn), { signature: 'LVM2_member:ceph/osd ceph_bluestore', 'root/block': wwn });
  return () => [server.contentsOf(wwn), server.writesTo(wwn)];
}

export function orderForPool(tenant: Tenant, name: string, spec: object = {}, options?: MachineOptions): Promise<void> {
  return tenant.kube.apply(
    tenant.bareMetalMachine(name, { reuseHost: true, ...spec }, options ?? { deployment: POOL }),
  );
}

export async function untilClaimed({ kube }: Tenant, name: string): Promise<string | undefined> {
  await kube.untilEvent('HostClaimed', name);
  const { metadata } = await kube.get(HetznerBareMetalMachine, name);
  return metadata.annotations?.[HOST_ANNOTATION]?.split('/')[1];
}

export function untilSays({ kube }: Tenant, { listing }: DedicatedServer, reason: string): Promise<unknown> {
  return kube.untilReason(HetznerBareMetalHost, hostName(listing), reason);
}

export async function resize({ kube }: Tenant, replicas: number, upToDateReplicas: number = replicas): Promise<void> {
  await kube.patch(MachineDeployment, POOL, { status: { upToDateReplicas } }, 'status');
  await kube.patch(MachineDeployment, POOL, { spec: { replicas } });
}

/** Leaves the scene's host held, with no install: its machine goes while the rescue system is still booting. */
export async function hold(scene: Scene, options?: MachineOptions): Promise<void> {
  scene.server.bootGate = new Promise(() => {});
  await orderForPool(scene.tenant, 'first', {}, options);
  await scene.untilRecord(
    ({ provisioningState, vSwitch }) => provisioningState === 'registering' && vSwitch?.ownsMembership,
  );
  await scene.kube.delete(Machine, 'first');
  await scene.kube.untilGone(Machine, 'first');
  await scene.untilHostSays('HeldForPool');
}
