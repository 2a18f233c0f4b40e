import { expect, test } from '@jest/globals';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HCloudRemediation } from '../../../api/hcloud-remediation.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerBareMetalRemediation } from '../../../api/hetzner-bare-metal-remediation.ts';
import * as names from '../../../api/names.ts';
import { PROGRESS_ANNOTATION } from '../../../controllers/remediation/progress.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { failure } from '../../harness/cloud/replies.ts';
import { HealthCheck } from '../../harness/cluster-api/health-check.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { CLUSTER, cloudMachine, cluster, host, hostName, provisionedByCaph } from '../../harness/manifests.ts';
import { NO_REPLY } from '../../harness/simulator.ts';
import { useSandbox } from '../../harness/testing.ts';
import { timestamp } from '../../harness/timestamp.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox();
const NAME = 'worker';
const REBOOT = /^POST \/servers\/\d+\/actions\/(reboot|reset)$/;
const RESET = /^POST \/reset\//;

async function cloudFixture() {
  const tenant = await sandbox.addTenant();
  const { kube, cloud } = tenant;
  await kube.apply(cluster(), cloudMachine(NAME));
  const { spec } = await kube.untilReady(HCloudMachine, NAME);
  await kube.until(Machine, NAME, (machine) => machine.spec.providerID);
  const server = cloud.servers.find(spec.providerID?.slice('hcloud://'.length));
  const reboots = () => cloud.requests(REBOOT).map(({ path }) => path.split('/').at(-1));
  return { tenant, kube, cloud, server, reboots, check: new HealthCheck(kube, HCloudRemediation) };
}

/** With no host key on record, each reboot is a reset through Robot, and nothing has to be installed first. */
async function adoptedFixture(hostSpec?: object) {
  const tenant = await sandbox.addTenant();
  const { kube, robot } = tenant;
  const listing = tenant.listServer();
  await kube.apply(cluster(), provisionedByCaph(kube.namespace, NAME, listing, hostSpec));
  const name = hostName(listing);
  const check = new HealthCheck(kube, HetznerBareMetalRemediation);
  return { tenant, kube, robot, name, check, readHost: () => kube.get(HetznerBareMetalHost, name) };
}

test.concurrent('a reboot that recovers a cloud node keeps the machine, and a relapse within the cooldown ends it', async () => {
  const { kube, check, reboots } = await cloudFixture();
  await check.fail({ retryLimit: 3, timeout: '1h' });
  await check.untilReason('WaitingForNode');
  expect(await check.status()).toMatchObject({ phase: 'Running', retryCount: 1, lastRemediated: expect.any(String) });
  await check.pass();
  expect(conditionOf(await kube.get(Machine, NAME), 'OwnerRemediated')).toBeUndefined();
  expect((await kube.get(HCloudMachine, NAME)).status?.lastRemediatedAt).toBeDefined();

  // As after a move.
  await kube.patch(HCloudMachine, NAME, { status: { lastRemediatedAt: null } }, 'status');
  await check.fail({ retryLimit: 3, timeout: '1h' });
  expect(await check.untilGivenUp()).toContain('cooldown');
  expect(reboots()).toEqual(['reboot']);
});

test.concurrent('a request that is deleted by hand starts no cooldown', async () => {
  const { kube, check, reboots } = await cloudFixture();
  await check.fail({ retryLimit: 1, timeout: '1h' });
  await check.untilReason('WaitingForNode');
  await kube.annotate(Machine, NAME, names.SKIP_REMEDIATION_ANNOTATION);
  await kube.delete(HCloudRemediation, NAME);
  await kube.untilGone(HCloudRemediation, NAME);
  await kube.annotate(Machine, NAME, names.SKIP_REMEDIATION_ANNOTATION, null);
  await check.fail({ retryLimit: 1, timeout: '1h' });
  await check.untilReason('WaitingForNode');
  expect(reboots()).toEqual(['reboot', 'reboot']);
});

test.concurrent('a lost reply counts as a reboot and a refusal does not; then the Machine goes to its owner', async () => {
  const { kube, cloud, check, reboots } = await cloudFixture();
  cloud.interceptOnce(/reboot$/, () => failure(423, 'locked'));
  cloud.loseNextReply(/reset$/);
  await check.fail({ type: ' reboot', retryLimit: 2, timeout: '1s' });
  expect(await check.untilGivenUp()).toContain('after 2 reboots');
  expect(reboots()).toEqual(['reboot', 'reboot', 'reset']);
  expect(await check.status()).toMatchObject({ phase: 'Deleting machine', retryCount: 2 });
  expect((await kube.get(Machine, NAME)).status?.deprecated?.v1beta1?.conditions).toContainEqual(
    expect.objectContaining({ type: 'OwnerRemediated', status: 'False', severity: 'Warning' }),
  );
});

test.concurrent('retryLimit 0 never reboots, and waits for the check to fail', async () => {
  const { check, reboots } = await cloudFixture();
  await check.report({ HealthCheckSucceeded: 'True' });
  await check.request({ retryLimit: 0, timeout: '1h' });
  await check.untilReason('WaitingForHealthCheck');
  await check.report({ HealthCheckSucceeded: 'False' });
  expect(await check.untilGivenUp()).toContain('retryLimit is 0');
  expect(reboots()).toEqual([]);
});

test.concurrent.each([
  ['is gone', ({ cloud, server }) => cloud.servers.remove(server)],
  ['is off', ({ server }) => (server.status = 'off')],
  ['Nothing proves', ({ server }) => (server.labels['capi.syself.com/namespace'] = 'elsewhere')],
])('a cloud server is not rebooted, and the cause reads "%s"', async (cause, change) => {
  const fixture = await cloudFixture();
  change(fixture);
  await fixture.check.fail({ retryLimit: 1, timeout: '1h' });
  expect(await fixture.check.untilGivenUp()).toContain(cause);
  expect(fixture.reboots()).toEqual([]);
});

test.concurrent('a Machine that was marked by annotation is unmarked once its node is back', async () => {
  const { kube, check, reboots } = await cloudFixture();
  await kube.annotate(Machine, NAME, names.REMEDIATE_MACHINE_ANNOTATION);
  await check.report({ HealthCheckSucceeded: 'False', NodeHealthy: 'True' });
  await check.request({ retryLimit: 1, timeout: '1s' });
  await kube.until(
    Machine,
    NAME,
    ({ metadata }) => !(names.REMEDIATE_MACHINE_ANNOTATION in (metadata.annotations ?? {})),
  );
  // With too many unhealthy Machines, a MachineHealthCheck writes its verdict but leaves the request.
  await check.report({ HealthCheckSucceeded: 'True', NodeHealthy: 'True' });
  expect((await kube.untilReady(HCloudRemediation, NAME)).status?.phase).toBe('Succeeded');
  expect(reboots()).toEqual(['reboot']);
});

test.concurrent.each([
  [Machine, names.PAUSED_ANNOTATION],
  [Machine, names.SKIP_REMEDIATION_ANNOTATION],
  [HCloudMachine, names.PAUSED_ANNOTATION],
])('an annotation holds the request (%#)', async (resource, annotation) => {
  const { kube, check, reboots } = await cloudFixture();
  await kube.annotate(resource, NAME, annotation);
  if (resource === HCloudMachine) await kube.untilReason(HCloudMachine, NAME, 'Paused', 'Paused');
  await check.fail({ retryLimit: 1, timeout: '1h' });
  await check.untilReason('Paused', 'Paused');
  expect(reboots()).toEqual([]);
  await kube.annotate(resource, NAME, annotation, null);
  await check.untilReason('WaitingForNode');
  expect(reboots()).toEqual(['reboot']);
});

test.concurrent('moved with no status, a request keeps its count, and the hand-over needs no new verdict', async () => {
  const { kube, check, reboots } = await cloudFixture();
  await check.fail({ retryLimit: 1, timeout: '1h' });
  await check.untilReason('WaitingForNode');
  await kube.patch(Cluster, CLUSTER, { spec: { paused: true } });
  await check.untilReason('Paused', 'Paused');
  const { annotations, finalizers } = (await kube.get(HCloudRemediation, NAME)).metadata;
  await kube.annotate(HCloudRemediation, NAME, names.DELETE_FOR_MOVE_ANNOTATION);
  await kube.delete(HCloudRemediation, NAME);
  await kube.patch(HCloudRemediation, NAME, { metadata: { finalizers: null } });
  await kube.patch(Machine, NAME, { status: null }, 'status');
  await check.request({ retryLimit: 1, timeout: '2s' }, { annotations, finalizers });
  await kube.patch(Cluster, CLUSTER, { spec: { paused: false } });
  await check.untilGivenUp();
  expect(reboots()).toEqual(['reboot']);
});

test.concurrent("CAPH's reboots count", async () => {
  const { kube, check, reboots } = await cloudFixture();
  await check.request({ retryLimit: 1, timeout: '1s' }, { annotations: { [names.PAUSED_ANNOTATION]: '' } });
  const status = { phase: 'Waiting', retryCount: 1, lastRemediated: timestamp() };
  await kube.patch(HCloudRemediation, NAME, { status }, 'status');
  await check.report({ HealthCheckSucceeded: 'False' });
  await kube.annotate(HCloudRemediation, NAME, names.PAUSED_ANNOTATION, null);
  await check.untilGivenUp();
  expect(reboots()).toEqual([]);
});

test.concurrent('what cannot be carried out is named, and nothing is done', async () => {
  const { kube, check, reboots } = await cloudFixture();
  for (const [strategy, field] of [
    [undefined, 'spec.strategy is missing'],
    [{ type: 'Rebuild', retryLimit: 1, timeout: '1h' }, 'spec.strategy.type'],
    [{ retryLimit: 1, timeout: '0s' }, 'spec.strategy.timeout'],
  ] as const) {
    await check.fail(strategy);
    expect((await check.untilReason('StrategyInvalid')).message).toContain(field);
  }
  await check.request({ retryLimit: 1, timeout: '1h' }, { annotations: { [PROGRESS_ANNOTATION]: '{"reboots":-1}' } });
  await check.untilReason('ProgressUnreadable');
  const other = new HealthCheck(kube, HetznerBareMetalRemediation);
  await other.request({ timeout: '1h' });
  await other.untilReason('WrongMachineKind');
  expect([reboots(), await check.isHandedOver()]).toEqual([[], false]);

  // The check has failed already, and another report could overwrite the hand-over.
  await check.request({ timeout: '1h' });
  await check.untilGivenUp();
  await kube.patch(Machine, NAME, { metadata: { ownerReferences: null } });
  await check.untilReason('MachineHasNoOwner');
});

test.concurrent('a reboot recovers a dedicated node; when one fails, the next machine takes another host', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { kube, tenant } = fixture;
  const check = new HealthCheck(kube, HetznerBareMetalRemediation);
  await fixture.provision();
  const installed = fixture.boots.length;
  await check.fail({ retryLimit: 2, timeout: '1h' });
  await check.untilReason('WaitingForNode');
  await check.pass();
  expect(fixture.boots.slice(installed)).toEqual(['reboot', 'boot installed']);
  expect((await kube.untilReady(HetznerBareMetalMachine, NAME)).status?.lastRemediatedAt).toBeDefined();

  await check.fail({ retryLimit: 1, timeout: '1s', cooldown: '0s' });
  await check.untilGivenUp();
  expect(fixture.boots.slice(installed)).toEqual(['reboot', 'boot installed', 'reboot', 'boot installed']);
  await fixture.deleteMachine();
  expect((await fixture.hostState()).errorCount).toBe(1);
  const spare = tenant.listServer();
  await kube.apply(host(spare));
  await kube.untilReady(HetznerBareMetalHost, hostName(spare));
  await fixture.order({}, 'next');
  expect((await kube.untilEvent('HostClaimed', 'next')).message).toContain(hostName(spare));
});

test.concurrent('a reset whose reply is lost is not repeated, and Retire sets the host aside', async () => {
  const { kube, robot, name, check, readHost } = await adoptedFixture();
  robot.loseNextReply(RESET);
  await check.fail({ retryLimit: 2, timeout: '1s', onExhaustion: 'Retire' });
  await check.untilGivenUp();
  expect(robot.requests(RESET)).toHaveLength(2);
  expect((await kube.untilReason(HetznerBareMetalHost, name, 'RemediationFailed')).message).toContain('2 reboots');
  expect((await readHost()).metadata.annotations).toHaveProperty([names.PERMANENT_ERROR_ANNOTATION]);
});

test.concurrent.each([
  [[1, 2], 'permanent error'],
  [[1, 8], undefined],
])('under Reuse, after failures %j days ago, a third leaves the host with: %s', async (days, errorType) => {
  const { kube, name, check, readHost } = await adoptedFixture();
  const failedRemediations = days.map((count) => timestamp(new Date(Date.now() - count * 86_400_000)));
  await kube.patch(HetznerBareMetalHost, name, { spec: { status: { failedRemediations } } });
  await check.fail({ retryLimit: 1, timeout: '1s' });
  await check.untilGivenUp();
  expect((await readHost()).spec.status?.errorType).toBe(errorType);
});

test.concurrent('a host in maintenance is never rebooted, nor blamed', async () => {
  const { robot, check, readHost } = await adoptedFixture({ maintenanceMode: true });
  await check.fail({ retryLimit: 1, timeout: '1h', onExhaustion: 'Retire' });
  expect(await check.untilGivenUp()).toContain('in maintenance');
  const { metadata, spec } = await readHost();
  expect([robot.writes, metadata.annotations?.[names.REBOOT_ANNOTATION], spec.status?.errorType]).toEqual([
    [],
    undefined,
    undefined,
  ]);
});

test.concurrent('a reboot that Robot holds up is called off when the node recovers', async () => {
  const { robot, check, readHost } = await adoptedFixture();
  const busy = { status: 409, body: { error: { status: 409, code: 'RESET_MANUAL_ACTIVE', message: 'busy' } } };
  robot.intercept((request, proceed) =>
    request.method === 'POST' && request.path.includes('reset') ? busy : proceed(),
  );
  await check.fail({ retryLimit: 1, timeout: '1s' });
  await until('a second try', () => robot.requests(RESET).length > 1);
  await check.untilReason('Rebooting');
  await check.pass();
  expect((await readHost()).metadata.annotations?.[names.REBOOT_ANNOTATION]).toBeUndefined();
});

test.concurrent('a reboot that was counted, but had not reached the host, still takes place', async () => {
  const { robot, check } = await adoptedFixture();
  const now = new Date().toISOString();
  const progress = JSON.stringify({ reboots: 1, orderedAt: now, waitingSince: now });
  await check.report({ HealthCheckSucceeded: 'False' });
  await check.request({ retryLimit: 1, timeout: '1s' }, { annotations: { [PROGRESS_ANNOTATION]: progress } });
  await check.untilGivenUp();
  expect(robot.requests(RESET)).toHaveLength(1);
});

test.concurrent.each([0, 1])(
  "with retryLimit %d, a Machine waits while the Secret holds another account's credentials",
  async (retryLimit) => {
    const [inCloud, dedicated, other] = await Promise.all([cloudFixture(), adoptedFixture(), sandbox.addTenant()]);
    await dedicated.kube.untilReady(HetznerBareMetalHost, dedicated.name);
    for (const [{ tenant, kube, check }, reason] of [
      [inCloud, 'WrongProject'],
      [dedicated, 'WrongRobotAccount'],
    ] as const) {
      await kube.apply(other.credentials());
      if (reason === 'WrongProject') await kube.untilReason(HCloudMachine, NAME, 'ServerNotFound');
      await check.fail({ retryLimit, timeout: '1s' });
      await check.untilReason(reason);
      expect([await check.isHandedOver(), (await check.status()).retryCount]).toEqual([false, 0]);
      await kube.apply(tenant.credentials());
      expect(await check.untilGivenUp()).toContain(retryLimit ? 'after a reboot' : 'retryLimit is 0');
    }
  },
);

test.concurrent('a reboot that Hetzner has not taken up uses up no retry', async () => {
  const [inCloud, dedicated] = await Promise.all([cloudFixture(), adoptedFixture()]);
  inCloud.cloud.interceptOnce(REBOOT, () => failure(503, 'unavailable'));
  const maintenance = { status: 503, body: { error: { status: 503, code: 'MAINTENANCE', message: '' } } };
  dedicated.robot.interceptOnce(RESET, () => maintenance);
  for (const { check } of [inCloud, dedicated]) await check.fail({ retryLimit: 1, timeout: '1s' });
  for (const { check } of [inCloud, dedicated]) expect(await check.untilGivenUp()).toContain('after a reboot');
  const statuses = [inCloud.cloud.requests(REBOOT), dedicated.robot.requests(RESET)].flat().map(({ status }) => status);
  expect(statuses).toEqual([503, 201, 503, 200]);
});

test.concurrent('a read-only token replaces no machine', async () => {
  const { cloud, check } = await cloudFixture();
  cloud.intercept((request, proceed) => (request.method === 'POST' ? failure(401, 'token_readonly') : proceed()));
  await check.fail({ retryLimit: 1, timeout: '1s' });
  await check.untilReason('HCloudCredentialsInvalid');
  expect(await check.isHandedOver()).toBe(false);
});

test.concurrent('a reboot that is overdue because of Robot is waited for, and not counted twice', async () => {
  const { robot, check } = await adoptedFixture();
  const recover = robot.fail('POST /reset/{}', 'MAINTENANCE');
  await check.report({ HealthCheckSucceeded: 'False' });
  await check.request({ retryLimit: 2, timeout: '1s' });
  await check.untilReason('Rebooting');
  // A deadline that has passed when the operator first reads it gets a grace period, so it is moved to just ahead.
  const isOverdue = async () => (await check.untilReason('Rebooting')).message.includes('overdue');
  let marginMs = 500;
  await until('the overdue reboot', async () => {
    const longAgo = new Date(Date.now() - 601_000 + (marginMs *= 2)).toISOString();
    const progress = JSON.stringify({ reboots: 1, orderedAt: longAgo, waitingSince: longAgo });
    await check.kube.annotate(check.kind, NAME, PROGRESS_ANNOTATION, progress);
    return until('the deadline', isOverdue, 3 * marginMs);
  });
  expect((await check.status()).retryCount).toBe(1);
  recover();
});

test('killed as Hetzner reboots the server, the operator does not reboot it again', async () => {
  const [inCloud, dedicated] = await Promise.all([cloudFixture(), adoptedFixture()]);
  for (const [api, line, check] of [
    [inCloud.cloud, REBOOT, inCloud.check],
    [dedicated.robot, RESET, dedicated.check],
  ] as const) {
    let restarted: Promise<void> | undefined;
    api.interceptOnce(line, async (_request, proceed) => {
      await proceed();
      restarted = sandbox.operator.restart();
      await restarted;
      return NO_REPLY;
    });
    await check.fail({ retryLimit: 1, timeout: '1s' });
    await check.untilGivenUp();
    await restarted;
    expect(api.requests(line)).toHaveLength(1);
  }
});
