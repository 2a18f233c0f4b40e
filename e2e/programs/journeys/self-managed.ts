// A cluster is moved onto its own API server, with the real clusterctl and Cluster API's real controllers.
import assert from 'node:assert/strict';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { CLUSTER } from '../../harness/manifests.ts';
import { say } from '../../harness/terminal.ts';
import { leftAtHetzner, Platform, untilAllReady, untilNodes } from './platform.ts';

const platform = new Platform();
const { sandbox, terminal } = platform;

try {
  await platform.start();
  const { tenant } = platform;
  const { kube, cloud } = tenant;
  const own = sandbox.workload.admin;
  await kube.apply(tenant.credentials());
  await platform.lendWorkloadCluster(CLUSTER);
  await terminal.type(`HCLOUD_SSH_KEY=admin clusterctl generate cluster demo --config out/clusterctl.yaml \\
    --kubernetes-version v1.34.3 --control-plane-machine-count 1 --worker-machine-count 0 | kubectl apply -f -`);
  await untilNodes(kube, 1);
  await platform.finishKubeadmInit();
  await own.kubectl(['label', 'nodes', '--all', 'node-role.kubernetes.io/control-plane=']);
  await untilAllReady(kube);

  await platform.installInWorkloadCluster();
  cpSync(own.kubeconfigPath, join(terminal.folder, 'demo.kubeconfig'));
  const writes = cloud.writes.length;
  await terminal.follow('how-to/let-a-cluster-manage-itself', 'Move');
  assert.equal(cloud.writes.length, writes);
  await terminal.type('kubectl scale machinedeployment demo-cloud --replicas 1');
  await untilNodes(own, 2);
  await untilAllReady(own);
  say('The cluster has added a node to itself');

  await assert.rejects(terminal.type('kubectl delete cluster demo'), /is the management cluster itself/);
  cpSync(kube.kubeconfigPath, join(terminal.folder, 'target.kubeconfig'));
  await terminal.follow('how-to/back-up-and-restore', 'Move to another management cluster');
  await untilAllReady(kube);
  await terminal.use(sandbox.management).follow('how-to/delete-a-cluster', 'Delete the Cluster');
  assert.deepEqual(leftAtHetzner(tenant), []);
  say('It could not delete itself, and was deleted from elsewhere with nothing left');

  await terminal.type('clusterctl delete --infrastructure hetzner');
  await terminal.follow('how-to/uninstall', 'Remove the operator');
  await terminal.follow('how-to/uninstall', 'Remove the CRDs');
  assert.doesNotMatch(await kube.kubectl(['get', 'crd,clusterroles,priorityclasses']), /hetzner|caph/);
} finally {
  await sandbox.stop();
}
