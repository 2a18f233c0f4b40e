import { expect, test } from '@jest/globals';
import { parseAllDocuments } from 'yaml';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { Secret } from '../../../operator/objects.ts';
import { runToEnd } from '../../harness/command.ts';
import { host } from '../../harness/manifests.ts';
import { BUNDLE } from '../../harness/operator.ts';
import { useSandbox } from '../../harness/testing.ts';

// What `create` does before its first write. The rest needs the real Cluster API: see journeys/create.ts.

const sandbox = useSandbox({ operator: false });
const CHARTS = ['--cni-chart=e2e/programs/cluster-lab/cni-chart', '--csi-chart=none'];

const create = (args, env) =>
  runToEnd([...BUNDLE, 'create', 'demo', ...CHARTS, ...args], {
    ...sandbox.operatorEnv,
    PATH: process.env.PATH,
    ...env,
  });

test('a mistake is named before anything is written or bought', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, cloud, robot } = tenant;
  for (const name of ['ann', 'bob']) cloud.sshKeys.add(name, (name === 'ann' ? tenant.osKey : tenant.rescueKey).public);
  const [free, pooled] = [tenant.listServer(), tenant.listServer()];
  await kube.apply(host(pooled, {}, { 'baremetal-pool': 'other' }));
  const empty = await sandbox.addTenant();
  await empty.kube.kubectl(['delete', 'secrets', '--all']);
  const refuses = async (args, message, env = {}) => {
    const { stderr, exitCode } = await create(['-n', kube.namespace, '--ssh-key=ann', ...args], env);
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
    refuses(['--cni-chart=./nowhere'], 'cannot render the chart ./nowhere'),
  ]);
  expect([cloud.writes, robot.writes, await empty.kube.list(Secret)]).toEqual([[], [], []]);
  expect(await kube.list(HetznerBareMetalHost)).toHaveLength(1);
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
