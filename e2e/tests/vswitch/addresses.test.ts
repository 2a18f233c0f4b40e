import { describe, expect, test } from '@jest/globals';
import { Cluster, Namespace } from '../../../api/cluster-api.ts';
import { FAILOVER_STATE_ANNOTATION } from '../../../api/failover-ip.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../../api/hetzner-ip-range.ts';
import { MOVE_LABEL, PAUSED_ANNOTATION, PERMANENT_ERROR_ANNOTATION } from '../../../api/names.ts';
import { CLUSTER, cluster, host, hostName, infrastructure, provisionedByCaph } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';
import { addressOf, claim, onVSwitch } from '../../harness/vswitch.ts';

// The life of ranges and of the addresses in them. The servers are listings alone: an address comes before any reboot.

const sandbox = useSandbox({ collectsGarbage: true });

const range = (name: string, vSwitchID: number, cidr: string) =>
  infrastructure('HetznerIPRange', name, { vSwitchID, cidr });

test.concurrent("a range's life: it fills, a second serves the next host, and only a covered one can go", async () => {
  const tenant = await sandbox.addTenant();
  const { kube, namespace } = tenant;
  const { id } = await onVSwitch(tenant, { ipRange: '10.0.16.0/29', onLinkRange: '10.0.16.0/24' });
  const first = `${id}-10.0.16.0-29`;
  const free = (name: string) =>
    sandbox.operator.metric('capi_hetzner_ip_range_free_addresses', `"${namespace}"`, `"${name}"`);
  await until('the gauge', async () => (await free(first)) === 5);

  const five = Array.from({ length: 5 }, () => tenant.listServer());
  await kube.apply(five.flatMap((server) => claim(server)));
  const addresses = await Promise.all(five.map((server) => addressOf(tenant, server)));
  expect(new Set(addresses)).toEqual(new Set(['10.0.16.2', '10.0.16.3', '10.0.16.4', '10.0.16.5', '10.0.16.6']));
  await kube.until(HetznerIPRange, first, ({ status }) => status?.used === 5 && status.free === 0);
  expect(await free(first)).toBe(0);

  const sixth = tenant.listServer();
  await kube.apply(claim(sixth));
  await kube.untilReason(HetznerBareMetalHost, hostName(sixth), 'NoFreeAddress');
  expect(tenant.robot.requests(new RegExp(`^POST /(reset|boot)/${sixth.number}`))).toEqual([]);
  await kube.apply(range('second', id, '10.0.16.8/29'));
  expect(await addressOf(tenant, sixth)).toBe('10.0.16.10');
  await kube.untilReason(HetznerIPRange, 'second', 'OnLink', 'OnLink');

  await kube.delete(HetznerIPRange, 'second');
  const inUse = await kube.untilReason(HetznerIPRange, 'second', 'AddressesInUse');
  expect(inUse).toMatchObject({ status: 'False', message: expect.stringContaining(hostName(sixth)) });
  const seventh = tenant.listServer();
  await kube.apply(claim(seventh));
  await kube.untilReason(HetznerBareMetalHost, hostName(seventh), 'NoFreeAddress');

  await kube.apply(range('wider', id, '10.0.16.0/28'));
  await kube.untilGone(HetznerIPRange, 'second');
  expect(await addressOf(tenant, sixth)).toBe('10.0.16.10');
  expect(await addressOf(tenant, seventh)).toMatch(/^10\.0\.16\.(8|11)$/);
});

test.concurrent('a range that earlier hosts or cloud servers cannot reach says so, and still allocates', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  const cloudNetworks = [{ id: 7, ip: '10.0.16.0', mask: 30, gateway: '10.0.16.1' }];
  const { id } = await onVSwitch(tenant, { ipRange: undefined }, { cloudNetworks });
  await kube.apply(range('apart', id, '10.0.1.0/24'), range('astray', 1, '10.0.2.0/24'));

  await kube.untilReason(HetznerIPRange, 'apart', 'OutsideOnLinkRange', 'OnLink');
  await kube.untilReason(HetznerIPRange, 'apart', 'NotCoupled', 'ReachableFromCloud');
  await kube.untilReason(HetznerIPRange, 'astray', 'NoClusterOnVSwitch', 'OnLink');
  for (const expected of ['10.0.16.2', '10.0.1.2']) {
    const server = tenant.listServer();
    await kube.apply(claim(server));
    expect(await addressOf(tenant, server)).toBe(expected);
  }
});

test.concurrent("a range that overlaps another namespace's gives out nothing, until that one goes", async () => {
  const [other, tenant] = [await sandbox.addTenant(), await sandbox.addTenant()];
  const { id } = await onVSwitch(tenant);
  const name = `${id}-10.0.16.0-24`;
  await other.kube.apply(
    // The same Robot login makes it a neighbour on the vSwitch.
    tenant.credentials(),
    cluster(),
    infrastructure('HetznerIPAddress', `${id}-10.0.16.2`, { vSwitchID: id, address: '10.0.16.2', hostName: 'gone' }),
    range('newer', id, '10.0.16.0/22'),
  );

  const { message } = await tenant.kube.untilReason(HetznerIPRange, name, 'RangeConflict');
  expect(message).toContain(`${other.namespace}/newer`);
  await other.kube.untilReady(HetznerIPRange, 'newer');
  const server = tenant.listServer();
  await tenant.kube.apply(claim(server));
  const waiting = await tenant.kube.untilReason(HetznerBareMetalHost, hostName(server), 'NoFreeAddress');
  expect(waiting.message).toContain(`${name} overlaps`);

  await other.kube.untilReason(HetznerIPAddress, `${id}-10.0.16.2`, 'HostNotFound');
  await other.kube.delete(Namespace, other.namespace);
  await other.kube.untilGone(Namespace, other.namespace);
  await tenant.kube.untilReady(HetznerIPRange, name);
  expect(await addressOf(tenant, server)).toBe('10.0.16.2');
});

test.concurrent('a namespace without the Robot login blocks no host, range, address, failover address or vSwitch', async () => {
  const [stranger, tenant] = [await sandbox.addTenant(), await sandbox.addTenant()];
  const { kube, robot } = tenant;
  const server = tenant.listServer();
  const controlPlaneFailoverIP = sandbox.surroundings.nextAddress();
  robot.failoverIPs.add(controlPlaneFailoverIP, tenant.listServer(), { routedTo: null });
  const vSwitch = { vlanID: 4010, ipRange: '10.0.16.0/24' };
  const [squatter] = cluster({ controlPlaneFailoverIP });
  const record = { cluster: `${stranger.namespace}/${CLUSTER}`, loginDigest: '', calledAt: [] };
  squatter.metadata.annotations = { [FAILOVER_STATE_ANNOTATION]: JSON.stringify(record), [PAUSED_ANNOTATION]: '' };
  // Knowing the webservice user is not having the login.
  await stranger.kube.apply(stranger.credentials({ 'hetzner-robot-user': robot.user }), squatter);
  await kube.apply(cluster({ controlPlaneFailoverIP, vSwitch }));
  const { id } = (await kube.untilReady(HetznerCluster, CLUSTER)).status.vSwitch;

  const [copy, , machine] = provisionedByCaph(tenant.namespace, 'squatter', server);
  machine.spec.providerID = `hrobot://${server.number}`;
  const unclean = { hetznerClusterRef: '', isClean: false, vSwitch: { id, vlanID: 4010, ip: '10.0.16.3' } };
  const forged = [
    copy,
    machine,
    host(stranger.listServer(), { status: unclean }),
    range('wider', id, '10.0.16.0/22'),
    infrastructure('HetznerIPAddress', `${id}-10.0.16.2`, { vSwitchID: id, address: '10.0.16.2', hostName: 'gone' }),
    cluster({ vSwitch: { id, ipRange: '10.0.16.0/24' } }, 'borrower')[0],
  ];
  for (const { metadata } of forged) metadata.annotations = { ...metadata.annotations, [PAUSED_ANNOTATION]: '' };
  await stranger.kube.apply(forged);

  await kube.apply(claim(server));
  expect(await addressOf(tenant, server)).toBe('10.0.16.2');
  await kube.until(HetznerIPRange, `${id}-10.0.16.0-24`, ({ status }) => status.used === 1 && status.free === 252);
  await kube.untilReady(HetznerIPRange, `${id}-10.0.16.0-24`);
  await until('the boot into rescue', () => robot.requests(/^POST \/reset/).length > 0);
  await kube.delete(Cluster, CLUSTER);
  await kube.untilGone(HetznerCluster, CLUSTER);
  expect((await kube.get(HetznerBareMetalHost, hostName(server))).spec.consumerRef).toBeUndefined();
  expect([...robot.vSwitches.all.values()]).toMatchObject([{ isCancelled: true }]);
});

test.concurrent('a namespace with the Robot login keeps its address, with no cluster and through a rotation', async () => {
  const [neighbour, tenant] = [await sandbox.addTenant(), await sandbox.addTenant()];
  const { kube, robot } = tenant;
  const { id } = await onVSwitch(tenant);
  const { metadata, ...login } = tenant.credentials();
  await neighbour.kube.apply(
    { ...login, metadata: { ...metadata, labels: { [MOVE_LABEL]: '' } } },
    infrastructure('HetznerIPAddress', `${id}-10.0.16.2`, { vSwitchID: id, address: '10.0.16.2', hostName: 'gone' }),
  );
  await kube.until(HetznerIPRange, `${id}-10.0.16.0-24`, ({ status }) => status?.free === 252);
  await kube.patch(Cluster, CLUSTER, { spec: { paused: true } });
  await kube.untilReason(HetznerCluster, CLUSTER, 'Paused', 'Paused');
  robot.password = `${robot.password}-rotated`;
  await kube.apply(tenant.credentials());
  await kube.patch(Cluster, CLUSTER, { spec: { paused: false } });

  const server = tenant.listServer();
  await kube.apply(claim(server));
  expect(await addressOf(tenant, server)).toBe('10.0.16.3');
});

test.concurrent('a pin is kept for its host, even a free one, and cannot be had twice', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  await onVSwitch(tenant);
  const [pinned, plain, late] = [tenant.listServer(), tenant.listServer(), tenant.listServer()];
  const [pinnedHost = [], ...itsMachine] = claim(pinned, { vSwitchIP: '10.0.16.2' });
  await kube.apply(pinnedHost, claim(plain));
  expect(await addressOf(tenant, plain)).toBe('10.0.16.3');
  await kube.apply(itsMachine);
  expect(await addressOf(tenant, pinned)).toBe('10.0.16.2');

  await kube.apply(claim(late, { vSwitchIP: '10.0.16.3' }));
  const taken = await kube.untilReason(HetznerBareMetalHost, hostName(late), 'VSwitchIPTaken');
  expect(taken.message).toContain(hostName(plain));
  await kube.patch(HetznerBareMetalHost, hostName(late), { spec: { vSwitchIP: '10.0.16.1' } });
  await kube.untilReason(HetznerBareMetalHost, hostName(late), 'VSwitchIPInvalid');
  await kube.patch(HetznerBareMetalHost, hostName(late), { spec: { vSwitchIP: '10.0.16.99' } });
  expect(await addressOf(tenant, late)).toBe('10.0.16.99');
});

test.concurrent("a host's record stays when it is deleted, and comes back when it is forced out", async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  const { id } = await onVSwitch(tenant);
  const server = tenant.listServer();
  await kube.apply(claim(server));
  const name = `${id}-${await addressOf(tenant, server)}`;
  const { metadata } = await kube.untilReady(HetznerIPAddress, name);
  expect(metadata.ownerReferences).toBeUndefined();

  await kube.delete(HetznerIPAddress, name);
  await kube.untilReason(HetznerIPAddress, name, 'AddressInUse');
  await kube.patch(HetznerIPAddress, name, { metadata: { finalizers: null } });
  const again = await kube.until(HetznerIPAddress, name, (record) => record.metadata.uid !== metadata.uid);
  expect(again.spec.hostName).toBe(hostName(server));
});

test.concurrent('when ipRange moves, hosts keep their addresses and the cluster names them; it can move back', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  const { id } = await onVSwitch(tenant);
  const moveTo = (ipRange: string) => kube.patch(HetznerCluster, CLUSTER, { spec: { vSwitch: { ipRange } } });
  const untilOutside = async (server) => {
    const { message } = await kube.untilReason(HetznerCluster, CLUSTER, 'HostsOutsideRange', 'HostsInVSwitchRange');
    expect(message.match(/host-\d+/g)).toEqual([hostName(server)]);
  };
  const [first, second, third] = [tenant.listServer(), tenant.listServer(), tenant.listServer()];
  await kube.apply(claim(first));
  expect(await addressOf(tenant, first)).toBe('10.0.16.2');

  await moveTo('10.0.32.0/24');
  await untilOutside(first);
  await kube.apply(claim(second));
  expect(await addressOf(tenant, second)).toBe('10.0.32.2');

  await moveTo('10.0.16.0/24');
  await kube.untilReady(HetznerIPRange, `${id}-10.0.16.0-24`);
  await untilOutside(second);
  await kube.apply(claim(third));
  expect(await Promise.all([first, second, third].map((server) => addressOf(tenant, server)))).toEqual([
    '10.0.16.2',
    '10.0.32.2',
    '10.0.16.3',
  ]);

  await kube.apply(range('covering', id, '10.0.32.0/24'));
  await kube.untilReason(HetznerCluster, CLUSTER, 'InRange', 'HostsInVSwitchRange');
  await kube.delete(HetznerIPRange, 'covering');
  await untilOutside(second);
});

test.concurrent("an unclean host's address stays taken, for every cluster, and holds up no cluster or range", async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  const { id } = await onVSwitch(tenant);
  const unclean = (ip: string) => {
    const status = {
      hetznerClusterRef: '',
      errorType: 'permanent error',
      isClean: false,
      vSwitch: { id, vlanID: 4010, ip },
    };
    const written = host(tenant.listServer(), { status });
    written.metadata.annotations = { [PERMANENT_ERROR_ANNOTATION]: '' };
    return written;
  };
  const [recorded, unrecorded] = [unclean('10.0.16.2'), unclean('10.0.16.3')];
  const record = { vSwitchID: id, address: '10.0.16.2', hostName: recorded.metadata.name };
  await kube.apply(recorded, unrecorded, infrastructure('HetznerIPAddress', `${id}-10.0.16.2`, record));
  await kube.untilReady(HetznerIPAddress, `${id}-10.0.16.2`);

  await kube.delete(Cluster, CLUSTER);
  // The Cluster goes last, and until then would take its successor's objects with it.
  await kube.untilGone(Cluster, CLUSTER);
  await kube.untilGone(HetznerIPRange, `${id}-10.0.16.0-24`);
  await kube.untilReason(HetznerIPAddress, `${id}-10.0.16.2`, 'KeptForUncleanHost');

  const [next, pinned] = [tenant.listServer(), tenant.listServer()];
  await kube.apply(cluster({ vSwitch: { id, ipRange: '10.0.16.0/24' } }), claim(next));
  expect(await addressOf(tenant, next)).toBe('10.0.16.4');
  await kube.apply(claim(pinned, { vSwitchIP: '10.0.16.3' }));
  const { message } = await kube.untilReason(HetznerBareMetalHost, hostName(pinned), 'VSwitchIPTaken');
  expect(message).toContain(unrecorded.metadata.name);
});

test.concurrent('a running node whose record of its address was lost gets it back from the HetznerIPAddress', async () => {
  const tenant = await sandbox.addTenant();
  const server = tenant.listServer();
  const { id } = await onVSwitch(tenant, {}, { members: new Map([[server.number, 'ready']]) });
  await tenant.kube.apply(
    infrastructure('HetznerIPAddress', `${id}-10.0.16.7`, {
      vSwitchID: id,
      address: '10.0.16.7',
      hostName: hostName(server),
    }),
    provisionedByCaph(tenant.namespace, 'worker', server),
  );

  expect(await addressOf(tenant, server)).toBe('10.0.16.7');
});

test.concurrent('a pin whose adoption was cut short can still be corrected', async () => {
  const tenant = await sandbox.addTenant();
  const server = tenant.listServer();
  const { id } = await onVSwitch(tenant, {}, { members: new Map([[server.number, 'ready']]) });
  const objects = provisionedByCaph(tenant.namespace, 'worker', server, { vSwitchIP: '10.0.16.11' });
  objects[0].spec.status.vSwitch = { id, vlanID: 4010, adopted: true };
  const record = { vSwitchID: id, address: '10.0.16.12', hostName: hostName(server) };
  await tenant.kube.apply(infrastructure('HetznerIPAddress', `${id}-10.0.16.12`, record), objects);

  await tenant.kube.untilGone(HetznerIPAddress, `${id}-10.0.16.12`);
  expect(await addressOf(tenant, server)).toBe('10.0.16.11');
});

describe('with the operator killed again and again', () => {
  test('hosts that are claimed at once each get one address of their own', async () => {
    const tenant = await sandbox.addTenant();
    const { kube } = tenant;
    await onVSwitch(tenant);
    const servers = Array.from({ length: 12 }, () => tenant.listServer());
    await sandbox.operator.stop();
    await kube.apply(servers.flatMap((server) => claim(server)));

    for (const count of [1, 4, 8]) {
      sandbox.operator.start();
      await until(`${count} records`, async () => (await kube.list(HetznerIPAddress)).length >= count);
      await sandbox.operator.stop();
    }
    sandbox.operator.start();

    const held = await Promise.all(servers.map(async (one) => `${hostName(one)} ${await addressOf(tenant, one)}`));
    const records = await kube.list(HetznerIPAddress);
    expect(records.map(({ spec }) => `${spec.hostName} ${spec.address}`).sort()).toEqual(held.sort());
    expect(new Set(records.map(({ spec }) => spec.address)).size).toBe(12);
  });
});
