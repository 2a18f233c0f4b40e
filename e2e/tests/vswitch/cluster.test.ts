import { expect, test } from '@jest/globals';
import { Cluster } from '../../../api/cluster-api.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { HetznerIPRange } from '../../../api/hetzner-ip-range.ts';
import { ABANDON_ANNOTATION } from '../../../api/names.ts';
import { CREATED_VSWITCH_ANNOTATION, ROBOT_LOGIN_ANNOTATION } from '../../../api/vswitch.ts';
import { CLUSTER, cluster } from '../../harness/manifests.ts';
import { failure } from '../../harness/robot/replies.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// A cluster's vSwitch and its default range.

const sandbox = useSandbox({ operator: { flags: ['--sync-period=1s'] } });

const ipRange = '10.0.16.0/24';
const NEW_VSWITCH = { vSwitch: { vlanID: 4020, ipRange } };
const CREATE = /^POST \/vswitch$/;

async function deleteCluster({ kube }: Tenant, name = CLUSTER) {
  await kube.delete(Cluster, name);
  await kube.untilGone(HetznerCluster, name);
}

async function createdVSwitch({ kube, robot }: Tenant) {
  const { status } = await kube.untilReady(HetznerCluster, CLUSTER);
  const vSwitch = robot.vSwitches.all.get(Number(status?.vSwitch?.id));
  if (!vSwitch) throw new Error('The cluster reports a vSwitch that Robot does not have');
  return vSwitch;
}

test.concurrent('a borrowed vSwitch gives its VLAN and coupled range, and outlives the cluster', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, robot } = tenant;
  const { id } = robot.vSwitches.add({ cloudNetworks: [{ id: 7, ip: '10.0.16.0', mask: 24, gateway: '10.0.16.1' }] });
  await kube.apply(cluster({ vSwitch: { id } }));

  const { status } = await kube.untilReady(HetznerCluster, CLUSTER);
  expect(status?.vSwitch).toEqual({ id, vlanID: 4010, ipRange, onLinkRange: ipRange, cloudRange: ipRange });
  await kube.untilReason(HetznerIPRange, `${id}-10.0.16.0-24`, 'Coupled', 'ReachableFromCloud');

  await deleteCluster(tenant);
  await kube.untilGone(HetznerIPRange, `${id}-10.0.16.0-24`);
  expect(robot.writes).toEqual([]);
});

const publicSubnets = [{ ip: '198.51.100.0', mask: 29, gateway: '198.51.100.1' }];
test.concurrent.each([
  ['is unknown to the account', {}, { id: 1, ipRange }, 'VSwitchNotFound'],
  ['is cancelled', { isCancelled: true }, { ipRange }, 'VSwitchCancelled'],
  ['is on another VLAN', {}, { vlanID: 4011, ipRange }, 'VLANMismatch'],
  ['has a public subnet alone, and no ipRange', { publicSubnets }, {}, 'VSwitchRangeInvalid'],
  ['gets a /31', {}, { ipRange: '10.0.16.0/31' }, 'VSwitchRangeInvalid'],
])('a vSwitch that %s stalls the cluster, which can still be deleted', async (_situation, inRobot, spec, reason) => {
  const tenant = await sandbox.addTenant();
  const { id } = tenant.robot.vSwitches.add(inRobot);
  await tenant.kube.apply(cluster({ vSwitch: { id, ...spec } }));

  await tenant.kube.untilReason(HetznerCluster, CLUSTER, reason, 'VSwitchReady');
  expect(await tenant.kube.list(HetznerIPRange)).toEqual([]);
  await deleteCluster(tenant);
});

test.concurrent('a vSwitch whose creation got no reply is found again, and cancelled with the cluster', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, robot } = tenant;
  robot.vSwitches.add({ name: `${CLUSTER}.${tenant.namespace}`, vlan: 4020, isCancelled: true });
  robot.loseNextReply(CREATE);
  robot.loseNextReply(/^DELETE \/vswitch/);
  await kube.apply(cluster(NEW_VSWITCH));

  const vSwitch = await createdVSwitch(tenant);
  expect(vSwitch).toMatchObject({ vlan: 4020, isCancelled: false });
  const { metadata } = await kube.get(HetznerCluster, CLUSTER);
  expect(metadata.annotations?.[CREATED_VSWITCH_ANNOTATION]).toBe(String(vSwitch.id));

  await deleteCluster(tenant);
  expect(vSwitch.isCancelled).toBe(true);
  expect(robot.writes.map(({ line }) => line)).toEqual(['POST /vswitch', `DELETE /vswitch/${vSwitch.id}`]);
});

test.concurrent('a creation that failed with a server error is repeated after a pause', async () => {
  const tenant = await sandbox.addTenant();
  tenant.robot.interceptOnce(CREATE, () => failure(500, 'INTERNAL_ERROR'));
  await tenant.kube.apply(cluster(NEW_VSWITCH));

  await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'WaitingForVSwitch');
  await createdVSwitch(tenant);
  expect(tenant.robot.vSwitches.all.size).toBe(1);
});

test.concurrent('a vSwitch that already has our name is neither used nor cancelled, unless annotated', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, robot } = tenant;
  const [ours] = [CLUSTER, 'other'].map((name) =>
    robot.vSwitches.add({ name: `${name}.${tenant.namespace}`, vlan: 4020 }),
  );
  await kube.apply(cluster(NEW_VSWITCH), cluster(NEW_VSWITCH, 'other'));
  for (const name of [CLUSTER, 'other']) await kube.untilReason(HetznerCluster, name, 'VSwitchAmbiguous');

  await deleteCluster(tenant, 'other');
  await kube.annotate(HetznerCluster, CLUSTER, CREATED_VSWITCH_ANNOTATION, `${ours?.id}\n`);
  expect(await createdVSwitch(tenant)).toBe(ours);
  expect(robot.writes).toEqual([]);
});

test.concurrent('two matches after a lost reply stop the cluster', async () => {
  const { kube, robot, namespace } = await sandbox.addTenant();
  robot.loseNextReply(CREATE);
  robot.interceptOnce(CREATE, (_request, proceed) => {
    robot.vSwitches.add({ name: `${CLUSTER}.${namespace}`, vlan: 4020 });
    return proceed();
  });
  await kube.apply(cluster(NEW_VSWITCH));

  const { message } = await kube.untilReason(HetznerCluster, CLUSTER, 'VSwitchAmbiguous');
  expect(message).toContain([...robot.vSwitches.all.keys()].join(' and '));
  expect(robot.writes).toHaveLength(1);
});

test.concurrent('a foreign member keeps a created vSwitch from being cancelled, until it leaves', async () => {
  const tenant = await sandbox.addTenant();
  await tenant.kube.apply(cluster(NEW_VSWITCH));
  const vSwitch = await createdVSwitch(tenant);
  const { number } = tenant.listServer();
  vSwitch.members.set(number, 'ready');

  await tenant.kube.delete(Cluster, CLUSTER);
  const { message } = await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'VSwitchInUse');
  expect(message).toContain(`server ${number}`);
  expect(vSwitch.isCancelled).toBe(false);

  vSwitch.members.clear();
  await tenant.kube.untilGone(HetznerCluster, CLUSTER);
  expect(vSwitch.isCancelled).toBe(true);
});

test.concurrent('a created vSwitch that another cluster borrows stays when its own is abandoned', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  await kube.apply(cluster(NEW_VSWITCH));
  const vSwitch = await createdVSwitch(tenant);
  await kube.apply(cluster({ vSwitch: { id: vSwitch.id, ipRange } }, 'borrower'));
  await kube.untilReady(HetznerCluster, 'borrower');

  await kube.delete(Cluster, CLUSTER);
  expect((await kube.untilReason(HetznerCluster, CLUSTER, 'VSwitchInUse')).message).toContain('borrower');
  await kube.annotate(HetznerCluster, CLUSTER, ABANDON_ANNOTATION, 'True');
  await kube.untilGone(HetznerCluster, CLUSTER);
  expect(vSwitch.isCancelled).toBe(false);
});

test.concurrent('a cluster with a wrong Robot password created nothing, so its deletion finishes', async () => {
  const tenant = await sandbox.addTenant();
  await tenant.kube.apply(tenant.credentials({ 'hetzner-robot-password': 'wrong' }), cluster(NEW_VSWITCH));

  await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'RobotCredentialsInvalid');
  await deleteCluster(tenant);
  expect(tenant.robot.log).toHaveLength(1);
});

test.concurrent("the account's limit of vSwitches is reported, and leaves no intent behind", async () => {
  const { kube, robot } = await sandbox.addTenant();
  robot.intercept(({ method }, proceed) => (method === 'POST' ? failure(409, 'VSWITCH_LIMIT_REACHED') : proceed()));
  await kube.apply(cluster(NEW_VSWITCH));

  await kube.untilReason(HetznerCluster, CLUSTER, 'VSwitchLimitReached');
  await kube.until(HetznerCluster, CLUSTER, ({ metadata }) => !metadata.annotations?.[CREATED_VSWITCH_ANNOTATION]);
});

test.concurrent('a default range is shared, created again while a cluster lives, and goes after the last', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  const { id } = tenant.robot.vSwitches.add();
  const name = `${id}-10.0.16.0-24`;
  await kube.apply(cluster({ vSwitch: { id, ipRange } }), cluster({ vSwitch: { id, ipRange } }, 'other'));
  await Promise.all([CLUSTER, 'other'].map((each) => kube.untilReady(HetznerCluster, each)));
  const first = await kube.untilReady(HetznerIPRange, name);
  expect(first.metadata.ownerReferences).toBeUndefined();

  await kube.delete(HetznerIPRange, name);
  const second = await kube.until(HetznerIPRange, name, ({ metadata }) => metadata.uid !== first.metadata.uid);

  await deleteCluster(tenant);
  expect((await kube.untilReady(HetznerIPRange, name)).metadata.uid).toBe(second.metadata.uid);
  await deleteCluster(tenant, 'other');
  await kube.untilGone(HetznerIPRange, name);
});

test.concurrent('a new ipRange replaces the default range', async () => {
  const { kube, robot } = await sandbox.addTenant();
  const { id } = robot.vSwitches.add();
  await kube.apply(cluster({ vSwitch: { id, ipRange } }));
  await kube.untilReady(HetznerIPRange, `${id}-10.0.16.0-24`);

  await kube.apply(cluster({ vSwitch: { id, ipRange: '10.0.16.0/23' } }));
  await kube.until(HetznerIPRange, `${id}-10.0.16.0-23`, ({ status }) => status?.free === 509);
  await kube.untilGone(HetznerIPRange, `${id}-10.0.16.0-24`);
});

async function useAnotherAccount(tenant: Tenant) {
  const { robot } = await sandbox.addTenant();
  const login = { 'hetzner-robot-user': robot.user, 'hetzner-robot-password': robot.password };
  await tenant.kube.apply(tenant.credentials(login));
  return robot;
}

test.concurrent("under another account's login a deleted cluster waits, and then cancels its vSwitch", async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  await kube.apply(cluster(NEW_VSWITCH));
  const vSwitch = await createdVSwitch(tenant);
  const other = await useAnotherAccount(tenant);
  await kube.untilReason(HetznerCluster, CLUSTER, 'WrongRobotAccount');

  await kube.delete(Cluster, CLUSTER);
  await kube.until(HetznerCluster, CLUSTER, ({ metadata }) => metadata.deletionTimestamp);
  await kube.untilReason(HetznerCluster, CLUSTER, 'WrongRobotAccount');
  await kube.apply(tenant.credentials());
  await kube.untilGone(HetznerCluster, CLUSTER);
  expect([vSwitch.isCancelled, other.writes]).toEqual([true, []]);
});

test.concurrent('a vSwitch whose creation got no reply is not created again in another account', async () => {
  const tenant = await sandbox.addTenant();
  let recover: () => void;
  tenant.robot.loseNextReply(CREATE);
  tenant.robot.interceptOnce(CREATE, (_request, proceed) => {
    recover = tenant.robot.fail('GET /vswitch', 'MAINTENANCE');
    return proceed();
  });
  await tenant.kube.apply(cluster(NEW_VSWITCH));
  await until('the request', () => recover);
  const other = await useAnotherAccount(tenant);
  await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'WrongRobotAccount');

  recover();
  await tenant.kube.apply(tenant.credentials());
  await createdVSwitch(tenant);
  expect([tenant.robot.vSwitches.all.size, other.writes]).toEqual([1, []]);
});

test.concurrent('a new login that sees the vSwitch is taken up, and can then tell that it is gone', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  await kube.apply(cluster(NEW_VSWITCH));
  const vSwitch = await createdVSwitch(tenant);
  const digestOf = ({ metadata }) => metadata.annotations[ROBOT_LOGIN_ANNOTATION];
  const before = digestOf(await kube.get(HetznerCluster, CLUSTER));
  const { vSwitches } = await useAnotherAccount(tenant);
  vSwitches.all.set(vSwitch.id, vSwitch);
  await kube.until(HetznerCluster, CLUSTER, (one) => digestOf(one) !== before);

  vSwitches.all.clear();
  await kube.untilReason(HetznerCluster, CLUSTER, 'VSwitchNotFound');
  await deleteCluster(tenant);
});
