import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import type { HostState } from '../../api/host-state.ts';
import { Deferred } from '../../hetzner/errors.ts';
import type { Vlan } from '../../hetzner/installed-system.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import {
  ABSENT,
  askToJoin,
  membershipFailed,
  noteMembership,
  waitUntilMember,
  waitUntilRemoved,
} from './membership.ts';
import { type AddressSpace, freeAddresses, heldAddress, holdAddress, takeAddress } from './objects.ts';
import { vlanFor } from './vlan.ts';
import { byVSwitch, vSwitchIDOf } from './vswitch.ts';

// A host's lifecycle on the vSwitch. Each step may be killed and repeated.

type VSwitchState = NonNullable<HostState['vSwitch']>;

/** Takes the host's address and asks for its membership, without waiting for Robot. */
export async function joinVSwitch(
  scope: Scope<HetznerBareMetalHost>,
  cluster: HetznerCluster,
  robot: RobotAccount,
): Promise<void> {
  if (!cluster.spec.vSwitch) return;
  const { id } = await ensureAddress(scope, cluster);
  // Waiting for Robot's budget must not hold up the reboot: a later reconcile asks again.
  await askToJoin(scope, robot, id).catch((error: unknown) => {
    if (!(error instanceof Deferred)) throw error;
  });
}

/** Throws until Robot lists the server as a ready member, and then gives the interface to configure. */
export async function waitForMembership(
  scope: Scope<HetznerBareMetalHost>,
  cluster: HetznerCluster,
  robot: RobotAccount,
): Promise<Vlan | undefined> {
  if (!cluster.spec.vSwitch) return undefined;
  const { id, ip } = await ensureAddress(scope, cluster);
  await waitUntilMember(scope, robot, id);
  return vlanOf(scope, cluster, ip);
}

/**
 * Keeps the vSwitch part of a provisioned host's state current, and writes nothing to Robot or the server. An address
 * that we installed stays until the host is released, whatever the pin (`spec.vSwitchIP`) says. An adopted address is
 * known only from the pin, so a corrected pin replaces it. Removing a pin frees nothing: the server may still use the
 * address.
 */
export async function keepVSwitch(
  scope: Scope<HetznerBareMetalHost>,
  cluster: HetznerCluster,
  robot: RobotAccount,
): Promise<void> {
  const pin = scope.object.spec.vSwitchIP;
  if (!cluster.spec.vSwitch) return;
  if (!vSwitchStateOf(scope)?.ip) await recoverAddress(scope, cluster);
  const stored = vSwitchStateOf(scope);
  if (!pin && !stored?.ip) return;
  if (pin && (!stored?.ip || (stored.adopted && stored.ip !== pin))) await adoptPin(scope, cluster);
  const { id, ip } = await ensureAddress(scope, cluster);
  const membership = await noteMembership(scope, await robot.vSwitch(id).get(scope, id));
  if (pin && pin !== ip) {
    const remedy = `set it back to ${ip}, or replace the machine to have ${pin} set up`;
    throw new Stalled(
      'VSwitchIPChanged',
      `spec.vSwitchIP is ${pin}, but the server was installed with ${ip}: ${remedy}`,
    );
  }
  if (membership === 'failed') throw membershipFailed(scope, id);
  if (membership === ABSENT) {
    const message = `Server ${scope.object.spec.serverID} is not a member of vSwitch ${id}: add it in Robot`;
    throw new Stalled('VSwitchMembershipMissing', message);
  }
}

/** For a host that was held for its pool, and is to be installed again: it keeps its address, unless another is pinned. */
export async function reuseAddress(scope: Scope<HetznerBareMetalHost>): Promise<void> {
  await scope.update(({ spec: { status, vSwitchIP } }) => {
    if (!status?.vSwitch) return;
    delete status.vSwitch.adopted;
    if (vSwitchIP && vSwitchIP !== status.vSwitch.ip) delete status.vSwitch.ip;
  });
}

/** Throws until a membership that we asked for has ended. The host keeps its address. */
export async function endMembership(scope: Scope<HetznerBareMetalHost>, robot: RobotAccount): Promise<void> {
  const stored = vSwitchStateOf(scope);
  if (!stored?.ownsMembership) return;
  await waitUntilRemoved(scope, robot, stored.id);
  await scope.update(({ spec }) => {
    if (spec.status?.vSwitch) spec.status.vSwitch = { ...stored, membership: ABSENT, ownsMembership: undefined };
  });
}

/**
 * Frees the address and clears it from the host state without asking Robot. Only for a server that no longer uses it.
 */
export async function forgetVSwitch(scope: Scope<HetznerBareMetalHost>): Promise<void> {
  await freeAddresses(scope);
  await scope.update(({ spec }) => delete spec.status?.vSwitch);
}

function vSwitchStateOf(scope: Scope<HetznerBareMetalHost>): VSwitchState | undefined {
  return scope.object.spec.status?.vSwitch;
}

function spaceOf({ metadata, status }: HetznerCluster): AddressSpace & { vlanID: number; cloudRange?: string } {
  const { vSwitch } = status ?? {};
  if (vSwitch?.ipRange)
    return { ...vSwitch, ipRange: vSwitch.ipRange, onLinkRange: vSwitch.onLinkRange ?? vSwitch.ipRange };
  throw new Waiting('WaitingForVSwitch', `Waiting for the vSwitch of HetznerCluster ${metadata.name}`);
}

/**
 * For a running node whose host state was lost. Nothing says any more whether we added the server to the vSwitch, so
 * releasing the host will not remove it.
 */
async function recoverAddress(scope: Scope<HetznerBareMetalHost>, cluster: HetznerCluster): Promise<void> {
  const id = vSwitchIDOf(cluster);
  const ip = id && heldAddress(scope, id);
  if (ip) await storeAddress(scope, spaceOf(cluster), ip, ip === scope.object.spec.vSwitchIP ? { adopted: true } : {});
}

async function ensureAddress(
  scope: Scope<HetznerBareMetalHost>,
  cluster: HetznerCluster,
): Promise<{ id: number; ip: string }> {
  const stored = vSwitchStateOf(scope);
  const { id, ip } = stored?.ip ? { id: stored.id, ip: stored.ip } : await assignAddress(scope, cluster);
  await holdAddress(scope, id, ip);
  return { id, ip };
}

async function assignAddress(
  scope: Scope<HetznerBareMetalHost>,
  cluster: HetznerCluster,
): Promise<{ id: number; ip: string }> {
  const space = spaceOf(cluster);
  return storeAddress(scope, space, await takeAddress(scope, space));
}

/**
 * `adopted` is stored before the address object is created. If the reconcile is killed after that, the next one must
 * not take the address for one that we installed.
 */
async function adoptPin(scope: Scope<HetznerBareMetalHost>, cluster: HetznerCluster): Promise<void> {
  const space = spaceOf(cluster);
  const ip = await takeAddress(scope, space, ({ spec }) => {
    if (spec.status)
      spec.status.vSwitch = { ...spec.status.vSwitch, id: space.id, vlanID: space.vlanID, adopted: true };
  });
  await storeAddress(scope, space, ip, { adopted: true });
}

async function storeAddress(
  scope: Scope<HetznerBareMetalHost>,
  { id, vlanID }: { id: number; vlanID: number },
  ip: string,
  notes: Partial<VSwitchState> = {},
): Promise<{ id: number; ip: string }> {
  await scope.update(({ spec }) => {
    if (spec.status) spec.status.vSwitch = { ...spec.status.vSwitch, id, vlanID, ip, ...notes };
  });
  scope.event('VSwitchAddressAssigned', `The host has ${ip} on vSwitch ${id}`);
  return { id, ip };
}

export function vlanOf(scope: Scope<HetznerBareMetalHost>, cluster: HetznerCluster, ip: string): Vlan {
  const { id, vlanID, ipRange, onLinkRange, cloudRange } = spaceOf(cluster);
  const ranges = scope.list(HetznerIPRange, byVSwitch(id)).map(({ spec }) => spec.cidr);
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
