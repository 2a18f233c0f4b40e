import { expect, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { ABANDON_ANNOTATION, HOST_ANNOTATION, PERMANENT_ERROR_ANNOTATION } from '../../../api/names.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import {
  cluster,
  host,
  hostName,
  INSTALL_IMAGE,
  provisionedByCaph,
  SSH_SPEC,
  secret,
  wwnOf,
} from '../../harness/manifests.ts';
import type { ListedServer } from '../../harness/robot/servers.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';
import { claim } from '../../harness/vswitch.ts';

// Which machine gets which host, and what a fleet of hosts asks of Robot.

const sandbox = useSandbox();

async function tenantWithCluster() {
  const tenant = await sandbox.addTenant();
  await tenant.kube.apply(cluster());
  return tenant;
}

function listServers(tenant: Tenant, length: number) {
  return Array.from({ length }, () => tenant.listServer());
}

function leftByCaph({ namespace }: Tenant, servers: ListedServer[]) {
  return servers.flatMap((server) => provisionedByCaph(namespace, `worker-${server.number}`, server));
}

async function untilAllSay({ kube }: Tenant, servers: ListedServer[], reason: string) {
  for (const server of servers) await kube.untilReason(HetznerBareMetalHost, hostName(server), reason);
}

async function hostOf({ kube }: Tenant, machine: string) {
  const isHeld = ({ spec }) => spec.consumerRef?.name === machine;
  return (await until('a claim', async () => (await kube.list(HetznerBareMetalHost)).find(isHeld))).metadata.name;
}

test.concurrent('a RAID pool does not choose a free host with one disk', async () => {
  const tenant = await tenantWithCluster();
  const [named, inspected, fitting] = listServers(tenant, 3);
  const status = { hetznerClusterRef: '', hardwareDetails: { storage: [{ wwn: wwnOf(inspected), sizeGB: 480 }] } };
  await tenant.kube.apply(host(named), host(inspected, { rootDeviceHints: { minSizeGB: 400 }, status }));
  await tenant.kube.apply(tenant.bareMetalMachine('raid', { installImage: { ...INSTALL_IMAGE, swraid: 1 } }));

  const { message } = await tenant.kube.untilReason(HetznerBareMetalMachine, 'raid', 'NoAvailableHost');
  expect(message).toContain('do not suit swraid');
  await tenant.kube.apply(host(fitting, { rootDeviceHints: { raid: { wwn: [wwnOf(fitting), wwnOf(fitting, 1)] } } }));
  expect(await hostOf(tenant, 'raid')).toBe(hostName(fitting));
});

test.concurrent('a machine claims only what its selector matches, and no host in maintenance', async () => {
  const tenant = await tenantWithCluster();
  const { kube } = tenant;
  const [small, large] = listServers(tenant, 2);
  await kube.apply(host(small, {}, { ram: '64' }), host(large, { maintenanceMode: true }, { ram: '256' }));
  const matchExpressions = [{ key: 'ram', operator: 'Gt', values: ['100'] }];
  await kube.apply(tenant.bareMetalMachine('worker', { hostSelector: { matchExpressions } }));

  const { message } = await kube.untilReason(HetznerBareMetalMachine, 'worker', 'NoAvailableHost');
  expect(message).toBe('No host of this namespace is free for it: 1 in maintenance, 1 not matching spec.hostSelector');
  await kube.patch(HetznerBareMetalHost, hostName(large), { spec: { maintenanceMode: false } });
  expect(await hostOf(tenant, 'worker')).toBe(hostName(large));
});

test.concurrent.each([
  [
    'HostSelectorInvalid',
    'worker',
    { hostSelector: { matchExpressions: [{ key: 'db', operator: 'NotIn', values: [] }] } },
  ],
  ['SSHPortInvalid', 'worker', { sshSpec: { ...SSH_SPEC, portAfterInstallImage: 70_000 } }],
  [
    'InstallImageInvalid',
    'worker',
    { installImage: { ...INSTALL_IMAGE, partitions: INSTALL_IMAGE.partitions.toReversed() } },
  ],
  ['NodeNameTooLong', 'w'.repeat(61), {}],
  ['NodeNameInvalid', 'md-v1.34-abcde', {}],
])('%s stops a machine before it claims a host', async (reason, name, spec) => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.order(spec, name);

  await fixture.kube.untilReason(HetznerBareMetalMachine, name, reason);
  expect((await fixture.kube.get(HetznerBareMetalHost, fixture.hostName)).spec.consumerRef).toBeUndefined();
});

test.concurrent('bootstrap data that is not text claims no host, until it is corrected', async () => {
  const fixture = await HostFixture.set(sandbox);
  const installImage = { ...INSTALL_IMAGE, image: { ...INSTALL_IMAGE.image, name: 'unused' } };
  await fixture.kube.apply(fixture.tenant.bareMetalMachine('worker', { installImage }, { bootstrapData: '#\0c\0l\0' }));

  await fixture.kube.untilReason(HetznerBareMetalMachine, 'worker', 'BootstrapDataInvalid');
  expect([(await fixture.readHost()).spec.consumerRef, fixture.tenant.robot.writes]).toEqual([undefined, []]);

  await fixture.kube.apply(secret('worker-bootstrap', { value: '#cloud-config' }));
  expect((await fixture.kube.untilEvent('FieldOverridden')).message).toContain('so path is used');
});

test.concurrent('a host that fails after each install gives way to a free one, and is quarantined with a reason', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { kube, tenant, server } = fixture;
  const fail = async (name, spec = {}) => {
    await fixture.order(spec, name);
    await kube.untilReason(HetznerBareMetalMachine, name, 'CloudInitFailed');
    await fixture.deleteMachine(name);
  };
  server.cloudInitFailure = 'Input/output error';
  await fail('first');

  const spare = tenant.listServer();
  await kube.apply(host(spare));
  await fixture.order({}, 'second');
  expect(await hostOf(tenant, 'second')).toBe(hostName(spare));

  await fail('third');
  await fail('fourth');
  const { message } = await fixture.untilHostSays('CloudInitFailed');
  expect(message).toMatch(/Input\/output error.*3 failures in a row.*remove the annotation/);
  await fixture.order({}, 'fifth');
  expect((await kube.untilReason(HetznerBareMetalMachine, 'fifth', 'NoAvailableHost')).message).toContain(
    'quarantined',
  );

  server.cloudInitFailure = undefined;
  await fixture.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await fixture.untilRunning('fifth');
  expect(await fixture.hostState()).not.toHaveProperty('errorType');
});

test.concurrent.each([
  ['ServerNotFound', ({ robot }, { number }) => robot.servers.delete(number)],
  ['ServerHasNoIPv4', (_tenant, listing) => (listing.ipv4 = null)],
  ['RebootTimedOut', (_tenant, listing) => (listing.resetTypes = ['man'])],
])('%s is a permanent error that outlasts the machine', async (reason, spoil) => {
  const fixture = await HostFixture.set(sandbox);
  // The cached listing still shows a sound server when the machine claims it.
  await fixture.kube.untilReason(HetznerBareMetalHost, fixture.hostName, 'Ready', 'ListedInRobot');
  spoil(fixture.tenant, fixture.server.listing);
  await fixture.order();
  await fixture.kube.untilReason(HetznerBareMetalMachine, 'worker', reason);
  await fixture.kube.untilEvent('HetznerBareMetalMachineWillBeRemediated');

  await fixture.deleteMachine();
  await fixture.untilHostSays(reason);
  expect(fixture.server.history).toEqual([]);
  await fixture.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await fixture.untilHostState(({ errorType }) => !errorType);
});

test.concurrent("a copy of a host in another namespace neither reboots nor cleans up the original's server", async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  const { kube } = await sandbox.addTenant(`z-${fixture.tenant.namespace}`);
  await kube.apply(
    fixture.tenant.secrets(),
    cluster(),
    provisionedByCaph(kube.namespace, 'copy', fixture.server.listing),
  );
  await kube.untilReady(HetznerBareMetalMachine, 'copy');

  await kube.delete(HetznerBareMetalMachine, 'copy');
  await kube.untilReason(HetznerBareMetalHost, fixture.hostName, 'DuplicateServer');
  await kube.annotate(HetznerBareMetalHost, fixture.hostName, ABANDON_ANNOTATION);
  await kube.untilGone(HetznerBareMetalMachine, 'copy');
  expect(fixture.tenant.robot.writes).toEqual([]);
});

test.concurrent('ten hosts share a refused password: one failed login, a condition on each, and work resumes', async () => {
  const tenant = await sandbox.addTenant();
  const servers = listServers(tenant, 10);
  await tenant.kube.apply(tenant.credentials({ 'hetzner-robot-password': 'outdated' }), cluster());
  await tenant.kube.apply(leftByCaph(tenant, servers));

  await untilAllSay(tenant, servers, 'RobotCredentialsInvalid');
  expect(tenant.robot.log.map(({ status }) => status)).toEqual([401]);

  await tenant.kube.apply(tenant.credentials());
  await untilAllSay(tenant, servers, 'Provisioned');
});

test.concurrent('twenty hosts share one listing, and every caller pauses when Robot limits', async () => {
  const tenant = await tenantWithCluster();
  const { kube, robot } = tenant;
  const reads = () => robot.requests(/^GET \/server/).map(({ line, status }) => `${line} ${status}`);
  const servers = listServers(tenant, 20);
  await kube.apply(leftByCaph(tenant, servers));
  await untilAllSay(tenant, servers, 'Provisioned');
  expect(reads()).toEqual(['GET /server 200']);

  // Others have spent the allowance. The listing lacks these servers, so the first is read directly.
  robot.limits['GET /server'] = 1;
  const [first, second, ...claimed] = listServers(tenant, 5);
  await kube.apply(leftByCaph(tenant, [first]));
  await untilAllSay(tenant, [first], 'RateLimitExceeded');
  await kube.apply(leftByCaph(tenant, [second]), ...claimed.map((server) => claim(server)));
  await untilAllSay(tenant, [second], 'RateLimitExceeded');
  for (const server of claimed) await kube.untilReason(HetznerBareMetalMachine, hostName(server), 'RateLimitExceeded');

  expect(reads()).toEqual(['GET /server 200', `GET /server/${first.number} 403`]);
  await untilAllSay(tenant, servers, 'Provisioned');
});

// Last, and alone: it kills the operator. Two that run at once each see the other's writes late.
test('with a lagging cache and a restart straight after a claim, hosts and machines pair off one to one', async () => {
  const tenant = await tenantWithCluster();
  const { kube } = tenant;
  const rival = await sandbox.launchOperator({ flags: [`--namespace=${tenant.namespace}`] });
  const names = ['a', 'b', 'c', 'd', 'e', 'f'];
  await kube.apply(names.flatMap((name) => tenant.bareMetalMachine(name)));
  for (const name of names) await kube.untilReason(HetznerBareMetalMachine, name, 'NoAvailableHost');

  const hosts = listServers(tenant, 4).map((server) => host(server));
  await Promise.all([
    kube.apply(hosts),
    until('a claim', async () => (await kube.list(HetznerBareMetalHost)).some(({ spec }) => spec.consumerRef)).then(
      () => sandbox.operator.restart(),
    ),
  ]);

  const pairs = async () => ({
    byHosts: (await kube.list(HetznerBareMetalHost)).map(
      ({ metadata, spec }) => `${spec.consumerRef?.name} ${metadata.name}`,
    ),
    byMachines: (await kube.list(HetznerBareMetalMachine)).flatMap(({ metadata }) => {
      const named = metadata.annotations?.[HOST_ANNOTATION]?.split('/')[1];
      return named ? `${metadata.name} ${named}` : [];
    }),
  });
  await until('the losers to let go', async () => {
    const { byHosts, byMachines } = await pairs();
    expect(byHosts.sort()).toEqual(byMachines);
    return true;
  });
  await rival.stop();
  const claims = (await kube.events('HostClaimed')).map(({ message }) => message);
  expect(claims).toEqual([...new Set(claims)]);
});
