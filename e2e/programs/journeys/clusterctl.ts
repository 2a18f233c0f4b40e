// The hybrid flavour's how-to, a move and a restore, with the real clusterctl and Cluster API's real controllers.
import assert from 'node:assert/strict';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../../api/hetzner-ip-address.ts';
import { Secret } from '../../../operator/objects.ts';
import { CLUSTER, hostName } from '../../harness/manifests.ts';
import { say } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';
import { leftAtHetzner, Platform, untilAllReady, untilNodes } from './platform.ts';
import { validateUserData } from './user-data.ts';

const platform = new Platform();
const { sandbox, terminal } = platform;

try {
  await platform.start();
  const { tenant } = platform;
  const { kube, cloud, robot } = tenant;
  const server = tenant.addServer();
  tenant.listServer({ name: 'old-database', isCancelled: true });
  await platform.lendWorkloadCluster(CLUSTER);

  await platform.buildTutorialCluster();
  await untilAllReady(kube);
  await terminal.follow('how-to/create-from-a-flavour', 'Watch it come up');
  await until('three certificates', async () => {
    const requests = await sandbox.workload.admin.kubectl(['get', 'csr']);
    return requests.match(/Approved,Issued/g)?.length === 3;
  });
  await terminal.follow('how-to/create-from-a-flavour', 'Check the certificates');
  await validateUserData(terminal, tenant);
  await until(
    'every Machine to run',
    async () =>
      (await kube.kubectl(['get', 'machines', '--output=jsonpath={.items[*].status.phase}'])) ===
      'Running Running Running',
  );
  const secrets = await sandbox.workload.admin.client.list(Secret);
  assert.deepEqual(new Set(secrets.map(({ type }) => type)), new Set(['bootstrap.kubernetes.io/token']));
  say("Every Machine is Running, with no cloud controller, and no Secret in the workload cluster but kubeadm's tokens");
  await terminal.follow('how-to/create-from-a-flavour', 'Expose a Service');
  const [, balancer] = cloud.loadBalancers.list;
  assert.equal(balancer?.targets.length, 3);

  await terminal.follow('how-to/add-servers', 'Add cloud servers');
  await untilNodes(kube, 5);
  assert.equal(cloud.servers.list.length, 4);
  await terminal.type('kubectl get machines\nkubectl scale machinedeployment demo-cloud --replicas 1');
  await untilNodes(kube, 3);
  assert.equal(cloud.servers.list.length, 2);
  await untilAllReady(kube);
  await until("the Service's targets", () => balancer.targets.length === 3);
  say('Scaled from one cloud worker to three and back, and the servers followed');

  say('A second management cluster');
  const target = await platform.startAnother('target');
  cpSync(target.admin.kubeconfigPath, join(terminal.folder, 'target.kubeconfig'));
  const activity = (): unknown => [cloud.writes.length, robot.writes.length, server.history.length];
  const beforeMove = activity();
  await terminal.follow('how-to/back-up-and-restore', 'Move to another management cluster');
  await untilAllReady(target.admin);
  await untilNodes(target.admin, 3);
  await target.admin.untilReason(HetznerCluster, CLUSTER, 'Ready', 'CloudProviderReady');
  assert.deepEqual(activity(), beforeMove);
  assert.equal((await target.admin.list(HetznerIPAddress)).length, 1);
  const kinds = 'clusters,hetznerclusters,hetznerbaremetalhosts,hetzneripranges,hetzneripaddresses,secrets';
  assert.equal(await kube.kubectl(['get', kinds, '--output=name']), '');
  say('The move wrote nothing to Hetzner, ran nothing on the host, and left nothing behind');
  terminal.use(target);
  await terminal.type('clusterctl describe cluster demo\nkubectl get hetznerbaremetalhosts,hetzneripaddresses');

  await terminal.follow('how-to/back-up-and-restore', 'Back up');
  await Promise.all([sandbox.operators.at(-1)?.stop(), target.stop()]);
  await terminal.use(sandbox.management).follow('how-to/back-up-and-restore', 'Restore');
  await untilAllReady(kube);
  await untilNodes(kube, 3);
  assert.deepEqual(activity(), beforeMove);
  say('The second management cluster is lost, and its backup is restored in the first, with no write to Hetzner');

  await terminal.follow('how-to/create-from-a-flavour', 'Delete the cluster');
  assert.deepEqual(leftAtHetzner(tenant), []);
  assert.equal((await kube.get(HetznerBareMetalHost, hostName(server.listing))).spec.consumerRef, undefined);
  await terminal.type('kubectl get hetznerbaremetalhosts,secrets');
  say('Nothing is left at Hetzner, and the host is free');
} finally {
  await sandbox.stop();
}
