// `capi-hetzner create` under Cluster API's real controllers, with real Helm and a stand-in for Cilium's chart.

import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { CSI_BIN_DIR } from '../../harness/csi.ts';
import { activeIn } from '../../harness/fixtures/nat.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import { shellBlocksOf } from '../../harness/manual.ts';
import { VERSION } from '../../harness/release.ts';
import { repeat } from '../../harness/repeat.ts';
import { say } from '../../harness/terminal.ts';
import { timestamp } from '../../harness/timestamp.ts';
import { until } from '../../harness/until.ts';
import { leftAtHetzner, Platform, untilNodes } from './platform.ts';

const PAGE = 'how-to/create-a-cluster';
const platform = new Platform();
const { sandbox, terminal } = platform;
const charts = `--cni-chart ${resolve('e2e/programs/cluster-lab/cni-chart')} --csi-chart ${CSI_BIN_DIR ? join(CSI_BIN_DIR, 'hcloud-csi') : 'none'}`;

/** The manual's commands, with charts that need no download. */
function follow(page: string, heading: string): Promise<string> {
  const { commands = '' } = shellBlocksOf(page).find((block) => block.heading === heading) ?? {};
  return terminal.type(commands.replace('capi-hetzner create', `$& ${charts}`));
}
const user = { follow };

function failing(commands: string): Promise<string> {
  return terminal.type(`${commands} || echo "exit $?"`);
}

/** No pod runs here, so this stands for a CNI's agent once its DaemonSet has arrived. */
async function makeNodesReady(): Promise<void> {
  const { admin } = sandbox.workload;
  if (!(await admin.in('kube-system').kubectl(['get', 'daemonsets', '--output=name'])).includes('stand-in-cni')) return;
  const now = timestamp(new Date());
  const conditions = [{ type: 'Ready', status: 'True', lastHeartbeatTime: now, lastTransitionTime: now }];
  for (const { metadata } of await admin.list(NodeObject)) {
    await admin.patch(NodeObject, metadata.name, { status: { conditions } }, 'status');
  }
}

async function isStuck(): Promise<void> {
  const { cloud } = platform.tenant;
  const output = await failing(`capi-hetzner create --file cluster.yaml ${charts}`);
  assert.match(output, /server limit reached[^]*Remedy: [^]*exit 2/);
  cloud.servers.quota = Number.POSITIVE_INFINITY;
  // A change of the Secret spares the wait for the operator's next try.
  await terminal.type('kubectl annotate secret hetzner limit=raised');
  say("At the project's limit, it gave up with doctor's finding");
}

try {
  await platform.start();
  const { tenant } = platform;
  const { kube, cloud } = tenant;
  tenant.addServer();
  cloud.servers.quota = 0;
  await user.follow('how-to/create-a-cluster', 'Print the manifests for Git');
  const manifests = await terminal.type('grep ^kind: demo.yaml');
  assert.doesNotMatch(manifests, /Secret/);

  // In another namespace it brings the class itself. Here a simulated server needs the class with another SSH port.
  await terminal.type('kubectl create namespace fresh');
  assert.match(await failing(`capi-hetzner create brief -n fresh ${charts} --timeout 1s`), /Total: [^]*exit 2/);
  await terminal.type('kubectl delete cluster brief -n fresh --timeout 5m');
  await terminal.type(
    `kubectl apply -f out/infrastructure-hetzner/v${VERSION}/clusterclass-hetzner.yaml -o name | wc -l`,
  );
  await terminal.type('kubectl apply --dry-run=server -f demo.yaml');

  await platform.lendWorkloadCluster('demo');
  const { commands = '' } = shellBlocksOf(PAGE).find(({ heading }) => heading === 'Use a file') ?? {};
  await terminal.type(commands.replace(/^capi-hetzner .*/m, ''));
  await isStuck();
  repeat(sandbox, 'the CNI', makeNodesReady);
  const second = user.follow('how-to/create-a-cluster', 'Use a file');
  await untilNodes(kube, 1, 3);
  await platform.finishKubeadmInit();
  assert.match(await second, /The Cluster demo exists[^]*dedicated\S*: Ready[^]*The cluster is up/);
  assert.equal(statSync(join(terminal.folder, 'demo.kubeconfig')).mode & 0o777, 0o600);
  assert(activeIn(cloud) && cloud.servers.list.filter(({ ipv4 }) => ipv4).length === 1);
  if (CSI_BIN_DIR)
    await terminal.type(
      'kubectl --kubeconfig demo.kubeconfig get -n kube-system daemonset/hcloud-csi-node storageclass/hcloud-volumes',
    );
  say('Run again, it followed the cluster to three Ready Nodes, with the add-ons delivered');

  assert.match(
    await user.follow('tutorial', 'Create the cluster').catch(String),
    /exists, and differs in control planes, workers/,
  );
  assert.equal((await kube.list(Machine)).length, 3);
  await kube.delete(Cluster, 'demo');
  await until(
    'all to go',
    async () =>
      !(await kube.kubectl(['get', 'clusters,clusterresourcesets,configmaps', '-A', '-o', 'name'])).match(/demo|brief/),
    300_000,
  );
  assert.deepEqual(leftAtHetzner(tenant), []);
  say('The add-ons went with the Cluster, and nothing is left at Hetzner');
} finally {
  await sandbox.stop();
}
