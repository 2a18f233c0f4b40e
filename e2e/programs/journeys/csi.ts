// Hetzner's real CSI controller and the operator serve the same claims; the manual switches between them, and back.

import assert from 'node:assert/strict';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Cluster } from '../../../api/cluster-api.ts';
import { Secret } from '../../../operator/objects.ts';
import type { SimulatedVolume } from '../../harness/cloud/model.ts';
import { CSI_BIN_DIR, CSI_CONTROLLER, followCsiDeployment } from '../../harness/csi.ts';
import { VolumeFixture } from '../../harness/fixtures/volumes.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import {
  Claim,
  type ClaimOptions,
  claim,
  PersistentVolume,
  Pod,
  StatefulSet,
  statefulSet,
  storageClass,
} from '../../harness/kubernetes/storage.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import { say, Terminal } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';
import { settledStateOf } from './csi/state.ts';
import { differences, type State } from './hccm/state.ts';

const SPECIAL_CLASS = storageClass('special', {
  volumeBindingMode: 'Immediate',
  reclaimPolicy: 'Retain',
  mountOptions: ['noatime', 'discard'],
  parameters: {
    'csi.storage.k8s.io/fstype': 'xfs',
    'csi.storage.k8s.io/node-publish-secret-name': `luks-\${pvc.name}`,
    'csi.storage.k8s.io/node-publish-secret-namespace': `\${pvc.namespace}`,
    labels: 'team=storage,example.com/tier=gold',
    fsFormatOptions: '-i nrext64=1',
  },
});

// The differences that docs/reference/volumes.md names.
const ON_ADOPTION = [
  /volume\.labels\.capi\.syself\.com\/(namespace|cluster|role): undefined -> /,
  /persistentVolume\.metadata\.annotations\.capi\.syself\.com\/seen-bound: undefined -> /,
];
const WHEN_NEW = [
  ...ON_ADOPTION,
  /csiProvisionerIdentity: .* -> "capi-hetzner"$/,
  /^xfs: grown with no pod: claim\.status\.conditions\.\d\.message: /,
];

const sandbox = new Sandbox();
const terminal = new Terminal(join(sandbox.surroundings.folder, 'home'));
let fixture: VolumeFixture;
/** The journey goes on past a difference, so that one run shows them all. */
const findings: string[] = [];

/** Notes the state of a claim at a stage of its life. */
type Note = (stage: string, claim: Claim) => Promise<unknown>;

function compare(what: string, before: State, after: State, named: RegExp[]): void {
  const found = differences(before, after);
  const unexpected = [
    ...found.filter((line) => !named.some((pattern) => pattern.test(line))),
    ...named.filter((pattern) => !found.some((line) => pattern.test(line))).map((each) => `nothing matches ${each}`),
  ];
  say(`${what}: of ${after.size} fields, ${found.length} differ, and ${unexpected.length} unexpectedly`);
  findings.push(...unexpected.map((line) => `${what}: ${line}`));
}

function noteInto(state: State): Note {
  return async (stage, subject) => {
    for (const [path, value] of await settledStateOf(fixture, subject))
      state.set(`${subject.metadata.name}: ${stage}: ${path}`, value);
  };
}

/** Leaves the scheduler no choice, so that both sides see the same nodes. */
async function scheduleOnly(node: string): Promise<void> {
  for (const name of ['a', 'b'])
    await fixture.workload.patch(NodeObject, name, { spec: { unschedulable: name !== node } });
}

/** Starts a StatefulSet on the node `a`, and gives its one claim. */
async function start(name: string, options?: ClaimOptions): Promise<Claim> {
  await scheduleOnly('a');
  await fixture.workload.apply(statefulSet(name, 1, options));
  await fixture.untilRunning(`${name}-0`);
  return fixture.workload.get(Claim, `data-${name}-0`);
}

/** Takes a running StatefulSet's claim through the rest of its life. */
async function growMoveAndDelete(name: string, note?: Note): Promise<void> {
  const { workload, tenant } = fixture;
  const [podName, claimName] = [`${name}-0`, `data-${name}-0`];
  const [subject, volume] = [await workload.get(Claim, claimName), await fixture.untilBound(claimName)];
  await note?.('attached', subject);

  await fixture.grow(claimName, '20500Mi');
  await workload.until(Claim, claimName, ({ status }) => status.capacity?.storage === '21Gi');
  assert.equal(volume.size, 21);
  await note?.('grown', subject);

  await scheduleOnly('b');
  await workload.delete(Pod, podName);
  await workload.until(Pod, podName, ({ spec, status }) => status.phase === 'Running' && spec.nodeName === 'b');
  await note?.('moved', subject);

  await workload.delete(StatefulSet, name);
  await until('the volume to be detached', () => volume.server === null);
  assert.deepEqual(serversOf(volume), [fixture.server('a').id, fixture.server('b').id]);
  await note?.('detached', subject);

  const volumeName = String(subject.spec.volumeName);
  const isRetained = 'storageClassName' in subject.spec && subject.spec.storageClassName === 'special';
  await workload.delete(Claim, claimName);
  if (isRetained) await workload.until(PersistentVolume, volumeName, ({ status }) => status.phase === 'Released');
  else await workload.untilGone(PersistentVolume, volumeName);
  assert.equal(tenant.cloud.volumes.all.has(volume.id), isRetained);
  await note?.('deleted', subject);
}

function serversOf({ id }: SimulatedVolume): number[] {
  return fixture.tenant.cloud.volumes.history.flatMap(({ volumeID, serverID }) => (volumeID === id ? serverID : []));
}

/** Whichever side is at work serves one claim of each kind. All are deleted again, so the other can use their names. */
async function serveSamples(): Promise<State> {
  const { workload } = fixture;
  const state: State = new Map();
  const note = noteInto(state);
  const special = { storageClassName: 'special' };
  await start('plain');
  await start('block', { ...special, volumeMode: 'Block', size: '1Gi' });
  await Promise.all(['plain', 'block'].map((name) => growMoveAndDelete(name, note)));

  await fixture.bind('xfs', { ...special, size: '11G' });
  await note('bound with no pod', await workload.get(Claim, 'xfs'));
  await fixture.grow('xfs', '30Gi');
  const isPending = ({ status }: Claim): boolean => status.allocatedResourceStatuses?.storage === 'NodeResizePending';
  await note('grown with no pod', await workload.until(Claim, 'xfs', isPending));

  await workload.apply(
    claim('shared', { ...special, accessModes: ['ReadWriteMany'] }),
    claim('huge', { ...special, size: '11Ti' }),
  );
  for (const name of ['shared', 'huge']) {
    const subject = await workload.get(Claim, name);
    await until(`a Warning about ${name}`, async () =>
      (await workload.events()).some(
        (each) => each.type === 'Warning' && each.involvedObject.uid === subject.metadata.uid,
      ),
    );
    await note('refused', subject);
  }
  for (const name of ['xfs', 'shared', 'huge']) {
    await workload.delete(Claim, name);
    await workload.untilGone(Claim, name);
  }
  return state;
}

/** A StatefulSet runs throughout. Nothing of its claim may change but what is `named`, and Hetzner gets only `writes`. */
async function switchUnder(name: string, named: RegExp[], writes: string[], steps: () => Promise<void>): Promise<void> {
  const { cloud } = fixture.tenant;
  const subject = await start(name);
  const before = await settledStateOf(fixture, subject);
  cloud.log.length = 0;
  await steps();
  compare(`The switch under ${name}`, before, await settledStateOf(fixture, subject), named);
  assert.deepEqual(cloud.writes.map(({ line }) => line).sort(), writes.sort());
}

async function giveToken(): Promise<void> {
  await terminal.follow('how-to/rotate-credentials', "The CSI controller's token");
  await fixture.workload.in('kube-system').until(Secret, 'hcloud', () => true);
}

try {
  await sandbox.start({ runsPods: true });
  fixture = await VolumeFixture.start(sandbox, { enabled: false }, 'default');
  const { workload, tenant } = fixture;
  const { cloud } = tenant;
  const system = workload.in('kube-system');
  const helm = 'helm --kubeconfig demo.kubeconfig -n kube-system';
  await followCsiDeployment(sandbox);
  await tenant.kube.patch(
    Cluster,
    CLUSTER,
    { status: { initialization: { controlPlaneInitialized: true } } },
    'status',
  );
  cloud.earlierTokens.push('c'.repeat(64));
  Object.assign(terminal.env, sandbox.operatorEnv, {
    PATH: `${terminal.env.PATH}:${CSI_BIN_DIR}`,
    CSI_TOKEN: cloud.earlierTokens.at(-1),
  });
  terminal.use(sandbox.management);
  writeFileSync(join(terminal.folder, 'demo.kubeconfig'), sandbox.workload.adminKubeconfig, { mode: 0o600 });
  symlinkSync(join(String(CSI_BIN_DIR), 'hcloud-csi'), join(terminal.folder, 'hcloud-csi'));
  // The chart brings its own.
  await workload.kubectl(['delete', 'csidrivers,storageclasses', '--all']);
  await workload.apply(SPECIAL_CLASS);

  say("Hetzner's controller serves the claims");
  await giveToken();
  await terminal.type(`${helm} install hcloud-csi ./hcloud-csi`);
  const byHetzner = await serveSamples();

  const adoptions: string[] = [];
  await switchUnder('of-hetzner', ON_ADOPTION, adoptions, async () => {
    adoptions.push(...cloud.volumes.list.map(({ id }) => `PUT /volumes/${id}`));
    const listed = await terminal.follow('how-to/leave-the-csi-controller', 'List the volumes');
    await terminal.type(/kubectl patch hetznercluster .*"allowed".*/.exec(listed)?.[0] ?? 'false');
    await terminal.follow('how-to/leave-the-csi-controller', 'Switch');
    await terminal.follow('how-to/leave-the-csi-controller', 'Remove its token');
  });
  say("The operator grows, moves and deletes what Hetzner's controller created, and serves the same claims");
  await growMoveAndDelete('of-hetzner');
  compare('New claims', byHetzner, await serveSamples(), WHEN_NEW);
  assert.deepEqual(await system.kubectl(['get', 'secrets', '--field-selector=type=Opaque', '--output=name']), '');

  await switchUnder('of-ours', [], [], async () => {
    await giveToken();
    await terminal.follow('how-to/leave-the-csi-controller', 'Go back');
    await system.until(Pod, CSI_CONTROLLER, ({ status }) => status.phase === 'Running');
  });
  say("Hetzner's controller grows, moves and deletes what the operator created");
  await growMoveAndDelete('of-ours');

  say('A new installation, with the node plugin alone');
  await terminal.type(`${helm} uninstall hcloud-csi`);
  await terminal.follow('how-to/leave-the-csi-controller', 'Remove its token');
  await fixture.configure({ enabled: true });
  await terminal.follow('how-to/use-volumes', 'Install the node plugin');
  const plugin = JSON.parse(await system.kubectl(['get', 'daemonset/hcloud-csi-node', '--output=json'])).spec.template;
  assert.equal(plugin.spec.hostNetwork, true);
  const { labels = {} } = (await workload.get(NodeObject, 'a')).metadata;
  assert.deepEqual({ ...labels, ...plugin.spec.nodeSelector }, labels);
  await terminal.follow('how-to/use-volumes', 'Claim a volume');
  assert.equal((await fixture.untilBound('data')).labels['capi.syself.com/role'], 'volume');
  assert.equal(await system.find(Pod, CSI_CONTROLLER), undefined);

  assert.deepEqual([...findings, ...cloud.violations], []);
} finally {
  for (const line of findings) console.log(`UNEXPECTED ${line}`);
  await sandbox.stop();
}
