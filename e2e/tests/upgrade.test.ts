import { beforeAll, describe, expect, test } from '@jest/globals';
import { FAILOVER_STATE_ANNOTATION } from '../../api/failover-ip.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { failoverStateOf } from '../../domain/failover/state.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { BUNDLE } from '../harness/operator.ts';
import { useSandbox } from '../harness/testing.ts';
import { refusalOf } from '../harness/upgrade/command-line.ts';
import { disruptiveAmong, lossesBetween } from '../harness/upgrade/losses.ts';
import { copiesOf } from '../harness/upgrade/manifests.ts';
import { brokenMetrics, metricsOf } from '../harness/upgrade/metrics.ts';
import { RELEASES } from '../harness/upgrade/releases.ts';
import { restoreHetzner, restoreObjects } from '../harness/upgrade/restore.ts';
import { readSnapshot } from '../harness/upgrade/snapshot.ts';
import { storedStateOf, titleOf } from '../harness/upgrade/stored.ts';

const sandbox = useSandbox({ operator: false });

describe.each(RELEASES)('release $commit', (release) => {
  let operator;
  let tenant;
  let released;
  let pruned;

  const storedOf = ({ kind }) => released.objects.filter((object) => object.kind === kind);

  beforeAll(async () => {
    // Cloud labels name the namespace.
    tenant = await sandbox.addTenant(release.namespace);
    released = readSnapshot(release, sandbox, tenant);
    restoreHetzner(tenant, released);
    pruned = await restoreObjects(tenant, released.objects);
    operator = await sandbox.launchOperator({ flags: [`--namespace=${tenant.namespace}`] });
  });

  test("the release's objects are stored whole, with a host in each of its states", () => {
    expect(pruned).toEqual([]);
    const states = storedOf(HetznerBareMetalHost).map(({ spec }) => spec.status?.provisioningState ?? 'free');
    expect(new Set(states).size).toBe(9);
  });

  test('the operator takes them up where they were, and disturbs nothing at Hetzner', async () => {
    const { kube, cloud, robot } = tenant;
    const kinds = [HetznerCluster, HCloudMachine, HetznerBareMetalHost, HetznerBareMetalMachine, HetznerIPRange];
    const leaving = storedOf(HetznerBareMetalHost).find(
      ({ spec }) => spec.status?.provisioningState === 'deprovisioning',
    );
    const hasHadPass = (object) => conditionOf(object, 'Ready')?.observedGeneration === object.metadata.generation;
    for (const resource of kinds) {
      for (const before of storedOf(resource)) {
        const { name, deletionTimestamp } = before.metadata;
        const wasAtRest = conditionOf(before, 'Ready').status === 'True' && !deletionTimestamp && before !== leaving;
        await (wasAtRest ? kube.untilReady(resource, name) : kube.until(resource, name, hasHadPass));
      }
    }

    const now = await storedStateOf(tenant);
    const essence = ({ metadata, spec }) => {
      const { status: record, ...rest } = spec;
      const { provisioningState, errorType, errorReason, ipv4, vSwitch, hostKeys, installedDisks, heldFor } =
        record ?? {};
      const fault = errorType ? [errorType, errorReason] : 'none';
      const state = provisioningState ?? 'free';
      return {
        labels: metadata.labels,
        rest,
        state,
        fault,
        ipv4,
        vSwitchIP: vSwitch?.ip,
        hostKeys,
        installedDisks,
        heldFor,
      };
    };
    const losses = [...kinds, HetznerIPAddress].flatMap(storedOf).flatMap((before) => {
      const after = now.objects.find((object) => titleOf(object) === titleOf(before));
      return lossesBetween(essence(before), after && essence(after), titleOf(before));
    });
    expect(losses).toEqual([]);
    expect(lossesBetween(released.cloud, now.cloud)).toEqual([]);
    expect(disruptiveAmong(cloud.writes)).toEqual([]);
    expect(now.vSwitches).toEqual(released.vSwitches);

    // The server that is being cleaned up does not answer here, so it is rightly sent to rescue.
    const isForLeaving = (line) => line === 'POST /key' || line.includes(`/${leaving.spec.serverID}`);
    expect(robot.writes.map(({ line }) => line).filter((line) => !isForLeaving(line))).toEqual([]);
  });

  test("the release's templates are accepted, and so are the copies made of them", async () => {
    const { kube } = await sandbox.addTenant();
    expect(released.manifests).not.toEqual([]);
    await expect(kube.apply(released.manifests, copiesOf(released.manifests))).resolves.toBeUndefined();
  });

  test("the release's commands and flags are accepted", async () => {
    expect(released.commandLines).not.toEqual([]);
    for (const line of released.commandLines) expect(await refusalOf(BUNDLE, line, sandbox.operatorEnv)).toBe('');
    expect(await refusalOf(BUNDLE, ['run', '--never-released'], sandbox.operatorEnv)).toContain('--never-released');
  });

  test("the release's metrics are served, with their types and labels", async () => {
    expect(released.metrics).not.toEqual([]);
    expect(brokenMetrics(released.metrics, await metricsOf(operator))).toEqual([]);
  });

  test("the release's record of a failover address is read whole", () => {
    const clusters = released.failoverClusters ?? [];
    expect(clusters).toHaveLength(Number(release.hasProviderPoolsAndFailover));
    for (const { metadata } of clusters) {
      const stored = JSON.parse(metadata.annotations[FAILOVER_STATE_ANNOTATION]);
      expect(failoverStateOf({ metadata: { ...metadata, namespace: 'failover' } })).toMatchObject(stored);
    }
  });
});
