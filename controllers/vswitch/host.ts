import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import type { HostRecord } from '../../api/host-record.ts';
import { Deferred } from '../../hetzner/errors.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { type AddressSpace, freeAddresses, holdAddress, recordedAddress, takeAddress } from './address.ts';
import {
  ABSENT,
  askToJoin,
  membershipFailed,
  noteMembership,
  waitUntilMember,
  waitUntilRemoved,
} from './membership.ts';
import { vSwitchIDOf } from './read.ts';
import { type Vlan, vlanFor } from './vlan.ts';

// A host's life on the vSwitch. Each step may be killed and repeated.

type HostPass = Pass<HetznerBareMetalHost>;
type Place = NonNullable<HostRecord['vSwitch']>;

/** Takes the host's address and asks for its membership, without waiting for Robot. */
export async function joinVSwitch(pass: HostPass, cluster: HetznerCluster, robot: RobotAccount): Promise<void> {
  if (!cluster.spec.vSwitch) return;
  const { id } = await takePlace(pass, cluster);
  // Waiting for Robot's budget must not hold up the reboot: a later pass asks again.
  await askToJoin(pass, robot, id).catch((error: unknown) => {
    if (!(error instanceof Deferred)) throw error;
  });
}

/** Throws until Robot lists the server as a ready member, and then gives the interface to configure. */
export async function waitForMembership(
  pass: HostPass,
  cluster: HetznerCluster,
  robot: RobotAccount,
): Promise<Vlan | undefined> {
  if (!cluster.spec.vSwitch) return undefined;
  const { id, ip } = await takePlace(pass, cluster);
  await waitUntilMember(pass, robot, id);
  return vlanOf(pass, cluster, ip);
}

/**
 * Keeps a provisioned host's record current, and writes nothing to Robot or the server. An address that we installed
 * stays until the host is released, whatever the pin says. An adopted one rests on the pin alone, so a corrected pin
 * replaces it. Removing a pin frees nothing: the server may still use the address.
 */
export async function keepVSwitch(pass: HostPass, cluster: HetznerCluster, robot: RobotAccount): Promise<void> {
  const pin = pass.object.spec.vSwitchIP;
  if (!cluster.spec.vSwitch) return;
  if (!placeOf(pass)?.ip) await recoverPlace(pass, cluster);
  const place = placeOf(pass);
  if (!pin && !place?.ip) return;
  if (pin && (!place?.ip || (place.adopted && place.ip !== pin))) await adoptPin(pass, cluster);
  const { id, ip } = await takePlace(pass, cluster);
  const membership = await noteMembership(pass, await robot.vSwitch(id).get(pass, id));
  if (pin && pin !== ip) {
    const cure = `restore the pin, or replace the machine to have ${pin} set up`;
    throw new Stalled('VSwitchIPChanged', `spec.vSwitchIP is ${pin}, but the server was installed with ${ip}: ${cure}`);
  }
  if (membership === 'failed') throw membershipFailed(pass, id);
  if (membership === ABSENT) {
    const message = `Server ${pass.object.spec.serverID} is not a member of vSwitch ${id}: add it in Robot`;
    throw new Stalled('VSwitchMembershipMissing', message);
  }
}

/** Throws until a membership that we asked for has ended. The host keeps its address. */
export async function endMembership(pass: HostPass, robot: RobotAccount): Promise<void> {
  const place = placeOf(pass);
  if (!place?.ownsMembership) return;
  await waitUntilRemoved(pass, robot, place.id);
  await pass.update(({ spec }) => {
    if (spec.status?.vSwitch) spec.status.vSwitch = { ...place, membership: ABSENT, ownsMembership: undefined };
  });
}

/** Frees the address and clears the record without asking Robot. Only for a server that no longer uses it. */
export async function forgetVSwitch(pass: HostPass): Promise<void> {
  await freeAddresses(pass);
  await pass.update(({ spec }) => delete spec.status?.vSwitch);
}

function placeOf(pass: HostPass): Place | undefined {
  return pass.object.spec.status?.vSwitch;
}

function spaceOf({ metadata, status }: HetznerCluster): AddressSpace & { vlanID: number; cloudRange?: string } {
  const { vSwitch } = status ?? {};
  if (vSwitch?.ipRange)
    return { ...vSwitch, ipRange: vSwitch.ipRange, onLinkRange: vSwitch.onLinkRange ?? vSwitch.ipRange };
  throw new Waiting('WaitingForVSwitch', `Waiting for the vSwitch of HetznerCluster ${metadata.name}`);
}

/** For a running node whose record was lost. Whose its membership is cannot be known any more, so that will stay. */
async function recoverPlace(pass: HostPass, cluster: HetznerCluster): Promise<void> {
  const id = vSwitchIDOf(cluster);
  const ip = id && recordedAddress(pass, id);
  if (ip) await notePlace(pass, spaceOf(cluster), ip, ip === pass.object.spec.vSwitchIP ? { adopted: true } : {});
}

async function takePlace(pass: HostPass, cluster: HetznerCluster): Promise<{ id: number; ip: string }> {
  const place = placeOf(pass);
  const { id, ip } = place?.ip ? { id: place.id, ip: place.ip } : await assignAddress(pass, cluster);
  await holdAddress(pass, id, ip);
  return { id, ip };
}

async function assignAddress(pass: HostPass, cluster: HetznerCluster): Promise<{ id: number; ip: string }> {
  const space = spaceOf(cluster);
  return notePlace(pass, space, await takeAddress(pass, space));
}

/** `adopted` is stored first: a record that a killed pass leaves must not be recovered as an installed address. */
async function adoptPin(pass: HostPass, cluster: HetznerCluster): Promise<void> {
  const space = spaceOf(cluster);
  const ip = await takeAddress(pass, space, ({ spec }) => {
    if (spec.status)
      spec.status.vSwitch = { ...spec.status.vSwitch, id: space.id, vlanID: space.vlanID, adopted: true };
  });
  await notePlace(pass, space, ip, { adopted: true });
}

async function notePlace(
  pass: HostPass,
  { id, vlanID }: { id: number; vlanID: number },
  ip: string,
  notes: Partial<Place> = {},
): Promise<{ id: number; ip: string }> {
  await pass.update(({ spec }) => {
    if (spec.status) spec.status.vSwitch = { ...spec.status.vSwitch, id, vlanID, ip, ...notes };
  });
  pass.event('VSwitchAddressAssigned', `The host has ${ip} on vSwitch ${id}`);
  return { id, ip };
}

export function vlanOf(pass: HostPass, cluster: HetznerCluster, ip: string): Vlan {
  const { id, vlanID, ipRange, onLinkRange, cloudRange } = spaceOf(cluster);
  const ranges = pass.list(HetznerIPRange, ({ spec }) => spec.vSwitchID === id).map(({ spec }) => spec.cidr);
  const network = cloudNetworkOf(cluster);
  // The default range is what gets coupled, and Robot may not show that yet.
  const cloud = network ? { network, subnet: cloudRange ?? ipRange } : undefined;
  return vlanFor(ip, { vlanID, ipRange, onLinkRange, ranges, cloud });
}

function cloudNetworkOf({ metadata, spec, status }: HetznerCluster): string | undefined {
  if (!spec.hcloudNetwork?.enabled) return undefined;
  // `cidrBlock` says nothing about a borrowed network.
  const range = status?.networkStatus?.ipRange ?? (spec.hcloudNetwork.id ? undefined : spec.hcloudNetwork.cidrBlock);
  if (range) return range;
  throw new Waiting('WaitingForVSwitch', `Waiting for the cloud network of HetznerCluster ${metadata.name}`);
}
