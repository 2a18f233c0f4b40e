import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { Refused } from '../../../hetzner/errors.ts';
import { RobotAccount } from '../../../hetzner/robot/account.ts';
import { type MemberChange, membershipOf } from '../../../hetzner/robot/vswitch-members.ts';
import { Clock } from '../../../time/clock.ts';
import { answerAsRobot, RobotSimulator } from '../../harness/robot/robot.ts';
import type { ListedServer } from '../../harness/robot/servers.ts';
import { type Listener, listen } from '../../harness/simulator.ts';
import { until } from '../../harness/until.ts';

// The batching of memberships, against the Robot simulator alone.

const robots: RobotSimulator[] = [];
let listener: Listener;
beforeAll(async () => {
  listener = await listen('127.0.0.1', (request) => answerAsRobot(robots, request));
});
afterAll(() => listener.close());

function setUp(count: number) {
  const robot = new RobotSimulator();
  robots.push(robot);
  const numbers = Array.from({ length: count }, (_, index) => 1001 + index);
  for (const number of numbers)
    robot.servers.set(number, { number, ipv4: `203.0.113.${number - 1000}` } as ListedServer);
  const vSwitch = robot.vSwitches.add();
  const account = new RobotAccount(robot, {
    clock: new Clock(),
    endpoint: listener,
    syncPeriodMs: 300,
    rateLimitPauseMs: 1000,
  });
  const members = account.vSwitchMembers(vSwitch.id);

  /** Reads and asks as a host does, until the change is done or refused. */
  const settle = (change: MemberChange, number: number) =>
    until(`server ${number}`, async () => {
      const seen = await members.read({ watch: () => {} });
      const [from, to] = change === 'add' ? [undefined, 'ready'] : ['ready', undefined];
      if (!seen || membershipOf(seen, number) !== from) return membershipOf(seen, number) === to && 'done';
      const refusal = await members.request(change, number, seen, async () => {}).catch((error) => error);
      return refusal instanceof Refused && refusal.code;
    });
  const addAll = () => Promise.all(numbers.map((number) => settle('add', number)));
  return { robot, vSwitch, numbers, account, members, settle, addAll };
}

test.concurrent('fifty servers join with one request, and leave with one', async () => {
  const { robot, vSwitch, numbers, settle, addAll } = setUp(50);
  await addAll();
  expect(vSwitch.members.size).toBe(50);
  await Promise.all(numbers.map((number) => settle('remove', number)));

  expect(vSwitch.members.size).toBe(0);
  expect(robot.writes.map(({ method }) => method)).toEqual(['POST', 'DELETE']);
});

test.concurrent('servers that come and go at once never meet a busy vSwitch, whatever Robot calls that', async () => {
  const { robot, vSwitch, settle } = setUp(4);
  Object.assign(robot.vSwitches, { pendingStatus: 'processing', changeMs: 2000 });
  vSwitch.members.set(1001, 'ready').set(1002, 'ready');
  await Promise.all([settle('remove', 1001), settle('add', 1003), settle('remove', 1002), settle('add', 1004)]);

  expect(new Set(vSwitch.members.keys())).toEqual(new Set([1003, 1004]));
  expect(robot.writes.map(({ status }) => status)).toEqual([200, 201]);
});

test.concurrent('one server that Robot refuses does not keep out the rest of its batch', async () => {
  const { robot, vSwitch, settle, addAll } = setUp(4);
  robot.vSwitches.add({ vlan: vSwitch.vlan }).members.set(1002, 'ready');

  expect(await addAll()).toEqual(['done', 'VSWITCH_VLAN_NOT_UNIQUE', 'done', 'done']);
  const sent = robot.writes.length;
  expect(await settle('add', 1002)).toBe('VSWITCH_VLAN_NOT_UNIQUE');
  expect(robot.writes).toHaveLength(sent);
});

test.concurrent('a request whose reply is lost is not sent again', async () => {
  const { robot, addAll } = setUp(2);
  robot.loseNextReply(/^POST/);

  expect(await addAll()).toEqual(['done', 'done']);
  expect(robot.writes).toHaveLength(1);
});

test.concurrent('a server whose intent could not be recorded is not sent', async () => {
  const { vSwitch, account, members, settle } = setUp(2);
  const seen = await account.client.getVSwitch(vSwitch.id);
  const paused = seen && members.request('add', 1001, seen, () => Promise.reject(new Error('Paused')));
  await expect(paused).rejects.toThrow('Paused');

  await settle('add', 1002);
  expect([...vSwitch.members.keys()]).toEqual([1002]);
});
