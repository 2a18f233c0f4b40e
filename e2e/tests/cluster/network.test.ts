import { expect } from '@jest/globals';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import {
  addControlPlanes,
  changeSpec,
  counts,
  NETWORK,
  neighbourOf,
  readyCluster,
  SSH_RULE,
} from '../../harness/fixtures/cluster.ts';
import { CLUSTER, cloudMachine, cluster } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox({ operator: { flags: ['--sync-period=2s'] } });

test.concurrent('a vSwitch that cannot be coupled says why, and a network that another cluster uses stays', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, cloud, robot } = tenant;
  const vSwitch = robot.vSwitches.add({ cloudNetworks: [{ id: 7, ip: '10.7.0.0', mask: 24, gateway: '10.7.0.1' }] });
  await kube.apply(cluster({ ...NETWORK, vSwitch: { id: vSwitch.id, ipRange: '10.0.0.0/25' } }));
  expect((await kube.untilReason(HetznerCluster, CLUSTER, 'SubnetInvalid')).message).toContain('vSwitch.ipRange');
  await kube.patch(HetznerCluster, CLUSTER, { spec: { vSwitch: { ipRange: '10.0.16.0/24' } } });
  await kube.untilReason(HetznerCluster, CLUSTER, 'VSwitchCoupledElsewhere');
  vSwitch.cloudNetworks = [];
  await kube.untilReady(HetznerCluster, CLUSTER);

  const { kube: guest } = await neighbourOf(sandbox, tenant);
  await guest.apply(
    cluster({ hcloudNetwork: { enabled: true, id: cloud.networks.list[0].id } }, 'guest'),
    cloudMachine('node', {}, { clusterName: 'guest' }),
  );
  await guest.untilReady(HCloudMachine, 'node');
  // Its machine uses the network all the same.
  await guest.delete(HetznerCluster, 'guest');
  await kube.delete(Cluster, CLUSTER);
  expect((await kube.untilReason(HetznerCluster, CLUSTER, 'NetworkInUse')).message).toContain('guest');
  await guest.delete(Cluster, 'guest');
  await kube.untilGone(HetznerCluster, CLUSTER);
  expect([cloud.networks.list, vSwitch.cloudNetworks]).toEqual([[], []]);
});

test.concurrent('firewalls follow membership with no request, and they and placement groups follow the spec', async () => {
  const spelt = { ...SSH_RULE, sourceIPs: ['2001:DB8:0:0::/48', '10.0.0.0/8'] };
  const hcloudFirewalls = [
    { name: 'all', rules: [spelt] },
    { name: 'API servers', appliesTo: 'ControlPlane' },
  ];
  const tenant = await readyCluster(sandbox, {
    hcloudFirewalls,
    hcloudPlacementGroups: [{ name: 'a' }, { name: 'b' }],
  });
  const { kube, cloud } = tenant;
  const guarding = (name) => cloud.firewalls.on(cloud.servers.named(name)).map((firewall) => firewall.name);
  await kube.apply(cloudMachine('worker', { placementGroupName: 'a' }));
  await addControlPlanes(tenant, 'cp');
  await kube.untilReady(HCloudMachine, 'worker');
  expect([guarding('cp'), guarding('worker')]).toEqual([['demo-all', 'demo-API servers'], ['demo-all']]);
  expect(cloud.requests(/^(POST|PUT) \/firewalls/)).toHaveLength(2);

  await changeSpec(tenant, { hcloudFirewalls: [{ name: 'all', appliesTo: 'Workers' }], hcloudPlacementGroups: null });
  expect([guarding('cp'), guarding('worker')]).toEqual([[], ['demo-all']]);
  expect(cloud.firewalls.list).toMatchObject([{ rules: [] }]);
  expect(cloud.placementGroups.list).toMatchObject([{ name: 'demo-a' }]);
  await changeSpec(tenant, { hcloudFirewalls: null });
  await kube.delete(Machine, 'worker');
  await until('all to go', () => counts(cloud).join() === '0,0,0,0');
});
