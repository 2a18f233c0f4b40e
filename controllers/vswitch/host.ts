import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import type { HostRecord } from '../../api/host-record.ts';
import { Deferred, isRefusal } from '../../hetzner/errors.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import type { VSwitch } from '../../hetzner/robot/schemas.ts';
import {
  FIRST_REFUSAL_PAUSE_MS,
  type MemberChange,
  membershipOf,
  SERVER_REFUSALS,
} from '../../hetzner/robot/vswitch-members.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { type AddressSpace, freeAddresses, holdAddress, takeAddress } from './address.ts';
import { assertUsable } from './usable.ts';
import { type Vlan, vlanFor } from './vlan.ts';

// A host's life on the vSwitch. Each step may be killed and repeated.

type HostPass = Pass<HetznerBareMetalHost>;
type Place = NonNullable<HostRecord['vSwitch']>;

/** Our word for a server that Robot does not list as a member. */
const ABSENT = 'absent';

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
  const membership = await askToJoin(pass, robot, id);
  if (membership === 'failed') throw membershipFailed(pass, id);
  if (membership !== 'ready') await waitForRobot(pass, robot, id, 'add');
  return vlanOf(pass, cluster, ip);
}

/**
 * Keeps a provisioned host's record current, and writes nothing to Robot or the server. An address that we installed
 * stays until the host is released, whatever the pin says. An adopted one rests on the pin alone, so a corrected pin
 * replaces it. Removing a pin frees nothing: the server may still use the address.
 */
export async function keepVSwitch(pass: HostPass, cluster: HetznerCluster, robot: RobotAccount): Promise<void> {
  const pin = pass.object.spec.vSwitchIP;
  const place = placeOf(pass);
  if (!cluster.spec.vSwitch || !(pin || place)) return;
  if (pin && (!place?.ip || (place.adopted && place.ip !== pin))) await assignAddress(pass, cluster, { adopted: true });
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

/** Ends a membership that we asked for and, once Robot confirms that, frees the address. */
export async function leaveVSwitch(pass: HostPass, robot: RobotAccount): Promise<void> {
  await endMembership(pass, robot);
  await forgetVSwitch(pass);
}

/** Throws until a membership that we asked for has ended. The host keeps its address. */
export async function endMembership(pass: HostPass, robot: RobotAccount): Promise<void> {
  const place = placeOf(pass);
  if (!place?.ownsMembership) return;
  const vSwitch = await robot.vSwitchMembers(place.id).read(pass);
  if (vSwitch && !vSwitch.cancelled && (await noteMembership(pass, vSwitch)) !== ABSENT) {
    await request(pass, robot, vSwitch, 'remove');
    await waitForRobot(pass, robot, place.id, 'remove');
  }
  await pass.update(({ spec }) => {
    if (spec.status?.vSwitch) spec.status.vSwitch = { ...place, membership: ABSENT, ownsMembership: undefined };
  });
}

/** Frees the address and clears the record without asking Robot, as an abandoned host needs. */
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

async function takePlace(pass: HostPass, cluster: HetznerCluster): Promise<{ id: number; ip: string }> {
  const place = placeOf(pass);
  const { id, ip } = place?.ip ? { id: place.id, ip: place.ip } : await assignAddress(pass, cluster);
  await holdAddress(pass, id, ip);
  return { id, ip };
}

async function assignAddress(
  pass: HostPass,
  cluster: HetznerCluster,
  notes: Partial<Place> = {},
): Promise<{ id: number; ip: string }> {
  const space = spaceOf(cluster);
  const { id, vlanID } = space;
  const ip = await takeAddress(pass, space);
  await pass.update(({ spec }) => {
    if (spec.status) spec.status.vSwitch = { ...spec.status.vSwitch, id, vlanID, ip, ...notes };
  });
  pass.event('VSwitchAddressAssigned', `The host has ${ip} on vSwitch ${id}`);
  return { id, ip };
}

async function noteMembership(pass: HostPass, vSwitch: VSwitch | undefined): Promise<string> {
  const membership = membershipOf(vSwitch, pass.object.spec.serverID) ?? ABSENT;
  await pass.update(({ spec }) => {
    if (spec.status?.vSwitch) spec.status.vSwitch.membership = membership;
  });
  return membership;
}

async function askToJoin(pass: HostPass, robot: RobotAccount, id: number): Promise<string> {
  // Whose a membership is must not be decided on a read from before the claim.
  const isUndecided = placeOf(pass)?.membership === undefined;
  const enteredAt = Math.min(Date.parse(pass.object.spec.status?.lastUpdated ?? '') || 0, Date.now());
  const vSwitch = assertUsable(await robot.vSwitchMembers(id).read(pass, isUndecided ? enteredAt : 0), id);
  const membership = await noteMembership(pass, vSwitch);
  if (membership === ABSENT) await request(pass, robot, vSwitch, 'add');
  return membership;
}

async function request(pass: HostPass, robot: RobotAccount, vSwitch: VSwitch, change: MemberChange): Promise<void> {
  const { serverID } = pass.object.spec;
  const recordIntent = (): Promise<void> =>
    pass.beforeOutsideWrite(({ spec }) => {
      if (spec.status?.vSwitch) spec.status.vSwitch.ownsMembership = true;
    });
  try {
    await robot.vSwitchMembers(vSwitch.id).request(change, serverID, vSwitch, recordIntent);
  } catch (error) {
    if (!isRefusal(error, ...SERVER_REFUSALS)) throw error;
    const limits = 'a server can be on five vSwitches, each on another VLAN, and a vSwitch takes 100 servers';
    const message = `${error.message}. Check server ${serverID} in Robot: ${limits}`;
    throw new Stalled('VSwitchMembershipRefused', message, FIRST_REFUSAL_PAUSE_MS);
  }
}

async function waitForRobot(pass: HostPass, robot: RobotAccount, id: number, change: MemberChange): Promise<never> {
  const members = robot.vSwitchMembers(id);
  await members.poll(pass);
  const what = `${change} server ${pass.object.spec.serverID} ${change === 'add' ? 'to' : 'from'} vSwitch ${id}`;
  // A batch may have left this server out and changed nothing, so no change would wake it.
  throw new Waiting('WaitingForVSwitchMembership', `Waiting for Robot to ${what}`, 2 * members.pollMs);
}

function membershipFailed(pass: HostPass, id: number): Stalled {
  const cure = 'remove it from the vSwitch in Robot and add it again, or ask Hetzner';
  const message = `Robot failed to connect server ${pass.object.spec.serverID} to vSwitch ${id}: ${cure}`;
  return new Stalled('VSwitchMembershipFailed', message);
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
