import { expect } from '@jest/globals';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { HetznerIPRange } from '../../../api/hetzner-ip-range.ts';
import { HTTP_CHECK_ANNOTATION, PROXY_PROTOCOL_ANNOTATION } from '../../../api/load-balancer.ts';
import { CONTROL_PLANE_LABEL, PAUSED_ANNOTATION } from '../../../api/names.ts';
import {
  addControlPlanes,
  balanced,
  changeSpec,
  counts,
  EVERYTHING,
  NETWORK,
  ports,
  readyCluster,
  SSH_RULE,
  untilListedTwice,
  untilTargets,
} from '../../harness/fixtures/cluster.ts';
import { CLUSTER, cloudMachine, host, hostName, provisionedByCaph } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox({ operator: { flags: ['--sync-period=2s'] } });

const subnet = (ip_range) => ({ type: 'cloud', network_zone: 'eu-central', ip_range });

test.concurrent('with routes off and no kubeadm conditions, three control planes become private targets', async () => {
  const tenant = await readyCluster(sandbox, { ...NETWORK, ...balanced({ publicInterface: false }) });
  const { kube, cloud } = tenant;
  const [balancer] = cloud.loadBalancers.list;
  await kube.apply(cloudMachine('worker'));
  const ids = await addControlPlanes(tenant, 'a', 'b', 'c');
  await untilTargets(balancer, ids);
  expect(balancer.targets.map((target) => target.use_private_ip)).toEqual([true, true, true]);
  expect([balancer.public_net.enabled, cloud.networks.list[0].routes]).toEqual([false, []]);
  expect((await kube.get(HetznerCluster, CLUSTER)).spec.controlPlaneEndpoint.host).toBe(balancer.private_net[0].ip);

  // Hetzner would not drop the target of a server that stays.
  cloud.servers.named('a').protection.delete = true;
  await kube.delete(Machine, 'a');
  await untilTargets(balancer, ids.slice(1));
});

test.concurrent('a control plane stops getting traffic when its drain begins, unless no other is ready', async () => {
  const { kube, cloud } = await readyCluster(sandbox, balanced());
  await kube.apply(...['old', 'new'].map((name) => cloudMachine(name, {}, { isControlPlane: true })));
  await until('both servers', () => cloud.servers.list.length === 2);
  const [[balancer], [old, next]] = [
    cloud.loadBalancers.list,
    ['old', 'new'].map((name) => cloud.servers.named(name).id),
  ];
  await untilTargets(balancer, [old, next]);
  // Cluster API deletes the infrastructure machine only after the drain, and after the etcd member has gone.
  await kube.patch(Machine, 'old', {
    metadata: { finalizers: ['example.com/drain'] },
    spec: { infrastructureRef: { name: 'held' } },
  });
  await kube.until(Machine, 'old', ({ metadata }) => metadata.finalizers.length === 2);
  await kube.delete(Machine, 'old');
  await untilListedTwice(cloud, '/load_balancers');
  expect(cloud.requests(/remove_target$/)).toEqual([]);

  await kube.patch(Machine, 'new', { status: { conditions: [{ type: 'Ready', status: 'True' }] } }, 'status');
  await untilTargets(balancer, [next]);
  expect((await kube.get(HCloudMachine, 'old')).metadata.deletionTimestamp).toBeUndefined();
});

test.concurrent("a dedicated control plane's one vSwitch address is its target, before it is provisioned", async () => {
  const vSwitch = { vlanID: 4010, ipRange: '10.0.16.0/24' };
  const tenant = await readyCluster(sandbox, { ...NETWORK, ...balanced({ publicInterface: false }), vSwitch });
  const { kube, cloud, robot } = tenant;
  const [[balancer], [network], [id]] = [cloud.loadBalancers.list, cloud.networks.list, robot.vSwitches.all.keys()];
  expect(network.subnets[1]).toMatchObject({ type: 'vswitch', ip_range: vSwitch.ipRange, vswitch_id: id });
  await kube.untilReason(HetznerIPRange, `${id}-10.0.16.0-24`, 'Coupled', 'ReachableFromCloud');

  const server = tenant.addServer();
  const letInstallerGoOn = server.holdInstaller();
  await kube.apply(host(server.listing), tenant.bareMetalMachine('cp', {}, { isControlPlane: true }));
  await until('the installer', () => server.isInstallerHeld, 170_000);
  const { ip } = (await kube.get(HetznerBareMetalHost, hostName(server.listing))).spec.status.vSwitch;
  await untilTargets(balancer, [ip]);
  letInstallerGoOn();
  const { status } = await kube.untilReady(HetznerBareMetalMachine, 'cp');
  expect(status.addresses).toContainEqual({ type: 'InternalIP', address: ip });

  await kube.delete(Machine, 'cp');
  await untilTargets(balancer, []);
});

test.concurrent('a control plane whose host object is lost keeps its target until its machine goes', async () => {
  const tenant = await readyCluster(sandbox, balanced({ targetAddressFamily: 'ipv4' }));
  const { kube, cloud } = tenant;
  const [[balancer], server] = [cloud.loadBalancers.list, tenant.listServer()];
  const objects = provisionedByCaph(tenant.namespace, 'cp', server);
  objects.at(-1).metadata.labels = { [CONTROL_PLANE_LABEL]: '' };
  await kube.apply(objects);
  await untilTargets(balancer, [server.ipv4]);

  await kube.annotate(HetznerBareMetalHost, hostName(server), PAUSED_ANNOTATION);
  await kube.untilReason(HetznerBareMetalHost, hostName(server), 'Paused', 'Paused');
  await kube.patch(HetznerBareMetalHost, hostName(server), { metadata: { finalizers: null } });
  await kube.delete(HetznerBareMetalHost, hostName(server));
  await untilListedTwice(cloud, '/load_balancers');
  expect(cloud.requests(/remove_target$/)).toEqual([]);

  await kube.patch(Cluster, CLUSTER, { status: { controlPlane: { desiredReplicas: 0 } } }, 'status');
  await kube.delete(Machine, 'cp');
  await untilTargets(balancer, []);
});

test.concurrent('an IPv6 subnet that the host does not use gives no target', async () => {
  const tenant = await readyCluster(sandbox, balanced());
  const [balancer] = tenant.cloud.loadBalancers.list;
  const [plain, dual] = [tenant.listServer(), tenant.listServer()];
  for (const [name, server] of Object.entries({ plain, dual })) {
    const [claimed, bootstrap, machine, owner] = provisionedByCaph(tenant.namespace, name, server);
    owner.metadata.labels = { [CONTROL_PLANE_LABEL]: '' };
    if (server === dual) claimed.spec.status.hardwareDetails.nics.push({ name: 'eth0', ip: `${dual.ipv6Net}2/64` });
    await tenant.kube.apply(claimed, bootstrap, machine, owner);
  }
  await untilTargets(balancer, [plain.ipv4, dual.ipv4, `${dual.ipv6Net}2`]);

  await changeSpec(tenant, { controlPlaneLoadBalancer: { targetAddressFamily: 'ipv4' } });
  await untilTargets(balancer, [plain.ipv4, dual.ipv4]);
  await tenant.kube.patch(HetznerCluster, CLUSTER, {
    spec: { controlPlaneLoadBalancer: { targetAddressFamily: 'ipv6' } },
  });
  expect((await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'TargetUnreachable')).message).toContain('plain');
  await untilTargets(balancer, [plain.ipv4, `${dual.ipv6Net}2`]);
});

test.concurrent("the load balancer follows its spec, and a switch waits for the control planes' annotations", async () => {
  const extraServices = [
    { listenPort: 8132, destinationPort: 8133 },
    { protocol: 'http', listenPort: 80 },
  ];
  const tenant = await readyCluster(sandbox, balanced({ extraServices }));
  const { kube, cloud } = tenant;
  const [balancer] = cloud.loadBalancers.list;
  expect(ports(balancer)).toEqual([80, 443, 8132]);
  await untilTargets(balancer, await addControlPlanes(tenant, 'cp'));
  expect(balancer.targets[0].use_private_ip).toBe(false);

  const properties = { type: 'lb21', algorithm: 'least_connections', name: 'front' };
  await changeSpec(tenant, { controlPlaneLoadBalancer: { ...properties, extraServices: [{ listenPort: 8132 }] } });
  expect(balancer).toMatchObject({
    name: 'front',
    load_balancer_type: { name: 'lb21' },
    algorithm: { type: 'least_connections' },
    services: [{ listen_port: 443 }, { listen_port: 8132, destination_port: 8132, health_check: { port: 8132 } }],
  });

  const healthCheck = { protocol: 'https', path: '/readyz', intervalSeconds: 5, statusCodes: ['200'] };
  await kube.patch(HetznerCluster, CLUSTER, {
    spec: { controlPlaneLoadBalancer: { enableProxyProtocol: true, healthCheck } },
  });
  await kube.untilReason(HetznerCluster, CLUSTER, 'WaitingToActivateProxyProtocol');
  expect(balancer.services[0]).toMatchObject({ proxyprotocol: false, health_check: { protocol: 'tcp' } });
  await kube.annotate(HCloudMachine, 'cp', PROXY_PROTOCOL_ANNOTATION, 'true');
  await kube.untilReason(HetznerCluster, CLUSTER, 'WaitingToActivateHTTPHealthCheck');
  expect(balancer.services[0]).toMatchObject({ proxyprotocol: true, health_check: { protocol: 'tcp' } });
  await kube.annotate(HCloudMachine, 'cp', HTTP_CHECK_ANNOTATION, 'true');
  expect((await kube.untilReady(HetznerCluster, CLUSTER)).status.controlPlaneLoadBalancer.proxyProtocolEnabled).toBe(
    true,
  );
  expect(balancer.services[0].health_check).toMatchObject({
    protocol: 'http',
    interval: 5,
    timeout: 4,
    http: { path: '/readyz', tls: true, status_codes: ['200'] },
  });

  await kube.patch(HetznerCluster, CLUSTER, {
    spec: { controlPlaneLoadBalancer: { extraServices: [{ listenPort: 443 }] } },
  });
  expect((await kube.untilReason(HetznerCluster, CLUSTER, 'ExtraServiceInvalid')).message).toContain('[0].listenPort');
  expect(ports(balancer)).toEqual([443, 8132]);
});

test.concurrent('no edit of the endpoint takes away the listener or the address that nodes dial', async () => {
  const tenant = await readyCluster(sandbox, { ...NETWORK, ...balanced() });
  const { kube, cloud } = tenant;
  const [balancer] = cloud.loadBalancers.list;
  const { controlPlaneEndpoint } = (await kube.get(HetznerCluster, CLUSTER)).spec;
  const refused = async (spec, reason) => {
    await kube.patch(HetznerCluster, CLUSTER, { spec });
    await kube.untilReason(HetznerCluster, CLUSTER, reason);
  };

  await changeSpec(tenant, { controlPlaneEndpoint: { port: 8443 } });
  expect(ports(balancer)).toEqual([443, 8443]);
  await changeSpec(tenant, { controlPlaneEndpoint: { port: null } });
  expect(ports(balancer)).toEqual([443, 6443, 8443]);
  await refused({ controlPlaneLoadBalancer: { extraServices: [{ listenPort: 443 }] } }, 'ExtraServiceInvalid');
  expect(balancer.services.map(({ destination_port }) => destination_port)).toEqual([6443, 6443, 6443]);

  const privately = { extraServices: null, publicInterface: false };
  await refused({ controlPlaneEndpoint: { host: '' }, controlPlaneLoadBalancer: privately }, 'PublicInterfaceInUse');
  expect(balancer.public_net.enabled).toBe(true);
  await kube.until(HetznerCluster, CLUSTER, ({ spec }) => spec.controlPlaneEndpoint.host === controlPlaneEndpoint.host);

  // A former port goes when it is deleted at Hetzner, and an extra service when it leaves the spec.
  balancer.services = balancer.services.filter(({ listen_port }) => listen_port !== 8443);
  const extraServices = [{ listenPort: 9443, destinationPort: 6443 }];
  await changeSpec(tenant, { controlPlaneLoadBalancer: { publicInterface: null, extraServices } });
  await changeSpec(tenant, { controlPlaneLoadBalancer: { extraServices: null } });
  expect(ports(balancer)).toEqual([443, 6443]);
});

test.concurrent('drift is repaired with Events, and what others added stays', async () => {
  const tenant = await readyCluster(sandbox, { ...EVERYTHING, ...balanced({ enableProxyProtocol: true }) });
  const { kube, cloud } = tenant;
  const [[network], [balancer], [firewall]] = [cloud.networks.list, cloud.loadBalancers.list, cloud.firewalls.list];
  const ids = await addControlPlanes(tenant, 'cp');
  await untilTargets(balancer, ids);
  const other = cloud.servers.add({ name: 'other' });
  const labels = [network, balancer, firewall].map((resource) => ({ ...resource.labels, team: 'a' }));

  for (const resource of [network, balancer, firewall]) resource.labels = { team: 'a' };
  network.subnets.push({ ...subnet('10.0.5.0/24'), gateway: '10.0.0.1' });
  balancer.targets = [{ type: 'server', server: { id: other.id }, use_private_ip: false }];
  balancer.services = [
    { ...balancer.services[0], proxyprotocol: false },
    { ...balancer.services[0], listen_port: 22 },
  ];
  Object.assign(balancer, { algorithm: { type: 'least_connections' }, private_net: [] });
  firewall.rules[0].source_ips = ['0.0.0.0/0'];
  cloud.placementGroups.all.clear();

  for (const reason of [
    'NetworkLabelled',
    'LoadBalancerServiceUpdated',
    'ChangeLoadBalancerAlgorithm',
    'FirewallRulesSet',
  ]) {
    await kube.untilEvent(reason);
  }
  await untilTargets(balancer, [other.id, ...ids]);
  await until('one of each', () => counts(cloud).join() === '1,1,1,1');
  expect([network, balancer, firewall].map((resource) => resource.labels)).toEqual(labels);
  expect([ports(balancer), balancer.services[0].proxyprotocol, network.subnets.length]).toEqual([[22, 443], true, 2]);
  expect(firewall.rules[0].source_ips).toEqual(SSH_RULE.sourceIPs);
});

test.concurrent('a deleted load balancer is made again, and the cluster says that its endpoint is lost', async () => {
  const { kube, cloud } = await readyCluster(sandbox, balanced());
  const { controlPlaneEndpoint } = (await kube.get(HetznerCluster, CLUSTER)).spec;
  cloud.loadBalancers.all.clear();
  await kube.untilReason(HetznerCluster, CLUSTER, 'ControlPlaneEndpointLost');
  expect(cloud.loadBalancers.list).toHaveLength(1);
  expect((await kube.get(HetznerCluster, CLUSTER)).spec.controlPlaneEndpoint).toEqual(controlPlaneEndpoint);
});
