import { expect, test } from '@jest/globals';
import { Cluster } from '../../api/cluster-api.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { CLUSTER, cloudMachine, cluster } from '../sandbox/manifests.ts';
import { useSandbox } from '../sandbox/testing.ts';
import { until } from '../sandbox/until.ts';
import { counts, deleteCluster, EVERYTHING, readyCluster, untilTargets } from './scene.ts';

const sandbox = useSandbox({ operator: { flags: ['--sync-period=2s'] } });

test.concurrent('a cluster with its own endpoint is provisioned and deleted with no Cloud request', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, cloud } = tenant;
  await kube.apply(cluster());

  const { status } = await kube.untilReady(HetznerCluster, CLUSTER);
  expect(status.failureDomains).toEqual([{ name: 'fsn1', controlPlane: true }]);
  await kube.until(Cluster, CLUSTER, ({ status }) => status?.initialization?.infrastructureProvisioned);

  await deleteCluster(tenant);
  expect(cloud.log).toEqual([]);
});

test.concurrent('a cloud cluster gets one of each resource, reports them, and leaves nothing behind', async () => {
  const tenant = await readyCluster(sandbox, EVERYTHING);
  const { kube, cloud } = tenant;
  expect(counts(cloud)).toEqual([1, 1, 1, 1]);
  const [[network], [balancer], [group]] = [cloud.networks.list, cloud.loadBalancers.list, cloud.placementGroups.list];
  expect([network.name, group.name]).toEqual(['demo', 'demo-cp']);
  expect(balancer.name).toMatch(/^demo-kube-apiserver-\w{5}$/);
  expect(balancer.services).toMatchObject([{ protocol: 'tcp', listen_port: 443, destination_port: 6443 }]);

  await kube.apply(cloudMachine('cp', { placementGroupName: 'cp' }, { isControlPlane: true }));
  const server = await until('the server', () => cloud.servers.named('cp'));
  await untilTargets(balancer, [server.id]);
  const { spec, status } = await kube.until(
    HetznerCluster,
    CLUSTER,
    ({ status }) =>
      status.networkStatus.attachedServers.length &&
      status.hcloudPlacementGroups[0].servers.length &&
      status.controlPlaneLoadBalancer.targets.length,
  );
  expect(spec.controlPlaneEndpoint).toEqual({ host: balancer.public_net.ipv4.ip, port: 443 });
  expect(status.networkStatus).toEqual({ id: network.id, ipRange: '10.0.0.0/16', attachedServers: [server.id] });
  expect(status.hcloudPlacementGroups).toEqual([{ id: group.id, name: 'cp', type: 'spread', servers: [server.id] }]);
  expect(status.controlPlaneLoadBalancer).toEqual({
    id: balancer.id,
    ipv4: balancer.public_net.ipv4.ip,
    ipv6: balancer.public_net.ipv6.ip,
    internalIP: balancer.private_net[0].ip,
    protected: false,
    proxyProtocolEnabled: false,
    targets: [{ type: 'server', serverID: server.id }],
  });

  await deleteCluster(tenant);
  expect(counts(cloud)).toEqual([0, 0, 0, 0]);
});
