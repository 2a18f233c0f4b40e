import { describe, expect, test } from '@jest/globals';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { explain } from '../../../domain/failures/explain.ts';
import { RobotAccount } from '../../../hetzner/robot/account.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { Secret } from '../../../operator/objects.ts';
import { Clock } from '../../../time/clock.ts';
import { HostFixture, hoursAgo } from '../../harness/fixtures/host.ts';
import { CLUSTER, cluster } from '../../harness/manifests.ts';
import { ERRORS_BY_CALL, linesOf } from '../../harness/robot/errors.ts';
import { RobotSimulator } from '../../harness/robot/robot.ts';
import { listen } from '../../harness/simulator.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';
import { onVSwitch } from '../../harness/vswitch.ts';

// Every error that Robot has for a call of ours, given for good, and where it ends.

const sandbox = useSandbox();

/** The end of a cluster that is deleted. */
const GONE = 'gone';

/** Waits for the reason, and lets every deadline pass that the host is waiting for. */
function untilHostEnds(fixture: HostFixture, expected: string, memberCall = 'POST /vswitch/{}/server') {
  return until(`the host to end in ${expected}`, async () => {
    const host = await fixture.kube.get(HetznerBareMetalHost, fixture.hostName);
    const { reason, message } = conditionOf(host, 'Ready');
    if (reason === expected) return message || reason;
    const { rebootTriggeredAt, lastUpdated } = host.spec.status;
    const { resourceVersion } = host.metadata;
    const isSilent = fixture.server.listing.ignoresResets && rebootTriggeredAt;
    if (reason === 'BootingRescue' && isSilent) await fixture.passDeadline('rebootTriggeredAt');
    // A host also waits before it asks, and must not time out with the fault unmet.
    const hasAsked = fixture.tenant.robot.requests(linesOf(memberCall)).some(({ status }) => status > 0);
    const waitsForVSwitch = /^Waiting for .* vSwitch/.test(message);
    if (waitsForVSwitch && hasAsked && lastUpdated > hoursAgo(1)) {
      await fixture.kube.patch(HetznerBareMetalHost, fixture.hostName, {
        metadata: { resourceVersion },
        spec: { status: { lastUpdated: hoursAgo(2) } },
      });
    }
    throw new Error(`it says ${reason}: ${message}`);
  });
}

/** A situation leads up to a call. It starts the fault at the right moment, and gives the last message. */
const claim =
  ({ boots = false, hasVSwitch = false, before = (_fixture: HostFixture): unknown => undefined } = {}) =>
  async (fail, end: string) => {
    const fixture = await HostFixture.set(sandbox, { hasVSwitch });
    fixture.server.listing.ignoresResets = !boots;
    await fixture.kube.untilReason(HetznerBareMetalHost, fixture.hostName, 'Ready', 'ListedInRobot');
    before(fixture);
    fail(fixture.tenant.robot);
    await fixture.order();
    return untilHostEnds(fixture, end);
  };

const claiming = claim();
const booting = claim({ boots: true });
const joining = claim({ hasVSwitch: true });
const installing = claim({ boots: true, hasVSwitch: true });
const armed = claim({ before: ({ server }) => (server.listing.armedWith = []) });
const unlisted = claim({ before: ({ tenant }) => tenant.robot.fail('GET /server', 'SERVER_NOT_FOUND') });
const unreported = claim({
  boots: true,
  before: ({ tenant }) => tenant.robot.fail('GET /boot/{}/rescue/last', 'NOT_FOUND'),
});

async function leaving(fail, end: string) {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  fixture.server.listing.ignoresResets = true;
  await fixture.order();
  const [{ members }] = fixture.tenant.robot.vSwitches.all.values();
  await until('the membership', () => members.get(fixture.server.listing.number) === 'ready');
  fail(fixture.tenant.robot);
  await fixture.kube.delete(Machine, 'worker');
  return untilHostEnds(fixture, end, 'DELETE /vswitch/{}/server');
}

function untilClusterEnds({ kube }, expected: string) {
  return until(`the cluster to end in ${expected}`, async () => {
    const found = await kube.find(HetznerCluster, CLUSTER);
    const { reason, message } = found ? conditionOf(found, 'Ready') : { reason: GONE };
    if (reason === expected) return message || reason;
    throw new Error(`it says ${reason}: ${message}`);
  });
}

const NEW_VSWITCH = { vSwitch: { vlanID: 4020, ipRange: '10.0.16.0/24' } };

async function creating(fail, end: string) {
  const tenant = await sandbox.addTenant();
  fail(tenant.robot);
  await tenant.kube.apply(cluster(NEW_VSWITCH));
  return untilClusterEnds(tenant, end);
}

async function cancelling(fail, end: string) {
  const tenant = await sandbox.addTenant();
  await tenant.kube.apply(cluster(NEW_VSWITCH));
  await tenant.kube.untilReady(HetznerCluster, CLUSTER);
  fail(tenant.robot);
  await tenant.kube.delete(Cluster, CLUSTER);
  return untilClusterEnds(tenant, end);
}

const [REFUSED, UNAVAILABLE, QUARANTINED] = ['RobotRefused', 'RobotUnavailable', 'RebootTimedOut'];
const NO_MEMBER = 'VSwitchMembershipRefused';
const STUCK = 'VSwitchChangeTimedOut';

/** By call: the situation, where its errors end, and those that end elsewhere or need another situation. */
const ENDS = {
  'GET /server': [claiming, QUARANTINED],
  'GET /server/{}': [unlisted, 'ServerNotFound'],
  'POST /server/{}': [booting, REFUSED],
  'GET /reset/{}': [claiming, REFUSED, { RESET_NOT_AVAILABLE: [claiming, QUARANTINED] }],
  'POST /reset/{}': [
    claiming,
    REFUSED,
    {
      RESET_NOT_AVAILABLE: [claiming, QUARANTINED],
      INVALID_INPUT: [claiming, QUARANTINED],
      RESET_FAILED: [claiming, UNAVAILABLE],
    },
  ],
  'GET /boot/{}/rescue': [unreported, REFUSED],
  'POST /boot/{}/rescue': [
    claiming,
    REFUSED,
    { BOOT_ACTIVATION_FAILED: [claiming, UNAVAILABLE], BOOT_NOT_AVAILABLE: [claiming, QUARANTINED] },
  ],
  'DELETE /boot/{}/rescue': [armed, REFUSED, { BOOT_DEACTIVATION_FAILED: [armed, UNAVAILABLE] }],
  'GET /boot/{}/rescue/last': [booting, 'RescueHostKeyUnknown'],
  'GET /key': [claiming, QUARANTINED],
  'POST /key': [claiming, REFUSED, { KEY_CREATE_FAILED: [claiming, UNAVAILABLE] }],
  'GET /firewall/{}': [claiming, QUARANTINED],
  'GET /vswitch': [creating, 'Ready'],
  'GET /vswitch/{}': [creating, 'VSwitchNotFound'],
  'POST /vswitch': [creating, REFUSED, { VSWITCH_LIMIT_REACHED: [creating, 'VSwitchLimitReached'] }],
  'DELETE /vswitch/{}': [cancelling, GONE, { INVALID_INPUT: [cancelling, REFUSED] }],
  'POST /vswitch/{}/server': [
    joining,
    NO_MEMBER,
    { NOT_FOUND: [joining, REFUSED], INVALID_INPUT: [joining, REFUSED], VSWITCH_IN_PROCESS: [installing, STUCK] },
  ],
  'DELETE /vswitch/{}/server': [
    leaving,
    REFUSED,
    { SERVER_NOT_FOUND: [leaving, NO_MEMBER], VSWITCH_IN_PROCESS: [leaving, STUCK] },
  ],
};

const CASES = Object.entries(ERRORS_BY_CALL).flatMap(([call, codes]) =>
  Object.keys(codes).map((code) => {
    const [situation, end] = ENDS[call][2]?.[code] ?? ENDS[call];
    return [call, code, end, situation];
  }),
);

test.concurrent.each(CASES)('%s that always gives %s ends in %s', async (call, code, end, situation) => {
  let robot: RobotSimulator;
  const fail = (account: RobotSimulator) => {
    robot = account;
    robot.fail(call, code);
  };
  const message = await situation(fail, end);

  expect(robot.requests(linesOf(call)).map(({ status }) => status)).toContain(ERRORS_BY_CALL[call][code]);
  // A key that Robot claims to have shows when rescue is armed with it.
  const isToBeNamed = [REFUSED, UNAVAILABLE].includes(end) && code !== 'KEY_ALREADY_EXISTS';
  expect(message).toMatch(isToBeNamed ? code : /./);
  expect(robot.requests(/^POST \/reset/).length).toBeLessThan(8);
});

const failMembers = ({ vSwitches, servers }) => {
  for (const number of servers.keys()) vSwitches.failingServers.add(number);
};
const neverEnd = ({ vSwitches }) => (vSwitches.changeMs = 3_600_000);

test.concurrent.each([
  ['a reset that does nothing', QUARANTINED, claiming, () => {}],
  ['a joining that fails', 'VSwitchMembershipFailed', installing, failMembers],
  ['a leaving that fails', STUCK, leaving, failMembers],
  ['a leaving that never ends', STUCK, leaving, neverEnd],
])('%s, after Robot has accepted it, ends in %s', async (_what, end, situation, fail) => {
  expect(await situation(fail, end)).toContain('Robot');
});

test.concurrent('a host goes on by itself once Robot has recovered', async () => {
  const fixture = await HostFixture.set(sandbox, { hostSpec: () => ({ rootDeviceHints: {} }) });
  const recover = fixture.tenant.robot.fail('POST /boot/{}/rescue', 'BOOT_ACTIVATION_FAILED');
  await fixture.order();
  await untilHostEnds(fixture, UNAVAILABLE);

  recover();
  await fixture.untilHostSays('RootDeviceHintsInvalid');
});

const CALLS = {
  'GET /server': (client) => client.listServers(),
  'GET /server/{}': (client) => client.getServer(1),
  'POST /server/{}': (client) => client.renameServer(1, 'a'),
  'GET /reset/{}': (client) => client.resetOptions(1),
  'POST /reset/{}': (client) => client.reset(1, 'hw'),
  'GET /boot/{}/rescue': (client) => client.isRescueArmed(1),
  'POST /boot/{}/rescue': (client) => client.armRescue(1, 'aa'),
  'DELETE /boot/{}/rescue': (client) => client.disarmRescue(1),
  'GET /boot/{}/rescue/last': (client) => client.lastRescue(1),
  'GET /key': (client) => client.listKeys(),
  'POST /key': (client) => client.addKey('a', 'ssh-ed25519 AAAA'),
  'GET /firewall/{}': (client) => client.getFirewall(1),
  'GET /vswitch': (client) => client.findVSwitches('a'),
  'GET /vswitch/{}': (client) => client.getVSwitch(1),
  'POST /vswitch': (client) => client.createVSwitch('a', 4000),
  'DELETE /vswitch/{}': (client) => client.cancelVSwitch(1),
  'POST /vswitch/{}/server': (client) => client.addVSwitchMembers(1, [1]),
  'DELETE /vswitch/{}/server': (client) => client.removeVSwitchMembers(1, [1]),
};

test.concurrent.each([
  ['UNAUTHORIZED', 'RobotCredentialsInvalid'],
  ['RATE_LIMIT_EXCEEDED', 'RateLimitExceeded'],
  ['INTERNAL_ERROR', UNAVAILABLE],
  ['MAINTENANCE', UNAVAILABLE],
])('%s, which any call may give, has the reason %s by the third try', async (code, reason) => {
  let robot: RobotSimulator;
  const endpoint = await listen('127.0.0.1', (request) => robot.handle(request));
  try {
    for (const call of Object.keys(ERRORS_BY_CALL)) {
      robot = new RobotSimulator();
      robot.fail(call, code);
      const { client } = new RobotAccount(robot, {
        clock: new Clock(),
        endpoint,
        syncPeriodMs: 1000,
        rateLimitPauseMs: 1000,
      });
      const attempt = () => CALLS[call](client).catch(explain);
      await attempt();
      await attempt();
      expect([call, (await attempt())?.reason]).toEqual([call, reason]);
    }
  } finally {
    endpoint.close();
  }
});

// Last, because this operator then tries no new login for ten minutes.
describe('a password that is mistyped again and again', () => {
  test('fails twice, whichever clusters hold it; any change to a Secret allows a try, and logins that have worked go on', async () => {
    const [tenant, bystander] = [await sandbox.addTenant(), await sandbox.addTenant()];
    const { kube, robot } = tenant;
    const { id } = await onVSwitch(bystander);
    const { password } = robot;
    robot.password = 'not yet the one in the Secret';
    await kube.apply(cluster(NEW_VSWITCH));
    await untilClusterEnds(tenant, 'RobotCredentialsInvalid');
    robot.password = password;
    await kube.annotate(Secret, 'hetzner', 'retry');
    await untilClusterEnds(tenant, 'Ready');

    await kube.apply(tenant.credentials({ 'hetzner-robot-password': 'mistyped' }));
    await untilClusterEnds(tenant, 'RobotCredentialsInvalid');
    await kube.apply(tenant.credentials({ 'hetzner-robot-password': 'mistyped again' }));
    await untilClusterEnds(tenant, 'RobotLoginPostponed');
    await bystander.kube.apply(bystander.credentials({ 'hetzner-robot-password': 'mistyped elsewhere' }));
    await untilClusterEnds(bystander, 'RobotLoginPostponed');

    await bystander.kube.apply(bystander.credentials(), cluster(NEW_VSWITCH, 'second'));
    expect((await bystander.kube.untilReady(HetznerCluster, 'second')).status.vSwitch.id).not.toBe(id);
    expect([...robot.log, ...bystander.robot.log].filter(({ status }) => status === 401)).toHaveLength(2);
  });
});
