import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { Scene } from '../hosts/scene.ts';
import { filesLabelled } from '../sandbox/dedicated/disk-image-boot.ts';
import { diskImageOf, type ImageRecipe, makeDiskImage, offer } from '../sandbox/dedicated/disk-images.ts';
import type { DedicatedServer } from '../sandbox/dedicated/server.ts';
import { JOIN_TOKEN, SSH_SPEC, secret } from '../sandbox/manifests.ts';
import type { Tenant } from '../sandbox/tenant.ts';

/** A bootstrap Secret's keys, as each provider writes them. */
export const IGNITION = {
  format: 'ignition',
  value: JSON.stringify({
    ignition: { version: '2.3.0' },
    storage: { files: [{ filesystem: 'root', path: '/etc/kubeadm.yml', contents: { source: `data:,${JOIN_TOKEN}` } }] },
  }),
};

export function talosData(authority = ''): Record<string, string> {
  const machine = `machine:\n  token: ${JOIN_TOKEN}\n  ca:\n    crt: ${btoa(authority)}\n`;
  return { value: `version: v1alpha1\n${machine}---\napiVersion: v1alpha1\nkind: HostnameConfig\nauto: stable\n` };
}

export interface ImageOrder extends ImageRecipe {
  /** In place of parts of the `diskImage` that names the recipe's image. */
  diskImage?: object;
  bootstrap?: Record<string, string>;
}

/** The scenes of a sandbox share its workload cluster, so each machine is named for its server. */
export function machineOf({ server }: Scene): string {
  return `worker-${server.listing.number}`;
}

export async function orderImage(scene: Scene, order: ImageOrder = {}, name = machineOf(scene)): Promise<void> {
  const diskImage = { ...offer(scene.server, makeDiskImage(order)), ...order.diskImage };
  const [usual, ...objects] = scene.tenant.bareMetalMachine(name, { installImage: { diskImage }, sshSpec: SSH_SPEC });
  await scene.kube.apply(order.bootstrap ? secret(`${name}-bootstrap`, order.bootstrap) : (usual ?? []), objects);
}

export async function untilMachineSays(scene: Scene, reason: string): Promise<string | undefined> {
  return (await scene.kube.untilReason(HetznerBareMetalMachine, machineOf(scene), reason)).message;
}

/** The tenant's cloud servers boot, and can fetch the image that this gives. `onServer` hears of each before it runs. */
export function offerToCloud(
  tenant: Tenant,
  onServer?: (server: DedicatedServer) => void,
): { url: string; sha256: string } {
  const [image, name] = [makeDiskImage({ pack: 'zstd <raw' }), 'nocloud-amd64.raw.zst'];
  tenant.cloud.sshKeys.add('rescue', tenant.rescueKey.public);
  tenant.bootCloudServersWithSsh((server) => {
    offer(server, image, name);
    onServer?.(server);
  });
  return diskImageOf(image, name);
}

export function configDriveOf({ server, disks }: Scene): Record<string, string> {
  return filesLabelled(server.disk(disks[0]), 'CIDATA') ?? {};
}
