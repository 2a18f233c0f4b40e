// docs/install.md and docs/first-cluster.md, with the real clusterctl and Cluster API's real controllers.
import assert from 'node:assert/strict';
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import { Secret } from '../../operator/objects.ts';
import { secretText } from '../../operator/secrets.ts';
import { CLUSTER, hostName } from '../sandbox/manifests.ts';
import { say } from '../sandbox/terminal.ts';
import { until } from '../sandbox/until.ts';
import { leftAtHetzner, Platform, untilAllReady, untilNodes } from './platform.ts';
import { validateUserData } from './user-data.ts';

const platform = new Platform();
const { sandbox, terminal } = platform;
const step = (heading: string): Promise<string> => terminal.follow('first-cluster', heading);

const CLOUD_CONTROLLER = 'hcloud-cloud-controller-manager';
/** In place of the manifest that a user downloads. */
const CLOUD_CONTROLLER_MANIFEST = `apiVersion: apps/v1
kind: Deployment
metadata: {name: ${CLOUD_CONTROLLER}, namespace: kube-system}
spec:
  selector: {matchLabels: {app: ${CLOUD_CONTROLLER}}}
  template:
    metadata: {labels: {app: ${CLOUD_CONTROLLER}}}
    spec: {containers: [{name: ${CLOUD_CONTROLLER}, image: none}]}
`;

try {
  await platform.start();
  const { tenant } = platform;
  const { kube, cloud, robot } = tenant;
  const server = tenant.addServer();
  tenant.listServer({ name: 'old-database', isCancelled: true });
  await platform.lendWorkloadCluster(CLUSTER);

  await step('Store the credentials');
  await step('Store an SSH key (dedicated)');
  await step('List the hosts (dedicated)');
  await step('Choose the disks (dedicated)');
  await step('Create the cluster');
  await untilNodes(kube, 1, 3);
  await platform.finishKubeadmInit();
  await untilNodes(kube, 3);
  await untilAllReady(kube);
  await step('Watch it come up');
  await until('three certificates', async () => {
    const requests = await sandbox.workload.admin.kubectl(['get', 'csr']);
    return requests.match(/Approved,Issued/g)?.length === 3;
  });
  await step('Check the certificates');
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
  await step('Expose a Service');
  const [, balancer] = cloud.loadBalancers.list;
  assert.equal(balancer?.targets.length, 3);

  await step('Scale');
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
  await step('Move to another management cluster');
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

  await terminal.follow('hccm', 'Go back to it');
  writeFileSync(join(terminal.folder, 'ccm.yaml'), CLOUD_CONTROLLER_MANIFEST);
  await terminal.follow('hccm', 'Configure and start it');
  const copy = await sandbox.workload.admin.in('kube-system').until(Secret, 'hcloud', Boolean);
  assert.equal(Number(secretText(copy, 'network')), cloud.networks.list[0]?.id);
  await terminal.follow('hccm', 'Leave it');
  assert.deepEqual(activity(), beforeMove);
  say("The switch to Hetzner's cloud controller and back wrote nothing to Hetzner");

  await step('Delete the cluster');
  assert.deepEqual(leftAtHetzner(tenant), []);
  assert.equal((await target.admin.get(HetznerBareMetalHost, hostName(server.listing))).spec.consumerRef, undefined);
  await terminal.type('kubectl get hetznerbaremetalhosts,secrets');
  say('Nothing is left at Hetzner, and the host is free');
} finally {
  await sandbox.stop();
}
