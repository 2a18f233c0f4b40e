// The release that the argument names builds a hybrid cluster with a host in every state, and this checkout takes it over.
// If RECORD names it too, what the release left becomes the snapshot of e2e/harness/upgrade/.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { BUNDLE } from '../../harness/operator.ts';
import { disruptiveAmong, lossesBetween } from '../../harness/upgrade/losses.ts';
import { brokenMetrics, metricsOf } from '../../harness/upgrade/metrics.ts';
import { RELEASES } from '../../harness/upgrade/releases.ts';
import { writeSnapshot } from '../../harness/upgrade/snapshot.ts';
import { storedStateOf } from '../../harness/upgrade/stored.ts';
import {
  applyManifests,
  assertCommandsWork,
  assertDeletes,
  assertInstalls,
  assertKept,
  assertObjectsKept,
  assertOnVSwitch,
  renewCertificates,
} from './upgrade/checks.ts';
import { HandOver } from './upgrade/hand-over.ts';

/** A failure does not end the journey, so that one run shows all that an upgrade breaks. */
async function check(title: string, holds: () => Promise<unknown>): Promise<void> {
  try {
    await holds();
    console.log(`ok      ${title}`);
  } catch (error) {
    console.log(`FAILED  ${title}\n${(error as Error).message.replaceAll(/^/gm, '        ')}`);
    process.exitCode = 1;
  }
}

const release = RELEASES.find(({ commit }) => commit === process.argv[2]) ?? assert.fail('Name a release');
const folder = process.env.RELEASES_DIR ?? assert.fail('Set RELEASES_DIR, or run make test-upgrade');
const handOver = new HandOver(release, join(folder, release.commit));
try {
  const released = await handOver.runRelease();
  const { sandbox, tenant, cases, features } = handOver;
  if (process.env.RECORD === release.commit) writeSnapshot(release, sandbox, tenant, released);
  const cloudWriteCount = tenant.cloud.writes.length;
  const vSwitchWriteCount = tenant.robot.requests(/^(POST|DELETE) \/vswitch(\/\d+)?$/).length;
  const node = handOver.hostOf('provisioned').server;
  const { sshConnections } = node;
  const held = cases.map((one) => ({ ...one, earlierWrites: one.host.diskWrites[0] ?? [] }));
  for (const { host } of cases) host.takeBoots();

  await handOver.applyConfig('.');
  await check('the stored objects read the same under the new CRDs', () => assertKept(handOver, released.objects));
  const operator = await handOver.launch(BUNDLE);

  await Promise.all(
    held.map(({ host, situation: { ends, boots, writes }, resume, earlierWrites }) =>
      check(`${host.name} ends as ${ends[1]}, after: ${[...boots, ...writes].join(', ') || 'nothing'}`, async () => {
        await resume?.();
        await host.untilIn(...ends);
        assert.deepEqual(host.takeBoots(), boots);
        assert.deepEqual(host.diskWrites, [[...earlierWrites, ...writes], []]);
        if (ends[0] === 'provisioned') await assertOnVSwitch(host, released);
      }),
    ),
  );
  if (features) {
    // The control plane is a target too, since no kubeadm has labelled it.
    const targetCount = 2 + cases.filter(({ situation }) => situation.ends[0] === 'provisioned').length;
    await check('the Service keeps its load balancer and address', () => features.assertServiceKept(targetCount));
    await check('the failover address stays put, and moves when it must', () => features.assertFailoverKept());
  }
  await check("the release's manifests and templates are accepted", () => applyManifests(handOver, released));
  await check("certificates are renewed, and the release's commands and flags work", async () =>
    assertCommandsWork(handOver, released, await renewCertificates(handOver)),
  );
  await check("the release's metrics are served", async () =>
    assert.deepEqual(brokenMetrics(released.metrics, await metricsOf(operator)), []),
  );
  await check('no object, address or condition is lost', () => assertObjectsKept(handOver, released));
  await check('nothing at Hetzner is created, deleted or changed, and the node is left alone', async () => {
    assert.deepEqual(disruptiveAmong(tenant.cloud.writes.slice(cloudWriteCount)), []);
    assert.deepEqual(lossesBetween(released.cloud, (await storedStateOf(tenant)).cloud), []);
    assert.equal(tenant.robot.requests(/^(POST|DELETE) \/vswitch(\/\d+)?$/).length, vSwitchWriteCount);
    assert.equal(node.sshConnections, sshConnections);
  });

  await Promise.all(
    ['free', 'free-again', 'deprovisioning'].map((name) =>
      check(`${name} serves a new machine`, () => assertInstalls(handOver, handOver.hostOf(name), released)),
    ),
  );
  await check('deleting the cluster removes all that the release made, and frees every host', () =>
    assertDeletes(handOver),
  );
} finally {
  await handOver.sandbox.stop();
}
