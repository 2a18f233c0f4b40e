import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { CLUSTER } from '../../../harness/manifests.ts';
import { isControlPlane, type LabCluster, namesOf } from '../cluster.ts';
import { askApi, describe, probe, request } from '../probes.ts';
import { deployment, untilExposed, untilPods } from '../workloads.ts';

const MAX_FAILED_SHARE = 0.002;

/** Starts a rollout, and waits until none of the Machines that it replaces is left. */
export async function rollOut(
  cluster: LabCluster,
  role: 'control planes' | 'workers',
  commands: string,
): Promise<void> {
  const before = await cluster.machines();
  const old = namesOf(before.filter((machine) => isControlPlane(machine) === (role === 'control planes')));
  await cluster.type(commands);
  const haveGone = async (): Promise<boolean> => !namesOf(await cluster.machines()).some((name) => old.includes(name));
  await cluster.until(`the old ${role} to go`, haveGone, 15 * old.length);
  await cluster.untilWhole(before.length);
}

/** One worker is the hard case: the Service's only target is replaced. */
async function shrinkToOneWorker(cluster: LabCluster): Promise<string> {
  const spec = { minAvailable: 1, selector: { matchLabels: { app: 'web' } } };
  const budget = { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name: 'web' }, spec };
  await cluster.workload.apply(deployment('web', 2), budget);
  await cluster.type(`kubectl scale machinedeployment ${CLUSTER}-cloud --replicas 1`);
  await cluster.untilWhole((await cluster.machines()).filter(isControlPlane).length + 1);
  await untilPods(cluster, 'web', 2);
  return (await untilExposed(cluster, 'web', 1)).url;
}

export async function assertVersion(cluster: LabCluster, version: string): Promise<void> {
  const kubelets = (await cluster.nodes()).map(({ status }) => status.nodeInfo.kubeletVersion);
  assert.deepEqual(new Set(kubelets), new Set([version]));
  assert.equal(
    (await cluster.workload.client.request<{ gitVersion: string }>({ url: '/version' })).gitVersion,
    version,
  );
  cluster.found(`The API server and all ${kubelets.length} kubelets have ${version}`);
}

/** Check 4. */
export async function upgrades(cluster: LabCluster, version: string): Promise<void> {
  const url = await shrinkToOneWorker(cluster);
  const patch = (object: string, spec: object): string =>
    `kubectl patch ${object} --type merge -p '${JSON.stringify({ spec })}'`;
  const stops = [probe(() => askApi(cluster)), probe(() => request(url))] as const;
  const upgrade = async (): Promise<void> => {
    await rollOut(cluster, 'control planes', patch(`kubeadmcontrolplane ${CLUSTER}-control-plane`, { version }));
    await rollOut(cluster, 'workers', patch(`machinedeployment ${CLUSTER}-cloud`, { template: { spec: { version } } }));
    // What the last deletion breaks would show by then.
    await sleep(10_000);
  };
  const failure = await upgrade().catch((error: Error) => error);
  const [api, web] = await Promise.all([stops[0](), stops[1]()]);
  cluster.found(describe('the API', api));
  cluster.found(describe('the Service', web));
  if (failure) throw failure;

  await assertVersion(cluster, version);
  assert(web.failures.length === 0, 'No probe of the Service may fail');
  assert(api.failures.length < MAX_FAILED_SHARE * api.count, 'Under 0.2 % of the probes of the API may fail');
}
