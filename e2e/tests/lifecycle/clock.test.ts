import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterEach, expect, test } from '@jest/globals';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { cloudMachine } from '../../harness/manifests.ts';
import { BUNDLE } from '../../harness/operator.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// The operator's wall clock is stepped. Those of Kubernetes and Hetzner stay right.

const sandbox = useSandbox({ operator: false });
const MINUTE_MS = 60_000;

afterEach(() => sandbox.operators.at(-1).stop());

async function launchOperator() {
  const file = join(sandbox.surroundings.folder, 'clock-offset');
  writeFileSync(file, '0');
  const program = BUNDLE.toSpliced(1, 0, '--import', resolve('e2e/harness/stepped-clock.js'));
  const operator = await sandbox.launchOperator({ program, env: { CLOCK_OFFSET_FILE: file } });
  const stepClock = (offsetMs: number) => {
    writeFileSync(file, String(offsetMs));
    operator.signal('SIGUSR2');
    return until('the step', () => operator.output.includes(`off by ${offsetMs} ms`));
  };
  return { operator, stepClock };
}

test('after a step of ten minutes back, machines are still created, installed and deleted', async () => {
  const { stepClock } = await launchOperator();
  const fixture = await HostFixture.set(sandbox);
  const { kube, cloud } = fixture.tenant;
  await kube.apply(cloudMachine('before'));
  await kube.untilReady(HCloudMachine, 'before');

  await stepClock(-10 * MINUTE_MS);
  await kube.apply(cloudMachine('after'));
  await kube.delete(Machine, 'before');
  await fixture.provision();
  await kube.untilReady(HCloudMachine, 'after');
  await kube.untilGone(HCloudMachine, 'before');
  expect(cloud.servers.list.map(({ name }) => name)).toEqual(['after']);
});

test.each([
  ['while the operator runs', async () => {}],
  ['and a restart', (operator) => operator.restart()],
])('a step of an hour forward, %s, fails no server that is booting', async (_when, afterStep) => {
  const { operator, stepClock } = await launchOperator();
  const fixture = await HostFixture.set(sandbox);
  const { kube, cloud } = fixture.tenant;
  let finishBoot;
  fixture.server.bootGate = new Promise((open) => (finishBoot = open));
  cloud.servers.bootMs = 3_600_000;
  await fixture.order();
  await kube.apply(cloudMachine('before'));
  await fixture.untilHostSays('BootingRescue');
  await until('the reset and the server', () => fixture.boots.length > 0 && cloud.servers.named('before'));

  await stepClock(60 * MINUTE_MS);
  await afterStep(operator);
  await kube.apply(cloudMachine('after'));
  // A cloud machine gets its first status once it has waited for ten seconds, and the host is polled meanwhile.
  for (const name of ['before', 'after']) await kube.untilReason(HCloudMachine, name, 'ServerStarting');
  finishBoot();
  for (const server of cloud.servers.list) server.status = 'running';

  await fixture.untilRunning();
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'boot installed']);
  const annotations = (await kube.list(Machine)).flatMap(({ metadata }) => Object.keys(metadata.annotations ?? {}));
  expect(annotations).not.toContain('cluster.x-k8s.io/remediate-machine');
});
