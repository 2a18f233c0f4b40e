import { Cluster } from '../../api/cluster-api.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { CloudSimulator } from '../sandbox/cloud/cloud.ts';
import type { SimulatedBalancer } from '../sandbox/cloud/load-balancers.ts';
import { CLUSTER, cluster } from '../sandbox/manifests.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Tenant } from '../sandbox/tenant.ts';
import { until } from '../sandbox/until.ts';

// What the tests of a cluster's cloud resources share.

export const NETWORK = { hcloudNetwork: { enabled: true } };
export const SSH_RULE = { direction: 'in', protocol: 'tcp', port: '22', sourceIPs: ['198.51.100.0/24'] };

export function balanced(fields: object = {}): object {
  return { controlPlaneEndpoint: { host: '', port: 443 }, controlPlaneLoadBalancer: { region: 'fsn1', ...fields } };
}

export const EVERYTHING = {
  ...NETWORK,
  ...balanced(),
  hcloudPlacementGroups: [{ name: 'cp' }],
  hcloudFirewalls: [{ name: 'ssh', rules: [SSH_RULE] }],
};

export async function readyCluster(sandbox: Sandbox, spec: object): Promise<Tenant> {
  const tenant = await sandbox.addTenant();
  await tenant.kube.apply(cluster(spec));
  await tenant.kube.untilReady(HetznerCluster, CLUSTER);
  return tenant;
}

export async function deleteCluster({ kube }: Tenant): Promise<void> {
  await kube.delete(Cluster, CLUSTER);
  await kube.untilGone(HetznerCluster, CLUSTER);
}

/** Networks, load balancers, placement groups and firewalls. */
export function counts({ networks, loadBalancers, placementGroups, firewalls }: CloudSimulator): number[] {
  return [networks, loadBalancers, placementGroups, firewalls].map(({ all }) => all.size);
}

/** Server IDs and addresses. */
export function untilTargets(balancer: SimulatedBalancer, expected: (number | string)[]): Promise<unknown> {
  return until(`the targets ${expected.join()}`, () => {
    const targets = balancer.targets.map(({ server, ip }) => server?.id ?? ip?.ip);
    if (targets.map(String).sort().join() === expected.map(String).sort().join()) return true;
    throw new Error(`they are ${targets.join()}`);
  });
}

/** Waits until the operator has listed `path` twice more, so that it has acted on what was there before. */
export async function untilListedTwice(cloud: CloudSimulator, path: string): Promise<void> {
  const lists = (): number => cloud.log.filter((entry) => entry.method === 'GET' && entry.path === path).length;
  const before = lists();
  await until(`two lists of ${path}`, () => lists() >= before + 2);
}
