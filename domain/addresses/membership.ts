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
import type { Scope } from '../../operator/scope.ts';
import { assertUsable } from './vswitch.ts';

// A server's membership in Robot: asking for a change, and waiting for it.

/** Our membership status for a server that Robot does not list as a member. */
export const ABSENT = 'absent';
/** Counted from when the host entered its provisioning state. Robot's changes take minutes. */
const CHANGE_TIMEOUT_MS = 30 * 60_000;

export async function waitUntilMember(
  scope: Scope<HetznerBareMetalHost>,
  robot: RobotAccount,
  id: number,
): Promise<void> {
  await withDeadline(scope, id, 'add', async () => {
    const membership = await askToJoin(scope, robot, id);
    if (membership === 'failed') throw membershipFailed(scope, id);
    if (membership !== 'ready') await waitForRobot(scope, robot, id, 'add');
  });
}

export async function waitUntilRemoved(
  scope: Scope<HetznerBareMetalHost>,
  robot: RobotAccount,
  id: number,
): Promise<void> {
  await withDeadline(scope, id, 'remove', async () => {
    const vSwitch = await robot.vSwitchMembers(id).read(scope);
    if (!vSwitch || vSwitch.cancelled) return;
    const membership = await noteMembership(scope, vSwitch);
    if (membership === ABSENT) return;
    try {
      await request(scope, robot, vSwitch, 'remove');
    } catch (error) {
      // Robot's listing did not show whether the server is a member. This refusal shows that it is not.
      if (membership === UNKNOWN_MEMBERSHIP && isRefusal(error, 'SERVER_NOT_FOUND')) return;
      throw explainRefusal(scope, error);
    }
    await waitForRobot(scope, robot, id, 'remove');
  });
}

export async function noteMembership(
  scope: Scope<HetznerBareMetalHost>,
  vSwitch: VSwitch | undefined,
): Promise<string> {
  const membership = membershipOf(vSwitch, scope.object.spec.serverID) ?? ABSENT;
  await scope.update((draft) => writeMembership(draft, { membership }));
  return membership;
}

/** Asks Robot to add the server unless it is a member, and gives its membership. */
export async function askToJoin(scope: Scope<HetznerBareMetalHost>, robot: RobotAccount, id: number): Promise<string> {
  const { serverID, status } = scope.object.spec;
  // The first read decides whether the membership is ours to end, so it must be newer than the host's claim.
  const isFirstRead = status?.vSwitch?.membership === undefined;
  const vSwitch = assertUsable(await robot.vSwitchMembers(id).read(scope, isFirstRead ? enteredAt(scope) : 0), id);
  const membership = membershipOf(vSwitch, serverID) ?? ABSENT;
  // The steps of a change that is under way are not worth a write each.
  const isSettled = [ABSENT, 'ready', 'failed'].includes(membership);
  if (isFirstRead || isSettled) scope.updateAtEnd((draft) => writeMembership(draft, { membership }));
  if (!vSwitch.server.some((member) => member.server_number === serverID)) {
    await request(scope, robot, vSwitch, 'add').catch((error: unknown) => Promise.reject(explainRefusal(scope, error)));
  }
  return membership;
}

function writeMembership(
  { spec }: HetznerBareMetalHost,
  changes: { membership?: string; ownsMembership?: true },
): void {
  if (spec.status?.vSwitch) Object.assign(spec.status.vSwitch, changes);
}

async function request(
  scope: Scope<HetznerBareMetalHost>,
  robot: RobotAccount,
  vSwitch: VSwitch,
  change: MemberChange,
): Promise<void> {
  const { serverID } = scope.object.spec;
  const storeIntent = (): Promise<void> =>
    scope.beforeOutsideWrite((draft) => writeMembership(draft, { ownsMembership: true }));
  await robot.vSwitchMembers(vSwitch.id).request(change, serverID, vSwitch, storeIntent);
}

function explainRefusal(scope: Scope<HetznerBareMetalHost>, error: unknown): unknown {
  if (!isRefusal(error, ...SERVER_REFUSALS)) return error;
  const limits = 'a server can be on five vSwitches, each on another VLAN, and a vSwitch takes 100 servers';
  const message = `${error.message}. Check server ${scope.object.spec.serverID} in Robot: ${limits}`;
  return new Stalled('VSwitchMembershipRefused', message, FIRST_REFUSAL_PAUSE_MS);
}

function enteredAt(scope: Scope<HetznerBareMetalHost>): number {
  return scope.clock.timeOf(scope.object.spec.status?.lastUpdated) || 0;
}

function describeChange(scope: Scope<HetznerBareMetalHost>, id: number, change: MemberChange): string {
  return `${change} server ${scope.object.spec.serverID} ${change === 'add' ? 'to' : 'from'} vSwitch ${id}`;
}

async function waitForRobot(
  scope: Scope<HetznerBareMetalHost>,
  robot: RobotAccount,
  id: number,
  change: MemberChange,
): Promise<never> {
  const members = robot.vSwitchMembers(id);
  await members.poll(scope);
  const message = `Waiting for Robot to ${describeChange(scope, id, change)}`;
  // A batch may have left this server out and changed nothing, so no change would wake it.
  throw new Waiting('WaitingForVSwitchMembership', message, 2 * members.pollMs);
}

/** Past the deadline the wait goes on as before, but is reported as a stall, so that a user looks at it. */
async function withDeadline(
  scope: Scope<HetznerBareMetalHost>,
  id: number,
  change: MemberChange,
  work: () => Promise<void>,
): Promise<void> {
  try {
    await work();
  } catch (error) {
    const wait = scope.explain(error);
    const isOverdue = scope.clock.now() - enteredAt(scope) > CHANGE_TIMEOUT_MS;
    if (!isOverdue || !wait || !['WaitingForVSwitchMembership', 'WaitingForHetzner'].includes(wait.reason)) throw error;
    const remedy =
      'look in Robot for a member that is in process or has failed, and make the change there or ask Hetzner';
    const message = `Robot has yet to ${describeChange(scope, id, change)} after 30 minutes: ${remedy}`;
    throw new Stalled('VSwitchChangeTimedOut', message, wait.retryAfterMs);
  }
}

export function membershipFailed(scope: Scope<HetznerBareMetalHost>, id: number): Stalled {
  const remedy = 'remove it from the vSwitch in Robot and add it again, or ask Hetzner';
  const message = `Robot failed to connect server ${scope.object.spec.serverID} to vSwitch ${id}: ${remedy}`;
  return new Stalled('VSwitchMembershipFailed', message);
}
