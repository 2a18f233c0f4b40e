import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Written } from './kubernetes/kube.ts';
import { CLUSTER, cluster, host, hostName, INSTALL_IMAGE, infrastructure, SSH_SPEC, withMachine } from './manifests.ts';
import type { ListedServer } from './robot/servers.ts';
import type { SimulatedVSwitch } from './robot/vswitches.ts';
import type { Tenant } from './tenant.ts';

/** A new vSwitch, and a ready cluster on it. */
export async function onVSwitch(
  { kube, robot }: Tenant,
  spec: object = {},
  inRobot: Partial<SimulatedVSwitch> = {},
): Promise<SimulatedVSwitch> {
  const vSwitch = robot.vSwitches.add(inRobot);
  await kube.apply(cluster({ vSwitch: { id: vSwitch.id, ipRange: '10.0.16.0/24', ...spec } }));
  await kube.untilReady(HetznerCluster, CLUSTER);
  return vSwitch;
}

/** A host, and then a machine of the same name that can claim no other. */
export function claim(server: ListedServer, hostSpec: object = {}): Written[] {
  const matchLabels = { name: hostName(server) };
  const spec = { installImage: INSTALL_IMAGE, sshSpec: SSH_SPEC, hostSelector: { matchLabels } };
  const machine = infrastructure('HetznerBareMetalMachine', hostName(server), spec);
  return [host(server, hostSpec, matchLabels), ...withMachine(machine)];
}

/** Waits for the server's host to have a vSwitch address. */
export async function addressOf({ kube }: Tenant, server: ListedServer): Promise<string | undefined> {
  const { spec } = await kube.until(HetznerBareMetalHost, hostName(server), ({ spec }) => spec.status?.vSwitch?.ip);
  return spec.status?.vSwitch?.ip;
}
