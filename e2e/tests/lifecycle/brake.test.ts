import { expect, test } from '@jest/globals';
import { Machine } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerBareMetalRemediation } from '../../../api/hetzner-bare-metal-remediation.ts';
import * as names from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { HealthCheck } from '../../harness/cluster-api/health-check.ts';
import { cluster, provisionedByCaph } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { timestamp } from '../../harness/timestamp.ts';
import { until } from '../../harness/until.ts';

// Remediation while many machines fail.
const sandbox = useSandbox();
const RESET = /^POST \/reset\//;

/** One MachineDeployment of dedicated servers that CAPH has installed, and whose Nodes are healthy. */
async function poolFixture(size: number) {
  const tenant = await sandbox.addTenant();
  const { kube, robot } = tenant;
  await kube.apply(cluster());
  const checks = Array.from({ length: size }, (_, n) => new HealthCheck(kube, HetznerBareMetalRemediation, `w${n}`));
  for (const check of checks) {
    const objects = provisionedByCaph(kube.namespace, check.name, tenant.listServer());
    objects.at(-1).metadata.labels = { [names.DEPLOYMENT_NAME_LABEL]: 'metal' };
    await kube.apply(objects);
    await check.report({ HealthCheckSucceeded: 'True', NodeHealthy: 'True' });
  }
  const blamed = async () => (await kube.list(HetznerBareMetalHost)).filter(({ spec }) => spec.status.errorCount > 0);
  const replaced = async () => (await Promise.all(checks.map((each) => each.isHandedOver()))).filter(Boolean).length;
  return { kube, robot, checks, harm: async () => [await replaced(), (await blamed()).length] };
}

/** As when Cluster API cannot reach the workload cluster. */
async function loseSightOf(checks) {
  const lastTransitionTime = timestamp(new Date(Date.now() - 3_600_000));
  const conditions = [
    { type: 'Paused', status: 'False', lastTransitionTime },
    { type: 'NodeHealthy', status: 'Unknown', reason: 'ConnectionDown', lastTransitionTime },
  ];
  for (const { kube, name } of checks) await kube.patch(Machine, name, { status: { conditions } }, 'status');
}

test.concurrent('while most of a pool is silent, nothing is rebooted, replaced or blamed; then machines go one at a time', async () => {
  const { kube, robot, checks, harm } = await poolFixture(5);
  const [first, second, ...others] = checks;
  const atOnce = { retryLimit: 0, timeout: '1s' };
  // The first request comes before the other Nodes are known to be silent.
  await first.report({ HealthCheckSucceeded: 'False', NodeHealthy: 'Unknown' }, 0);
  await first.request(atOnce);
  await first.untilReason('WaitingForOtherMachines');
  // A MachineHealthCheck may neither judge the others nor file their requests while one request exists.
  for (const check of others) await check.report({ HealthCheckSucceeded: 'True', NodeHealthy: 'Unknown' });
  await first.untilReason('TooManyUnhealthyMachines');
  await first.fail(atOnce);
  await second.fail({ retryLimit: 1, timeout: '1s' });
  const { message } = await second.untilReason('TooManyUnhealthyMachines');
  expect(message).toMatch(/MachineDeployment\/metal.*kubectl delete machine w1 /);
  expect([await harm(), robot.requests(RESET)]).toEqual([[0, 0], []]);

  // The outage ends. The two that are still down get time to follow.
  await second.request(atOnce);
  for (const check of others) await check.report({ HealthCheckSucceeded: 'True', NodeHealthy: 'True' }, 0);
  for (const check of [first, second]) await check.untilReason('WaitingForOtherMachines');
  expect(await harm()).toEqual([0, 0]);

  for (const check of others) await check.report({ HealthCheckSucceeded: 'True', NodeHealthy: 'True' }, 600_000);
  const waiting = await until('one to wait for the other', async () => {
    const requests = await kube.list(HetznerBareMetalRemediation);
    const reasons = requests.map((request) => conditionOf(request, 'Ready')?.reason);
    return reasons.includes('WaitingForOwner') && checks[reasons.indexOf('TooManyReplacements')];
  });
  expect(await harm()).toEqual([1, 1]);
  const leaving = waiting === first ? second : first;
  await kube.annotate(HetznerBareMetalMachine, leaving.name, names.ABANDON_ANNOTATION, 'true');
  await kube.delete(Machine, leaving.name);
  await waiting.untilGivenUp();
});

test.concurrent('machines that are joining are no outage, and one that its owner will not replace holds nobody up', async () => {
  const { kube, checks } = await poolFixture(5);
  const [dead, outdated, ...joining] = checks;
  const lastTransitionTime = timestamp();
  for (const { name } of joining) {
    const conditions = [{ type: 'NodeHealthy', status: 'Unknown', lastTransitionTime }];
    await kube.patch(Machine, name, { status: { nodeRef: null, conditions } }, 'status');
  }
  // In a rollout, a MachineSet of the old revision replaces nothing.
  await outdated.own();
  const conditions = [
    { type: 'HealthCheckSucceeded', status: 'False', lastTransitionTime },
    { type: 'OwnerRemediated', status: 'False', reason: 'CannotBeRemediated', lastTransitionTime },
  ];
  await kube.patch(Machine, outdated.name, { status: { conditions } }, 'status');
  await kube.annotate(Machine, outdated.name, names.SKIP_REMEDIATION_ANNOTATION);
  await dead.fail({ retryLimit: 0, timeout: '1s' });
  await dead.untilGivenUp();
});

test.concurrent('a remediate-machine annotation that no health check has taken up holds nobody up', async () => {
  const { kube, checks } = await poolFixture(3);
  for (const check of checks) await check.own();
  await kube.annotate(Machine, 'w0', names.REMEDIATE_MACHINE_ANNOTATION, timestamp(new Date(Date.now() - 58_000)));
  const { metadata } = (await kube.list(HetznerBareMetalHost)).find(({ spec }) => spec.consumerRef.name === 'w1');
  await kube.patch(HetznerBareMetalHost, metadata.name, { spec: { maintenanceMode: true } });
  await kube.until(Machine, 'w1', (machine) => machine.metadata.annotations?.[names.REMEDIATE_MACHINE_ANNOTATION]);
});

test.concurrent('workers that are all out of sight are left alone, also where the control plane is no Machine', async () => {
  const { robot, checks } = await poolFixture(3);
  await loseSightOf(checks);
  await checks[0].request({ retryLimit: 1, timeout: '1h' });
  await checks[0].untilReason('TooManyUnhealthyMachines');
  expect(robot.requests(RESET)).toEqual([]);
});

test.concurrent('Machines that have lost their status in a restore do not count as healthy', async () => {
  const { kube, robot, checks } = await poolFixture(3);
  // As in a backup, each has its provider ID. The requester's comes last, so that no cache shows it alone.
  for (const { name } of checks.toReversed()) {
    await kube.until(Machine, name, ({ spec }) => spec.providerID);
    await kube.patch(Machine, name, { status: null }, 'status');
  }
  await checks[0].request({ retryLimit: 1, timeout: '1s' });
  await checks[0].untilReason('TooManyUnhealthyMachines');
  expect(robot.requests(RESET)).toEqual([]);
});

test.concurrent('the only control plane is rebooted, though its failure hides all workers', async () => {
  const { kube, robot, checks } = await poolFixture(3);
  await kube.patch(Machine, checks[0].name, { metadata: { labels: { [names.CONTROL_PLANE_LABEL]: '' } } });
  await loseSightOf(checks);
  await checks[0].request({ retryLimit: 1, timeout: '1h' });
  await checks[0].untilReason('WaitingForNode');
  expect(robot.requests(RESET)).toHaveLength(1);
});
