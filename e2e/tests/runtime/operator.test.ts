import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { Cluster, Namespace } from '../../../api/cluster-api.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import {
  MANAGED_BY_ANNOTATION,
  PAUSED_ANNOTATION,
  SKIP_NAMESPACE_ANNOTATION,
  WATCH_FILTER_LABEL,
} from '../../../api/names.ts';
import { Lease } from '../../../operator/lease.ts';
import type { Kube } from '../../harness/kubernetes/kube.ts';
import { CLUSTER, cluster, secret } from '../../harness/manifests.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox();

const untilProvisioned = (kube: Kube, name = CLUSTER) =>
  kube.until(HetznerCluster, name, ({ status }) => status?.ready);

/** Resolves once the Cluster owns it, after which nothing but the operator would change it. */
async function addCluster(kube: Kube, name = CLUSTER, metadata: object = {}, spec: object = {}) {
  const [hetznerCluster, core] = cluster(spec, name);
  await kube.apply({ ...hetznerCluster, metadata: { name, ...metadata } }, core);
  await kube.until(HetznerCluster, name, ({ metadata }) => metadata.ownerReferences);
}

async function expectUntouched(kube: Kube, name = CLUSTER) {
  const { metadata, status } = await kube.get(HetznerCluster, name);
  expect([metadata.finalizers, status]).toEqual([undefined, undefined]);
}

/** A later cluster that gets provisioned proves that the operator has looked at the earlier ones. */
async function untilOperatorHasLooked() {
  const { kube } = await sandbox.addTenant();
  await addCluster(kube);
  await untilProvisioned(kube);
}

/** A cluster that needs Robot. */
const onVSwitch = ({ robot }: Tenant) => ({ vSwitch: { id: robot.vSwitches.add().id, ipRange: '10.0.16.0/24' } });

test.concurrent.each([
  ['its Cluster', (kube, paused) => kube.patch(Cluster, CLUSTER, { spec: { paused } })],
  ['an annotation', (kube, paused) => kube.annotate(HetznerCluster, CLUSTER, PAUSED_ANNOTATION, paused ? '' : null)],
])('an object that is paused by %s says so, and catches up afterwards', async (_by, setPaused) => {
  const { kube } = await sandbox.addTenant();
  await addCluster(kube);
  await untilProvisioned(kube);
  await setPaused(kube, true);
  await kube.untilReason(HetznerCluster, CLUSTER, 'Paused', 'Paused');

  await kube.patch(HetznerCluster, CLUSTER, { spec: { controlPlaneRegions: ['fsn1', 'nbg1'] } });
  await kube.untilReason(HetznerCluster, CLUSTER, 'Paused', 'Paused');
  expect((await kube.get(HetznerCluster, CLUSTER)).status?.failureDomains).toHaveLength(1);

  await setPaused(kube, false);
  await kube.until(HetznerCluster, CLUSTER, ({ status }) => status?.failureDomains?.length === 2);
});

test.concurrent('a skipped namespace is left alone until its annotation goes', async () => {
  const { kube, namespace } = await sandbox.addTenant();
  await kube.annotate(Namespace, namespace, SKIP_NAMESPACE_ANNOTATION, 'True');
  await untilOperatorHasLooked();
  await addCluster(kube);
  await untilOperatorHasLooked();
  await expectUntouched(kube);

  await kube.annotate(Namespace, namespace, SKIP_NAMESPACE_ANNOTATION, null);
  await untilProvisioned(kube);
});

test.concurrent('a HetznerCluster that something else manages is left alone', async () => {
  const { kube } = await sandbox.addTenant();
  await addCluster(kube, CLUSTER, { annotations: { [MANAGED_BY_ANNOTATION]: 'terraform' } });
  await untilOperatorHasLooked();
  await expectUntouched(kube);
});

test.concurrent('ten objects share a Robot password that gets 401: one failed login, and work resumes when the Secret changes', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, robot } = tenant;
  const names = Array.from({ length: 10 }, (_, index) => `cluster-${index}`);
  await kube.apply(tenant.credentials({ 'hetzner-robot-password': 'wrong' }));
  await Promise.all(names.map((name) => addCluster(kube, name, {}, onVSwitch(tenant))));
  for (const name of names) await kube.untilReason(HetznerCluster, name, 'RobotCredentialsInvalid');
  expect(robot.log.map(({ status }) => status)).toEqual([401]);

  await kube.apply(tenant.credentials());
  for (const name of names) await untilProvisioned(kube, name);
  expect(robot.log.filter(({ status }) => status === 401)).toHaveLength(1);
});

test.concurrent('a missing key is named, and values with a newline, CRLF or byte order mark work', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, robot } = tenant;
  const user = { 'hetzner-robot-user': `${robot.user}\n` };
  await kube.apply(secret('hetzner', user));
  await addCluster(kube, CLUSTER, {}, onVSwitch(tenant));
  const { message } = await kube.untilReason(HetznerCluster, CLUSTER, 'SecretKeyMissing');
  expect(message).toContain('"hetzner-robot-password"');

  await kube.apply(secret('hetzner', { ...user, 'hetzner-robot-password': `\uFEFF${robot.password}\r\n` }));
  await untilProvisioned(kube);
  expect(robot.log.filter(({ status }) => status !== 200)).toEqual([]);
});

test('the manual lists every metric, and requests and passes are counted', async () => {
  const tenant = await sandbox.addTenant();
  await addCluster(tenant.kube, CLUSTER, {}, onVSwitch(tenant));
  await untilProvisioned(tenant.kube);
  const { operator } = sandbox;
  expect(await operator.metric('capi_hetzner_api_requests_total', 'api="Robot"', 'status="200"')).toBeGreaterThan(0);
  expect(await operator.metric('capi_hetzner_reconcile_total', 'controller="hetznercluster"')).toBeGreaterThan(0);
  const allowance = [`secret="${tenant.namespace}/hetzner"`, 'GET /vswitch'];
  expect(await operator.metric('capi_hetzner_request_budget_remaining', ...allowance)).toBe(
    500 - tenant.robot.requests(/^GET \/vswitch/).length,
  );

  const served = (await (await fetch(operator.metricsUrl)).text()).match(/(?<=^# TYPE )capi_hetzner_\w+/gm);
  const documented = readFileSync('docs/reference/metrics.md', 'utf8').match(/(?<=^\| `)capi_hetzner_\w+/gm);
  expect(new Set(documented)).toEqual(new Set(served));
});

test('a restart with nothing to do writes nothing to Kubernetes or Robot', async () => {
  const writes = async () => {
    const metrics = await sandbox.management.admin.client.request<string>({
      url: '/metrics',
      headers: { Accept: 'text/plain' },
    });
    const toKubernetes = metrics.match(
      /^apiserver_request_total.*resource="(hetzner\w+|secrets|events)".*verb="(PATCH|POST|PUT|DELETE)".*/gm,
    );
    return { toKubernetes, toRobot: sandbox.tenants.flatMap(({ robot }) => robot.writes) };
  };
  const settle = async () => {
    await sandbox.operator.restart();
    const clusters = await sandbox.management.admin.client.list(HetznerCluster);
    await until(
      'a pass over every cluster',
      async () =>
        (await sandbox.operator.metric('capi_hetzner_reconcile_total', '"hetznercluster"')) >= clusters.length,
    );
    await sandbox.operator.stop('SIGTERM');
    expect(sandbox.operator.exitCode).toBe(0);
  };
  await settle();
  const before = await writes();
  expect(before.toKubernetes?.length).toBeGreaterThan(0);
  await settle();
  expect(await writes()).toEqual(before);
});

test('operators split the work by --namespace and --watch-filter, each under its own Lease', async () => {
  await sandbox.operator.stop();
  const [{ kube: own }, { kube: other }] = [await sandbox.addTenant(), await sandbox.addTenant()];
  await addCluster(other, 'unlabelled');
  await addCluster(other, 'blue', { labels: { [WATCH_FILTER_LABEL]: 'blue' } });
  const operators = [
    await sandbox.launchOperator({ flags: ['--leader-elect', `--namespace=${own.namespace}`] }),
    await sandbox.launchOperator({ flags: ['--leader-elect', '--watch-filter=green'] }),
  ];
  await addCluster(own);
  await addCluster(other, 'green', { labels: { [WATCH_FILTER_LABEL]: 'green' } });

  await untilProvisioned(own);
  await untilProvisioned(other, 'green');
  for (const name of ['unlabelled', 'blue']) await expectUntouched(other, name);
  for (const operator of operators) await operator.stop('SIGTERM');
});

test("a standby is ready but idle, and takes over CAPH's Lease when the leader shuts down", async () => {
  await sandbox.operator.stop();
  const holder = async () =>
    (await sandbox.management.admin.in('caph-system').get(Lease, 'hetzner.cluster.x-k8s.io')).spec.holderIdentity;
  const leader = await sandbox.launchOperator({ flags: ['--leader-elect=true'] });
  const first = await until('a leader', holder);
  const standby = await sandbox.launchOperator({ flags: ['--leader-elect=true'] });
  await untilOperatorHasLooked();
  expect(await standby.metric('capi_hetzner_reconcile_total')).toBe(0);
  expect([await leader.metric('capi_hetzner_leader'), await standby.metric('capi_hetzner_leader')]).toEqual([1, 0]);

  await leader.stop('SIGTERM');
  expect(leader.exitCode).toBe(0);
  expect(await holder()).not.toBe(first);
  await untilOperatorHasLooked();
  expect(await standby.metric('capi_hetzner_leader')).toBe(1);
  await standby.stop('SIGTERM');
});

test('an operator that starts with no API server is alive but not ready, and gets to work when one comes', async () => {
  const { operator, management } = sandbox;
  await operator.stop();
  await management.apiServer.stop();
  operator.start();
  await until('the liveness probe', async () => (await fetch(`${operator.probesUrl}/healthz`)).ok);
  expect((await fetch(`${operator.probesUrl}/readyz`)).status).toBe(503);

  await management.startApiServer();
  await operator.untilReady();
  await untilOperatorHasLooked();
});
