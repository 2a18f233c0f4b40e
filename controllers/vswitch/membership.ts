import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { isRefusal } from '../../hetzner/errors.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import { UNKNOWN_MEMBERSHIP } from '../../hetzner/robot/replies.ts';
import type { VSwitch } from '../../hetzner/robot/schemas.ts';
import {
  FIRST_REFUSAL_PAUSE_MS,
  type MemberChange,
  membershipOf,
  SERVER_REFUSALS,
} from '../../hetzner/robot/vswitch-members.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { assertUsable } from './usable.ts';

// A server's membership in Robot: asking for a change, and waiting for it.

type HostPass = Pass<HetznerBareMetalHost>;

/** Our word for a server that Robot does not list as a member. */
export const ABSENT = 'absent';
/** From the start of the host's state. Robot's changes take minutes. */
const CHANGE_TIMEOUT_MS = 30 * 60_000;

export async function waitUntilMember(pass: HostPass, robot: RobotAccount, id: number): Promise<void> {
  await withDeadline(pass, id, 'add', async () => {
    const membership = await askToJoin(pass, robot, id);
    if (membership === 'failed') throw membershipFailed(pass, id);
    if (membership !== 'ready') await waitForRobot(pass, robot, id, 'add');
  });
}

export async function waitUntilRemoved(pass: HostPass, robot: RobotAccount, id: number): Promise<void> {
  await withDeadline(pass, id, 'remove', async () => {
    const vSwitch = await robot.vSwitchMembers(id).read(pass);
    if (!vSwitch || vSwitch.cancelled) return;
    const membership = await noteMembership(pass, vSwitch);
    if (membership === ABSENT) return;
    try {
      await request(pass, robot, vSwitch, 'remove');
    } catch (error) {
      // The listing has left it open, and this settles it.
      if (membership === UNKNOWN_MEMBERSHIP && isRefusal(error, 'SERVER_NOT_FOUND')) return;
      throw explainRefusal(pass, error);
    }
    await waitForRobot(pass, robot, id, 'remove');
  });
}

export async function noteMembership(pass: HostPass, vSwitch: VSwitch | undefined): Promise<string> {
  const membership = membershipOf(vSwitch, pass.object.spec.serverID) ?? ABSENT;
  await pass.update(({ spec }) => {
    if (spec.status?.vSwitch) spec.status.vSwitch.membership = membership;
  });
  return membership;
}

export async function askToJoin(pass: HostPass, robot: RobotAccount, id: number): Promise<string> {
  // Whose a membership is must not be decided on a read from before the claim.
  const isUndecided = pass.object.spec.status?.vSwitch?.membership === undefined;
  const vSwitch = assertUsable(await robot.vSwitchMembers(id).read(pass, isUndecided ? enteredAt(pass) : 0), id);
  const membership = await noteMembership(pass, vSwitch);
  if (!vSwitch.server.some((member) => member.server_number === pass.object.spec.serverID)) {
    await request(pass, robot, vSwitch, 'add').catch((error: unknown) => Promise.reject(explainRefusal(pass, error)));
  }
  return membership;
}

async function request(pass: HostPass, robot: RobotAccount, vSwitch: VSwitch, change: MemberChange): Promise<void> {
  const { serverID } = pass.object.spec;
  const recordIntent = (): Promise<void> =>
    pass.beforeOutsideWrite(({ spec }) => {
      if (spec.status?.vSwitch) spec.status.vSwitch.ownsMembership = true;
    });
  await robot.vSwitchMembers(vSwitch.id).request(change, serverID, vSwitch, recordIntent);
}

function explainRefusal(pass: HostPass, error: unknown): unknown {
  if (!isRefusal(error, ...SERVER_REFUSALS)) return error;
  const limits = 'a server can be on five vSwitches, each on another VLAN, and a vSwitch takes 100 servers';
  const message = `${error.message}. Check server ${pass.object.spec.serverID} in Robot: ${limits}`;
  return new Stalled('VSwitchMembershipRefused', message, FIRST_REFUSAL_PAUSE_MS);
}

function enteredAt(pass: HostPass): number {
  return Math.min(Date.parse(pass.object.spec.status?.lastUpdated ?? '') || 0, Date.now());
}

function describeChange(pass: HostPass, id: number, change: MemberChange): string {
  return `${change} server ${pass.object.spec.serverID} ${change === 'add' ? 'to' : 'from'} vSwitch ${id}`;
}

async function waitForRobot(pass: HostPass, robot: RobotAccount, id: number, change: MemberChange): Promise<never> {
  const members = robot.vSwitchMembers(id);
  await members.poll(pass);
  const message = `Waiting for Robot to ${describeChange(pass, id, change)}`;
  // A batch may have left this server out and changed nothing, so no change would wake it.
  throw new Waiting('WaitingForVSwitchMembership', message, 2 * members.pollMs);
}

/** Past the deadline the wait goes on as before, but calls for a user. */
async function withDeadline(
  pass: HostPass,
  id: number,
  change: MemberChange,
  work: () => Promise<void>,
): Promise<void> {
  try {
    await work();
  } catch (error) {
    const wait = pass.explain(error);
    const isOverdue = Date.now() - enteredAt(pass) > CHANGE_TIMEOUT_MS;
    if (!isOverdue || !wait || !['WaitingForVSwitchMembership', 'WaitingForHetzner'].includes(wait.reason)) throw error;
    const cure =
      'look in Robot for a member that is in process or has failed, and make the change there or ask Hetzner';
    const message = `Robot has yet to ${describeChange(pass, id, change)} after 30 minutes: ${cure}`;
    throw new Stalled('VSwitchChangeTimedOut', message, wait.retryAfterMs);
  }
}

export function membershipFailed(pass: HostPass, id: number): Stalled {
  const cure = 'remove it from the vSwitch in Robot and add it again, or ask Hetzner';
  const message = `Robot failed to connect server ${pass.object.spec.serverID} to vSwitch ${id}: ${cure}`;
  return new Stalled('VSwitchMembershipFailed', message);
}
