import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { beforeAll, expect, test } from '@jest/globals';
import { parseAllDocuments } from 'yaml';
import { Cluster, ClusterClass, ClusterResourceSet, Machine } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { CLUSTER_NAME_LABEL } from '../../../api/names.ts';
import { LOCATION_LABEL } from '../../../domain/hosts/labels.ts';
import { Secret } from '../../../operator/objects.ts';
import { schemalessCrd } from '../../harness/cluster-api/crds.ts';
import { runToEnd } from '../../harness/command.ts';
import { host, INSTALL_IMAGE, infrastructure, SSH_SPEC, secret } from '../../harness/manifests.ts';
import { BUNDLE } from '../../harness/operator.ts';
import { useSandbox } from '../../harness/testing.ts';

// What `create` checks and writes. What comes of that needs the real Cluster API: see journeys/create.ts.

const sandbox = useSandbox({ operator: false });
const CHARTS = [`--cni-chart=${resolve('e2e/programs/cluster-lab/cni-chart')}`, '--csi-chart=none'];
const CLASS = parseAllDocuments(readFileSync('config/templates/clusterclass-hetzner.yaml', 'utf8')).at(-1).toJS();
const inFolder = (name) => join(sandbox.surroundings.folder, name);

beforeAll(async () => {
  const { admin } = sandbox.management;
  const crds = [
    schemalessCrd(ClusterClass.apiVersion, ClusterClass.kind),
    schemalessCrd('addons.cluster.x-k8s.io/v1beta2', 'ClusterResourceSet'),
  ];
  const input = crds.map((crd) => JSON.stringify(crd)).join('\n');
  await admin.kubectl(['create', '--validate=false', '--filename=-'], input);
  await admin.untilCrdsEstablished();
});

async function addClass(kube, variables = CLASS.spec.variables) {
  await kube.apply({ ...CLASS, spec: { variables } });
  const conditions = [{ type: 'VariablesReady', status: 'True' }];
  await kube.patch(ClusterClass, 'hetzner', { status: { conditions } }, 'status');
}

function fileWith(name, variables) {
  writeFileSync(inFolder(name), JSON.stringify({ variables }));
  return `--file=${name}`;
}

const create = (args, env, wrapper = []) =>
  runToEnd(
    [...wrapper, 'env', `--chdir=${sandbox.surroundings.folder}`, ...BUNDLE, 'create', 'demo', ...CHARTS, ...args],
    {
      ...sandbox.operatorEnv,
      PATH: process.env.PATH,
      KUBECONFIG: sandbox.management.admin.kubeconfigPath,
      ...env,
    },
  );

test('a mistake is named before anything is written or bought', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, cloud, robot } = tenant;
  for (const name of ['ann', 'bob']) cloud.sshKeys.add(name, (name === 'ann' ? tenant.osKey : tenant.rescueKey).public);
  const [free, pooled, cordoned] = [tenant.listServer(), tenant.listServer(), tenant.listServer()];
  const theirs = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'demo-cni' }, data: { mine: 'kept' } };
  await kube.apply(host(pooled, {}, { 'baremetal-pool': 'other' }), host(cordoned, { cordoned: true }), theirs);
  const wanted = tenant.listServer();
  const hostSelector = { matchLabels: { [LOCATION_LABEL]: 'fsn1' } };
  const spec = { hostSelector, installImage: INSTALL_IMAGE, sshSpec: SSH_SPEC };
  const ofOtherCluster = { labels: { [CLUSTER_NAME_LABEL]: 'other' } };
  await kube.apply(
    infrastructure('HetznerBareMetalMachine', 'has-a-server', { ...spec, providerID: 'hcloud://bm-1' }, ofOtherCluster),
    infrastructure('HetznerBareMetalMachine', 'rival', spec, ofOtherCluster),
  );
  await addClass(kube);
  const empty = await sandbox.addTenant();
  await empty.kube.kubectl(['delete', 'secrets', '--all']);
  const refuses = async (args, message, env = {}) => {
    const { stderr, exitCode } = await create(['-n', kube.namespace, '--ssh-key=ann', '--timeout=1ms', ...args], env);
    expect([exitCode, stderr]).toEqual([1, expect.stringContaining(message)]);
    expect(stderr).not.toContain(cloud.token);
  };
  await Promise.all([
    refuses(['-n', empty.namespace], 'set HCLOUD_TOKEN to a Read & Write token', { HCLOUD_TOKEN: 'revoked' }),
    refuses([], 'has another value for HCLOUD_TOKEN', { HCLOUD_TOKEN: empty.cloud.token }),
    refuses(['--ssh-key=eve'], 'no SSH key "eve": set --ssh-key to one of ann, bob'),
    refuses(['--worker-type=cx99'], 'workerType is "cx99", which Hetzner does not offer in fsn1'),
    refuses([`--dedicated=${free.number}`], 'has no disks named'),
    refuses([`--dedicated=${pooled.number}:eui.01`], 'is in the pool other'),
    refuses(['--dedicated=9:eui.01'], 'the Robot account has no server 9'),
    refuses([`--dedicated=${cordoned.number}`], 'is cordoned'),
    refuses([`--dedicated=${wanted.number}:eui.01`], 'would go to the HetznerBareMetalMachine rival'),
    refuses([fileWith('fallback.yaml', { fallbackTypes: ['cx99'] })], 'variables.fallbackTypes names "cx99"'),
    refuses([], 'the ConfigMap demo-cni exists, and create did not write it'),
    refuses(['--cni-chart=./nowhere'], 'cannot render the chart ./nowhere'),
  ]);
  expect([cloud.writes, robot.writes, await empty.kube.list(Secret)]).toEqual([[], [], []]);
  expect(await kube.list(HetznerBareMetalHost)).toHaveLength(2);
});

test('a read-only token is refused, and not stored', async () => {
  const { kube, cloud, osKey } = await sandbox.addTenant();
  await kube.kubectl(['delete', 'secrets', '--all']);
  await addClass(kube);
  cloud.sshKeys.add('ann', osKey.public);
  cloud.access = 'read-only';
  const { stderr } = await create(['-n', kube.namespace, '--timeout=1ms'], { HCLOUD_TOKEN: cloud.token });
  expect(stderr).toContain('the Cloud token is read-only: set HCLOUD_TOKEN to a Read & Write token');
  expect([await kube.list(Secret), await kube.list(Cluster)]).toEqual([[], []]);
});

test('when doctor cannot reach the management cluster, it still says how to stop paying', async () => {
  const { kube, cloud, osKey } = await sandbox.addTenant();
  await addClass(kube);
  cloud.sshKeys.add('ann', osKey.public);
  // This kubeconfig can be read only once.
  const command = ['bash', '-c', '"$@" --kubeconfig <(cat "$KUBECONFIG")', 'bash'];
  const result = await create(['-n', kube.namespace, '--timeout=1ms'], {}, command);
  expect(result).toMatchObject({
    exitCode: 2,
    stdout: expect.stringMatching(/doctor could not run[^]*To stop paying/),
  });
});

test('it quotes what will be bought, and a second run neither ignores a change nor overwrites a file', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, cloud } = tenant;
  cloud.sshKeys.add('ann', tenant.osKey.public);
  const [named, other] = [tenant.listServer(), tenant.listServer()];
  const file = fileWith('large.yaml', { typeRequirements: { minCores: 8 } });
  const run = (dedicated = `${named.number}:eui.01`, args = [], env = {}) =>
    create(
      [
        '-n',
        kube.namespace,
        file,
        '--control-planes=1',
        '--workers=1',
        `--dedicated=${dedicated}`,
        '--timeout=1s',
        ...args,
      ],
      env,
    );
  await addClass(
    kube,
    CLASS.spec.variables.filter(({ name }) => name !== 'typeRequirements'),
  );
  expect((await run()).stderr).toContain('lacks the variable typeRequirements');
  await addClass(kube);
  expect((await run()).stdout).toMatch(/1 +cpx42, worker.* 20\.00/);

  const refusals = await Promise.all([
    run(`${other.number}:eui.01`),
    run(`${named.number}:eui.02`),
    run(undefined, ['--cni-chart=none']),
    run(undefined, [], { HCLOUD_TOKEN: 'of another project' }),
  ]);
  expect(refusals.map(({ stderr }) => stderr)).toEqual(
    ['differs in dedicated:', 'differs in dedicated:', 'differs in cniChart:', 'another value for HCLOUD_TOKEN'].map(
      (message) => expect.stringContaining(message),
    ),
  );

  for (const name of ['a', 'b', 'c']) {
    const metadata = { name, labels: { [CLUSTER_NAME_LABEL]: 'demo' } };
    await kube.apply({
      apiVersion: Machine.apiVersion,
      kind: 'Machine',
      metadata,
      spec: { infrastructureRef: { name } },
    });
    await kube.patch(
      Machine,
      name,
      { status: { nodeRef: { name }, conditions: [{ type: 'NodeReady', status: 'True' }] } },
      'status',
    );
  }
  await kube.apply(secret('demo-kubeconfig', { value: 'new' }));
  const setApplied = (status, message) =>
    kube.patch(
      ClusterResourceSet,
      'demo-add-ons',
      { status: { conditions: [{ type: 'ResourcesApplied', status, message }] } },
      'status',
    );
  await setApplied('False', 'Failed to apply');
  expect(await run()).toMatchObject({ exitCode: 2, stdout: expect.stringContaining('add-ons: Failed to apply') });
  await setApplied('True');
  writeFileSync(inFolder('demo.kubeconfig'), "another cluster's");
  expect((await run()).stdout).toContain('--kubeconfig demo.2.kubeconfig');
  const saved = ['demo.kubeconfig', 'demo.2.kubeconfig'].map((name) => readFileSync(inFolder(name), 'utf8'));
  expect(saved).toEqual(["another cluster's", 'new']);

  // No garbage collector runs here, so the add-ons stay as in the moment after a deletion.
  await kube.delete(Cluster, 'demo');
  expect((await run()).stderr).toContain('demo-add-ons is left from an earlier');
});

test("a mirror's chart is asked for at the pinned version, and Helm's progress is not taken for a manifest", async () => {
  // Helm 4.2.1 prints these two lines for a chart from a registry.
  const helm = `#!/bin/sh\nprintf 'Pulled: cilium\\nDigest: sha256:0\\n---\\nkind: ConfigMap\\nflags: %s\\n' "$*"\n`;
  mkdirSync(inFolder('bin'));
  writeFileSync(inFolder('bin/helm'), helm, { mode: 0o755 });
  const mirrors = ['--cni-chart=oci://127.0.0.1:1/cilium', '--csi-chart=oci://127.0.0.1:1/hcloud-csi:2.23.0'];
  const { stdout } = await create(['--dry-run', '--ssh-key=a', ...mirrors], {
    PATH: `${inFolder('bin')}:${process.env.PATH}`,
  });
  expect(stdout.match(/--version=\S+|Pulled/g)).toEqual(['--version=1.19.6']);
});

test('--dry-run prints the hosts, the add-ons and the Cluster, and asks nobody', async () => {
  const { stdout } = await create(['--dry-run', '--ssh-key=on', '--dedicated=7:eui.01'], { KUBECONFIG: '/nowhere' });
  const objects = parseAllDocuments(stdout, { version: '1.1' }).map((document) => document.toJS());
  expect(objects).toMatchObject([
    { metadata: { labels: { 'baremetal-pool': 'demo' } }, spec: { serverID: 7, rootDeviceHints: { wwn: 'eui.01' } } },
    { kind: 'ConfigMap', data: { 'manifests.yaml': expect.stringContaining('agent tunnel 1400') } },
    { kind: 'ClusterResourceSet', spec: { resources: [{ name: 'demo-cni' }] } },
    { spec: { topology: { variables: expect.arrayContaining([{ name: 'sshKey', value: 'on' }]) } } },
  ]);
});
