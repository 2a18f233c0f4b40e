import { expect } from '@jest/globals';
import { Cluster } from '../../../api/cluster-api.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import {
  addControlPlanes,
  balanced,
  changeSpec,
  counts,
  deleteCluster,
  EVERYTHING,
  NETWORK,
  neighbourOf,
  ports,
  untilListedTwice,
  untilTargets,
} from '../../harness/fixtures/cluster.ts';
import { CLUSTER, cloudMachine, cluster } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';

const sandbox = useSandbox({ operator: { flags: ['--sync-period=2s'] } });

const CAPH_LABELS = { 'caph-cluster-demo': 'owned' };
const subnet = (ip_range) => ({ type: 'cloud', network_zone: 'eu-central', ip_range });

test.concurrent('a borrowed network, load balancer and vSwitch are left as they were found', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, cloud, robot } = tenant;
  const network = cloud.networks.add({
    name: 'shared',
    ip_range: '10.0.0.0/16',
    subnets: [subnet('10.0.9.0/24')],
    routes: [{ destination: '0.0.0.0/0', gateway: '10.0.9.2' }],
  });
  const services = [{ listen_port: 80, destination_port: 8080 }];
  const balancer = cloud.loadBalancers.add({ name: 'front', labels: { team: 'a' }, services });
  const before = JSON.stringify([network, balancer]);
  const vSwitch = { id: robot.vSwitches.add().id, ipRange: '10.0.16.0/24' };
  const hcloudNetwork = { enabled: true, id: network.id };
  await kube.apply(
    cluster({ hcloudNetwork, vSwitch, ...balanced({ name: 'front', extraServices: [{ listenPort: 80 }] }) }),
  );
  await kube.untilReason(HetznerCluster, CLUSTER, 'LoadBalancerPortTaken');
  await changeSpec(tenant, { controlPlaneLoadBalancer: { extraServices: null } });
  await untilTargets(balancer, await addControlPlanes(tenant, 'cp'));
  expect(network.subnets.map(({ ip_range }) => ip_range)).toEqual(['10.0.9.0/24', '10.0.16.0/24']);
  expect(ports(balancer)).toEqual([80, 443]);

  await kube.apply(cluster(balanced({ name: 'front' }), 'rival'), cluster(balanced({ name: 'back' }), 'astray'));
  await kube.untilReason(HetznerCluster, 'rival', 'LoadBalancerInUse');
  await kube.untilReason(HetznerCluster, 'astray', 'LoadBalancerNotFound');
  await kube.delete(Cluster, 'rival');
  await kube.untilGone(HetznerCluster, 'rival');

  await changeSpec(tenant, { controlPlaneLoadBalancer: { name: null } });
  await deleteCluster(tenant);
  expect(JSON.stringify([...cloud.networks.list, ...cloud.loadBalancers.list])).toBe(before);
});

test.concurrent('equal names in two namespaces share nothing', async () => {
  const first = await sandbox.addTenant();
  const second = await neighbourOf(sandbox, first);
  const { cloud } = first;
  await Promise.all([first, second].map(({ kube }) => kube.apply(cluster(EVERYTHING))));
  const [, { status }] = await Promise.all([first, second].map(({ kube }) => kube.untilReady(HetznerCluster, CLUSTER)));
  expect(counts(cloud)).toEqual([2, 2, 2, 2]);

  await deleteCluster(first);
  expect(counts(cloud)).toEqual([1, 1, 1, 1]);
  const left = [cloud.networks, cloud.loadBalancers].map(({ list }) => list[0].id);
  expect(left).toEqual([status.networkStatus.id, status.controlPlaneLoadBalancer.id]);
});

test.concurrent("CAPH's resources are taken over by their ties, with labels alone, and a namesake touches none", async () => {
  const tenant = await sandbox.addTenant();
  const { kube, cloud } = tenant;
  const labels = CAPH_LABELS;
  const network = cloud.networks.add({
    name: 'demo',
    labels,
    ip_range: '10.0.0.0/16',
    subnets: [subnet('10.0.0.0/24')],
  });
  const group = cloud.placementGroups.add({ name: 'demo-cp', labels });
  const server = cloud.servers.add({
    name: 'cp',
    labels: { ...labels, 'machine.caph-name': 'cp', machine_type: 'control_plane' },
    networks: [network.id],
    placement_group: group.id,
  });
  const balancer = cloud.loadBalancers.add({
    name: 'demo-kube-apiserver-x7k2p',
    labels,
    network: network.id,
    services: [{ listen_port: 443, destination_port: 6443 }],
    targets: [{ type: 'server', server: { id: server.id }, use_private_ip: true }],
  });
  const spec = { ...EVERYTHING, hcloudFirewalls: undefined };
  const namesake = await neighbourOf(sandbox, tenant);
  // It has the project's token, and so may own what has CAPH's label alone.
  await kube.apply(cluster({ ...spec, controlPlaneEndpoint: { host: balancer.public_net.ipv4.ip, port: 443 } })[0]);
  await namesake.kube.apply(cluster(spec));
  await namesake.kube.untilReason(HetznerCluster, CLUSTER, 'OwnershipUnproven');
  await deleteCluster(namesake);
  expect(cloud.writes).toEqual([]);

  await kube.apply(
    cloudMachine('cp', { providerID: `hcloud://${server.id}`, placementGroupName: 'cp' }, { isControlPlane: true }),
    cluster({ ...spec, controlPlaneEndpoint: { host: balancer.public_net.ipv4.ip, port: 443 } }),
  );
  await kube.untilReady(HetznerCluster, CLUSTER);
  await untilListedTwice(cloud, '/load_balancers');
  expect(new Set(cloud.writes.map(({ method, body }) => `${method} ${Object.keys(JSON.parse(body)).join()}`))).toEqual(
    new Set(['PUT labels']),
  );
  for (const each of [network, group, balancer])
    expect(each.labels['capi.syself.com/namespace']).toBe(tenant.namespace);
  await deleteCluster(tenant);
  expect(counts(cloud)).toEqual([0, 0, 0, 0]);
});

test.concurrent("a namesake with another project's token holds up neither a take-over nor a deletion", async () => {
  const [{ kube, cloud }, stranger] = [await sandbox.addTenant(), await sandbox.addTenant()];
  const labels = { 'caph-cluster-lone': 'owned' };
  const { id } = cloud.placementGroups.add({ name: 'lone-cp', labels });
  const network = cloud.networks.add({ name: 'lone', labels, ip_range: '10.0.0.0/16' });
  await stranger.kube.apply(cluster({ hcloudNetwork: { enabled: true, id: network.id } }, 'lone'));
  await kube.apply(cluster({ ...NETWORK, hcloudPlacementGroups: [{ name: 'cp' }] }, 'lone'));
  expect((await kube.untilReady(HetznerCluster, 'lone')).status.hcloudPlacementGroups).toMatchObject([{ id }]);
  await kube.delete(Cluster, 'lone');
  await kube.untilGone(HetznerCluster, 'lone');
  expect(counts(cloud)).toEqual([0, 0, 0, 0]);
});
