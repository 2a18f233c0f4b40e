import assert from 'node:assert/strict';
import { Secret } from '../../../operator/objects.ts';
import { HybridCluster } from '../../harness/hybrid.ts';
import { csiDriver, Pod, statefulSet, storageClass } from '../../harness/kubernetes/storage.ts';
import { PodRunner } from '../../harness/pod-runner.ts';
import type { Sandbox } from '../../harness/sandbox.ts';
import { untilServed } from '../../harness/services.ts';
import { say, type Terminal } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';
import { SHOW_DECISIONS, terminalFor, WORKLOAD } from './stage.ts';

const NODE_COLUMNS = 'NAME:.metadata.name,PROVIDER ID:.spec.providerID,ADDRESSES:.status.addresses[*].address';

export async function runHybrid(sandbox: Sandbox): Promise<void> {
  say(
    '5. A hybrid cluster: a cloud control plane behind a private load balancer, routes off, a cloud and a dedicated worker.',
  );
  await sandbox.startWorkload('hybrid');
  for (const program of sandbox.workload.podPrograms) program.start();
  const terminal = terminalFor(sandbox);
  const hybrid = new HybridCluster(sandbox, await sandbox.addTenant('hybrid'));
  const { cloud, robot } = hybrid.tenant;
  hybrid.tenant.joinsUninitialized = true;
  const loadBalancerDefaults = { 'use-private-ip': 'true' };
  await hybrid.apply({ cloudProvider: { mode: 'Builtin', loadBalancerDefaults, volumes: { enabled: true } } });
  await hybrid.untilReady();
  await hybrid.untilCertified();
  const [network, balancer] = [cloud.networks.list[0], cloud.loadBalancers.list[0]];
  await until("the load balancer's target", () => balancer?.targets.length);
  assert(network && balancer && !balancer.public_net.enabled && network.routes.length === 0);
  for (const kind of ['hetznerclusters', 'hcloudmachines', 'hetznerbaremetalhosts']) {
    await terminal.type(`kubectl -n hybrid get ${kind}`);
  }
  await terminal.type(
    'kubectl -n hybrid get hetznercluster demo -o jsonpath=\'{.status.controlPlaneLoadBalancer}{"\\n"}\'',
  );
  await terminal.type(SHOW_DECISIONS);
  const subnets = network.subnets.map(({ type, ip_range }) => `${ip_range} (${type})`).join(' and ');
  say(`The network has the subnets ${subnets}, and no routes.`);
  say(`The cluster took ${cloud.log.length} Cloud and ${robot.log.length} Robot requests.`);
  await showCloudProvider(sandbox, terminal);
  await showVolume(sandbox, terminal, hybrid);
}

async function showCloudProvider({ workload: { admin } }: Sandbox, terminal: Terminal): Promise<void> {
  say('6. That cluster has no cloud controller and no Hetzner credential. The operator has initialised its Nodes.');
  await terminal.type(`${WORKLOAD} get events --field-selector=reason=Synced`);
  await terminal.type(`${WORKLOAD} get nodes -o custom-columns='${NODE_COLUMNS}'`);
  await terminal.type(`${WORKLOAD} get secrets --all-namespaces`);
  assert.deepEqual(await admin.client.list(Secret), []);

  say('7. A Service of type LoadBalancer gets its addresses.');
  await terminal.type(`${WORKLOAD} create service loadbalancer web --tcp=80:8080`);
  await untilServed(admin, 'web');
  await terminal.type(`${WORKLOAD} get service web`);
  await terminal.type(`${WORKLOAD} get events --field-selector=involvedObject.kind=Service`);
}

async function showVolume(
  sandbox: Sandbox,
  terminal: Terminal,
  { tenant, cloudMachines }: HybridCluster,
): Promise<void> {
  say("8. A StatefulSet's claim gets a volume, on the server of its pod. The cluster still has no token.");
  const [{ admin }, [, worker]] = [sandbox.workload, cloudMachines];
  const server = tenant.cloud.servers.named(worker);
  await new PodRunner(sandbox).addNode(worker, server);
  await admin.apply(csiDriver(), storageClass(), statefulSet('db'));
  await until('the pod to run', async () => (await admin.get(Pod, 'db-0')).status.phase === 'Running');
  await terminal.type(`${WORKLOAD} get persistentvolumeclaims,volumeattachments`);
  const [volume] = tenant.cloud.volumes.list;
  assert(volume && volume.server === server?.id);
  assert.deepEqual(await admin.client.list(Secret), []);
  say(`At Hetzner, volume ${volume.id} has ${volume.size} GB and is attached to ${worker}.`);
}
