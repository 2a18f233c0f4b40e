import { expect, test } from '@jest/globals';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { FAILOVER_CONDITION } from '../../../api/failover-ip.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION } from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { FailoverFixture } from '../../harness/fixtures/failover.ts';
import { hoursAgo } from '../../harness/fixtures/host.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import { FAILOVER_ERRORS } from '../../harness/robot/errors.ts';
import { NO_REPLY } from '../../harness/simulator.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox({ hasWorkloadCluster: true });

/** Service mode has the address move at once. */
async function startMove(fixture, spoil) {
  const [holder, other] = await fixture.run(2);
  const result = spoil(fixture.tenant.robot);
  await fixture.kube.patch(HetznerBareMetalHost, holder.host, { spec: { serviceMode: true } });
  return { holder, other, result };
}

const untilFailed = (fixture, attempts) =>
  until(`failure ${attempts}`, async () => {
    const { intent } = await fixture.hostState();
    return intent.attempts === attempts && intent.failure;
  });

test.concurrent.each([
  ['has switched', 'new', ['POST 500']],
  ['has not switched', 'old', ['POST 500', 'POST 200']],
  ['has left it unrouted', 'unrouted', ['POST 500', 'POST 200']],
])('a call that fails half-way and %s is read back', async (_what, leaves, calls) => {
  const fixture = await FailoverFixture.set(sandbox);
  const { holder, other } = await startMove(fixture, (robot) =>
    robot.failoverIPs.faults.push({ code: 'FAILOVER_NOT_COMPLETE', leaves }),
  );
  if (leaves !== 'new') {
    await fixture.kube.untilEvent('FailoverIPCallFailed');
    await fixture.ageCalls(20_000);
  }
  await fixture.untilWith(other);
  expect([fixture.calls, await fixture.metric('moves_total')]).toEqual([calls, 1]);
  expect((await fixture.hostState()).lastMove).toMatchObject({ reason: 'HolderLeaving', from: holder.ip });
});

test.concurrent('a call that fails is reported even if it cannot be read back', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  await startMove(fixture, (robot) =>
    robot.interceptOnce(/^POST \/failover/, () => {
      robot.fail('GET /failover/{}', 'INTERNAL_ERROR');
      return NO_REPLY;
    }),
  );
  expect((await fixture.kube.untilEvent('FailoverIPCallFailed')).message).toContain('did not answer POST /failover');
});

test.concurrent('a deletion waits for a switch whose reply was lost, and undoes that one too', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const { kube, failoverIP } = fixture;
  const finishSwitch = fixture.holdSwitch();
  const { holder, other } = await startMove(fixture, (robot) =>
    robot.interceptOnce(/^POST \/failover/, (_request, proceed) => {
      void proceed();
      return NO_REPLY;
    }),
  );
  await kube.untilEvent('FailoverIPCallFailed');
  await kube.delete(Cluster, CLUSTER);
  for (const plane of [holder, other]) {
    await kube.annotate(HetznerBareMetalHost, plane.host, ABANDON_ANNOTATION, 'true');
    await kube.patch(HetznerBareMetalHost, plane.host, { spec: { serviceMode: false } });
  }
  await kube.until(HetznerCluster, CLUSTER, (cluster) =>
    conditionOf(cluster, FAILOVER_CONDITION).message.includes('may still be routing'),
  );

  finishSwitch();
  await until('the switch', () => !failoverIP.isSwitching);
  await fixture.ageCalls(150_000);
  await kube.untilGone(HetznerCluster, CLUSTER);
  expect(failoverIP.history).toEqual([other.ip, null]);
});

test.concurrent('whatever Robot answers, calls are spaced out, end in a stall, and go on', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const codes = Object.keys(FAILOVER_ERRORS['POST /failover/{}']);
  const fail = (code) => fixture.tenant.robot.fail('POST /failover/{}', code);
  let { other, result: recover } = await startMove(fixture, () => fail(codes[0]));
  for (const [index, code] of codes.entries()) {
    expect(await untilFailed(fixture, index + 1)).toContain(code);
    await fixture.untilSays(index < 2 ? 'RoutingFailoverIP' : 'FailoverIPRoutingFailed');
    expect(fixture.calls).toHaveLength(index + 1);
    recover();
    if (codes[index + 1]) recover = fail(codes[index + 1]);
    await fixture.ageCalls(600_000);
  }
  await fixture.untilWith(other);
});

test.concurrent('a call that Robot did not take up uses up none of the calls of the hour', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const maintenance = { status: 503, body: { error: { status: 503, code: 'MAINTENANCE', message: '' } } };
  const { other } = await startMove(fixture, (robot) => robot.interceptOnce(/^POST \/failover/, () => maintenance));
  await fixture.untilWith(other);
  expect([fixture.calls, (await fixture.hostState()).calledAt.length]).toEqual([['POST 503', 'POST 200'], 1]);
});

test.concurrent('a holder is cleaned up all the same once its wait is over, and the last one at once', async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const { kube } = fixture;
  const [holder, other] = await fixture.run(2);
  fixture.tenant.robot.fail('POST /failover/{}', 'FAILOVER_FAILED');
  await kube.delete(Machine, holder.name);
  await kube.untilReason(HetznerBareMetalHost, holder.host, 'HandingOverFailoverIP');
  await kube.patch(HetznerBareMetalHost, holder.host, { spec: { status: { lastUpdated: hoursAgo(0.1) } } });
  await kube.untilEvent('FailoverIPNotHandedOver');
  await until("the holder's clean-up", () => fixture.tenant.robot.requests(/^POST \/reset/).length);
  await kube.untilReason(HetznerBareMetalHost, holder.host, 'BootingRescue');
  await kube.patch(HetznerBareMetalHost, holder.host, { spec: { description: 'polled again' } });
  await kube.untilReason(HetznerBareMetalHost, holder.host, 'BootingRescue');
  expect(await kube.events('FailoverIPNotHandedOver')).toHaveLength(1);

  const alone = await FailoverFixture.set(sandbox);
  const [last] = await alone.run(1);
  await alone.kube.delete(Machine, last.name);
  await until('the clean-up', () => alone.tenant.robot.requests(/^POST \/reset/).length);
  expect([alone.calls, fixture.failoverIP.routedTo === other.ip]).toEqual([[], false]);
});
