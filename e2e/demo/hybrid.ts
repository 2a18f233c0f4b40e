import assert from 'node:assert/strict';
import { HybridCluster } from '../sandbox/hybrid.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { say } from '../sandbox/terminal.ts';
import { until } from '../sandbox/until.ts';
import { SHOW_DECISIONS, terminalFor } from './stage.ts';

export async function playHybrid(sandbox: Sandbox): Promise<void> {
  say(
    '5. A hybrid cluster: a cloud control plane behind a private balancer, routes off, a cloud and a dedicated worker.',
  );
  await sandbox.startWorkload('hybrid');
  const terminal = terminalFor(sandbox);
  const hybrid = new HybridCluster(sandbox, await sandbox.addTenant('hybrid'));
  const { cloud, robot } = hybrid.tenant;
  await hybrid.apply();
  await hybrid.untilReady();
  await hybrid.untilCertified();
  const [network, balancer] = [cloud.networks.list[0], cloud.loadBalancers.list[0]];
  await until("the balancer's target", () => balancer?.targets.length);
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
}
