// Installs the package outside the checkout, from a tarball and from git, and lets each copy do the main job.
import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { outputOf } from '../../harness/command.ts';
import { SigningRequest } from '../../harness/kubernetes/kubelet.ts';
import { cluster, host, hostName } from '../../harness/manifests.ts';
import { VERSION } from '../../harness/release.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import { until } from '../../harness/until.ts';

const sandbox = new Sandbox();
const { folder } = sandbox.surroundings;
const npm = (...args: string[]): Promise<string> => outputOf(['npm', '--loglevel=error', ...args], process.env);

async function install(name: string, source: string): Promise<string> {
  const project = join(folder, name);
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{}');
  await npm('install', '--prefix', project, source);
  return join(project, 'node_modules/.bin/capi-hetzner');
}

async function doMainJob(name: string, program: string): Promise<void> {
  assert.equal((await outputOf([program, '--version'])).trim(), VERSION);
  const operator = await sandbox.launchOperator({ program: ['env', '--chdir=/', program] });
  const tenant = await sandbox.addTenant(name);
  const { listing } = tenant.addServer();
  await tenant.kube.apply(
    cluster({ vSwitch: { vlanID: 4010, ipRange: '10.0.16.0/24' } }),
    host(listing),
    tenant.bareMetalMachine(name),
  );
  const { spec } = await tenant.kube.until(
    HetznerBareMetalHost,
    hostName(listing),
    ({ spec }) => spec.status?.provisioningState === 'provisioned',
  );
  await until("the node's certificate", async () =>
    (await sandbox.workload.admin.client.list(SigningRequest)).some(
      ({ spec, status }) => spec.username === `system:node:bm-${name}` && status?.certificate,
    ),
  );
  console.log(
    `${name}: server ${listing.number} is installed with ${spec.status?.vSwitch?.ip}, and its kubelet has a certificate`,
  );
  await operator.stop();
}

try {
  const tarball = join(folder, (await npm('pack', '--silent', '--pack-destination', folder)).trim());
  const sources = { 'from-tarball': tarball, 'from-git': `git+file://${process.cwd()}` };
  await sandbox.start({ hasWorkloadCluster: true, operator: false });
  for (const [name, source] of Object.entries(sources)) await doMainJob(name, await install(name, source));
} finally {
  await sandbox.stop();
}
