// The real Cluster API Operator installs our release, passes a flag on, upgrades the release and removes it.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import type { Resource } from '../../../operator/objects.ts';
import type { Reconciled } from '../../../operator/scope.ts';
import {
  Deployment,
  installCoreProvider,
  OPERATOR_API,
  pretendAvailable,
  startClusterApiOperator,
} from '../../harness/cluster-api/operator.ts';
import type { ControlPlane } from '../../harness/kubernetes/control-plane.ts';
import { OPERATOR_NAMESPACE } from '../../harness/kubernetes/install.ts';
import { host, hostName } from '../../harness/manifests.ts';
import { objectsIn, RELEASE_IMAGE, VERSION, writeRelease } from '../../harness/release.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import { say, Terminal } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';

type Provider = Reconciled & { status?: { installedVersion?: string } };
const Provider: Resource<Provider> = {
  apiVersion: OPERATOR_API,
  kind: 'InfrastructureProvider',
  plural: 'infrastructureproviders',
};
const MANAGER = 'caph-controller-manager';
const FLAG = '--log-level=debug';
const NEXT_VERSION = VERSION.replace(/\d+$/, (patch) => String(Number(patch) + 1));
const NEXT_IMAGE = `${RELEASE_IMAGE}-next`;

const sandbox = new Sandbox();
const terminal = new Terminal(join(sandbox.surroundings.folder, 'home'));
const applyRelease = (): Promise<string> => terminal.follow('how-to/install', 'Install with the Cluster API Operator');

async function untilInstalled({ admin }: ControlPlane, version: string): Promise<void> {
  const system = admin.in(OPERATOR_NAMESPACE);
  const provider = await system.until(
    Provider,
    'hetzner',
    ({ metadata, status }) =>
      status?.installedVersion === `v${version}` && status.observedGeneration === metadata.generation,
  );
  assert.equal(conditionOf(provider, 'ProviderInstalled')?.status, 'True');
}

async function install(plane: ControlPlane): Promise<void> {
  await startClusterApiOperator(sandbox, plane);
  terminal.use(plane);
  await applyRelease();
  const system = plane.admin.in(OPERATOR_NAMESPACE);
  await system.untilReason(Provider, 'hetzner', 'WaitingForCoreProviderReady', 'PreflightCheckPassed');
  await installCoreProvider(plane);
  await untilInstalled(plane, VERSION);
  await pretendAvailable(system, MANAGER);
  await system.untilReady(Provider, 'hetzner');
}

try {
  const release = await writeRelease(join(terminal.folder, 'out'));
  await sandbox.start({ install, collectsGarbage: true, operator: false });
  const { management } = sandbox;
  const system = management.admin.in(OPERATOR_NAMESPACE);
  const container = async (): Promise<{ image: string; args: string[] }> =>
    (await system.get(Deployment, MANAGER)).spec.template.spec.containers[0];

  const components = join(release, 'infrastructure-components.yaml');
  await terminal.type(`kubectl diff --server-side --force-conflicts -f ${components}`);
  say("Every object is as the release has it, with no network to fetch CAPH's from");

  await terminal.follow('how-to/install', 'Set flags on the InfrastructureProvider');
  await untilInstalled(management, VERSION);
  const { args } = await container();
  assert.ok(args.includes(FLAG));
  const operator = await sandbox.launchOperator({ flags: args });
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  const listing = tenant.listServer();
  await kube.apply(host(listing));
  const { metadata } = await kube.until(HetznerBareMetalHost, hostName(listing), ({ status }) => status?.conditions);
  await operator.stop();
  say("The flag has arrived, and our operator works with the Deployment's flags and permissions");

  const edit = [{ op: 'replace', path: '/spec/template/spec/containers/0/args', value: ['--log-level=warn'] }];
  await system.kubectl(['patch', 'deployment', MANAGER, '--type=json', `--patch=${JSON.stringify(edit)}`]);
  await system.annotate(Provider, 'hetzner', 'example.com/reconcile');
  await until('the edit to be undone', async () => (await container()).args.includes(FLAG));
  say('A flag that was set on the Deployment itself has been undone');

  const file = join(release, 'cluster-api-operator.yaml');
  const next = readFileSync(file, 'utf8')
    .replaceAll(`v${VERSION}`, `v${NEXT_VERSION}`)
    .replace(RELEASE_IMAGE, NEXT_IMAGE)
    .replaceAll('name: Consumer', 'name: Next');
  writeFileSync(file, next);
  await applyRelease();
  await untilInstalled(management, NEXT_VERSION);
  const upgraded = await container();
  assert.deepEqual([upgraded.image, upgraded.args], [NEXT_IMAGE, args]);
  await pretendAvailable(system, MANAGER);
  await system.untilReason(Provider, 'hetzner', 'DeploymentAvailable');
  assert.match(await terminal.type('kubectl get hetznerbaremetalhosts --all-namespaces'), /NEXT/);
  say('The next release has brought its image and CRDs, and kept the flag');

  await terminal.type('kubectl -n caph-system delete infrastructureprovider hetzner --timeout 2m');
  await system.untilGone(Deployment, MANAGER);
  await terminal.follow('how-to/uninstall', 'Remove the operator');
  const kept = await kube.get(HetznerBareMetalHost, hostName(listing));
  assert.deepEqual([kept.metadata.uid, kept.metadata.deletionTimestamp], [metadata.uid, undefined]);
  const left = await management.admin.kubectl([
    'get',
    `--filename=${components}`,
    '--ignore-not-found',
    '--output=name',
  ]);
  const crds = objectsIn(readFileSync(components, 'utf8')).filter(({ kind }) => kind === 'CustomResourceDefinition');
  assert.deepEqual(
    left.trim().split('\n'),
    crds.map((crd) => `customresourcedefinition.apiextensions.k8s.io/${crd.metadata.name}`),
  );
  say('The provider is gone, and only the CRDs and their objects are left');
} finally {
  await sandbox.stop();
}
