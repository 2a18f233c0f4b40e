import { expect, jest, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerBareMetalMachineTemplate } from '../../../api/hetzner-bare-metal-machine-template.ts';
import { HOST_LABEL_PREFIX } from '../../../api/names.ts';
import { untilClaimed, untilSays } from '../../harness/fixtures/pool.ts';
import {
  cluster,
  host,
  hostName,
  INSTALL_IMAGE,
  infrastructure,
  machineDeployment,
  provisionedByCaph,
} from '../../harness/manifests.ts';
import { Terminal } from '../../harness/terminal.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox({ operator: { flags: ['--sync-period=2s'] } });

async function untilMetric({ namespace }, name, rest) {
  const line = `${name}{namespace="${namespace}",${rest}`;
  await until(line, async () => (await (await fetch(sandbox.operator.metricsUrl)).text()).includes(line));
}

test.concurrent('a machine takes its failure domain, then another and says so, and a cancelled server last', async () => {
  const tenant = await sandbox.addTenant();
  const servers = [{ datacenter: 'HEL1-DC2' }, {}, { datacenter: 'HEL1-DC2', isCancelled: true }].map((fields) =>
    tenant.listServer(fields),
  );
  await tenant.kube.apply(
    cluster(),
    servers.map((server) => host(server)),
  );
  const claimed = [];
  for (const name of ['a', 'b', 'c']) {
    await tenant.kube.apply(tenant.bareMetalMachine(name, {}, { failureDomain: 'hel1' }));
    claimed.push(await untilClaimed(tenant, name));
  }
  expect(claimed).toEqual(servers.map(hostName));
  await tenant.kube.untilEvent('FailureDomainNotHonoured');
  expect(await tenant.kube.events('FailureDomainNotHonoured')).toMatchObject([
    { involvedObject: { name: 'b' }, message: expect.stringContaining('is in fsn1, not in hel1') },
  ]);
});

test.concurrent('with no host to take, a machine counts the causes, and takes the first that is freed', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  const [cordoned, labels] = [tenant.listServer(), { pool: 'a' }];
  await kube.apply(
    cluster(),
    host(cordoned, { cordoned: true }, labels),
    host(tenant.listServer(), { cordoned: true }, labels),
    host(tenant.listServer(), { serviceMode: true }, labels),
    host({ number: 7 }, {}, labels),
    host(tenant.listServer()),
    tenant.bareMetalMachine('worker', { hostSelector: { matchLabels: labels } }),
  );
  expect((await kube.untilReason(HetznerBareMetalMachine, 'worker', 'NoAvailableHost')).message).toBe(
    "No host of this namespace is free for it: 2 cordoned, 1 in service mode, 1 not listed in the cluster's Robot account, 1 not matching spec.hostSelector",
  );
  await kube.untilReason(HetznerBareMetalHost, 'host-7', 'ServerNotFound', 'Stalled');
  await untilMetric(tenant, 'capi_hetzner_hosts', 'state="unlisted"} 1');
  await untilMetric(tenant, 'capi_hetzner_hosts_available', 'product="AX42",location="fsn1"} 1');

  await kube.patch(HetznerBareMetalHost, hostName(cordoned), { spec: { cordoned: false } });
  expect(await untilClaimed(tenant, 'worker')).toBe(hostName(cordoned));
  expect(tenant.robot.requests(/^GET \/server\/7$/)).toEqual([]);
});

test.concurrent('a server whose entry in Robot cannot be read is not called unlisted, and spoils only itself', async () => {
  const tenant = await sandbox.addTenant();
  const [odd, sound] = [tenant.listServer({ ipv4: 7 }), tenant.listServer()];
  await tenant.kube.apply(cluster(), host(odd), host(sound), tenant.bareMetalMachine('worker'));
  expect(await untilClaimed(tenant, 'worker')).toBe(hostName(sound));
  const { status } = await tenant.kube.until(HetznerBareMetalHost, hostName(odd), (one) =>
    /unusable/.test(JSON.stringify(one.status)),
  );
  expect(status.robot).toBeUndefined();
});

test.concurrent("free hosts show Robot's view, from one listing, and an outage changes none of it", async () => {
  const tenant = await sandbox.addTenant();
  const { kube, robot } = tenant;
  const server = tenant.listServer({ product: 'Dell PowerEdge™ DX182', datacenter: 'NBG1-DC3' });
  const name = hostName(server);
  await kube.apply(host(server, {}, { product: 'mine' }));
  await kube.untilReason(HetznerBareMetalHost, name, 'NoRobotLogin', 'ListedInRobot');
  await kube.apply(cluster());
  const { metadata, status } = await kube.until(HetznerBareMetalHost, name, ({ status }) => status.robot);
  expect(status.robot).toEqual({
    listed: true,
    product: server.product,
    location: 'nbg1',
    datacenter: 'nbg1-dc3',
    cancelled: false,
    paidUntil: '2030-01-31',
  });
  expect(metadata.labels).toEqual({
    product: 'mine',
    [`${HOST_LABEL_PREFIX}product`]: 'Dell-PowerEdge-DX182',
    [`${HOST_LABEL_PREFIX}location`]: 'nbg1',
    [`${HOST_LABEL_PREFIX}datacenter`]: 'nbg1-dc3',
  });
  expect(await kube.kubectl(['get', 'hbmh', '--output=wide'])).toMatch(/DX182 +nbg1 +false +2030-01-31/);
  expect(new Set(robot.log.map(({ line }) => line))).toEqual(new Set(['GET /server']));

  await kube.apply(tenant.credentials({ 'hetzner-robot-password': 'wrong' }));
  await kube.untilReason(HetznerBareMetalHost, name, 'RobotCredentialsInvalid', 'ListedInRobot');
  expect((await kube.untilReady(HetznerBareMetalHost, name)).status.robot).toEqual(status.robot);
});

test.concurrent('a cancellation under a running node gives one Warning and a metric, and the node stays', async () => {
  const tenant = await sandbox.addTenant();
  const server = tenant.listServer();
  await tenant.kube.apply(cluster(), provisionedByCaph(tenant.namespace, 'worker', server));
  await tenant.kube.untilReady(HetznerBareMetalMachine, 'worker');
  server.isCancelled = true;
  expect((await tenant.kube.untilEvent('ServerCancelled')).message).toContain('paid until 2030-01-31');
  await untilMetric(
    tenant,
    'capi_hetzner_host_cancelled',
    `host="${hostName(server)}",machine="worker",paid_until="2030-01-31"} 1`,
  );

  await tenant.kube.patch(HetznerBareMetalHost, hostName(server), { spec: { cordoned: true } });
  await tenant.kube.untilReason(HetznerBareMetalHost, hostName(server), 'Provisioned');
  expect(await tenant.kube.events('ServerCancelled')).toHaveLength(1);
  expect(tenant.robot.writes).toEqual([]);
});

test("the manual's command reads all free hosts, and selectors and the template's capacity follow", async () => {
  const tenant = await sandbox.addTenant('default');
  const { kube } = tenant;
  const [small, large, larger] = [tenant.addServer(), tenant.addServer(), tenant.addServer()];
  for (const [index, { hardware }] of [large, larger].entries()) {
    Object.assign(hardware, { memoryMiB: 128_700 * (index + 1), gpus: ['AD104GL [RTX 4000 SFF Ada Generation]'] });
    for (const disk of hardware.disks) disk.reportedWwn = `eui.${disk.wwn.slice(2)}`;
  }
  const atLeast = (key, bound) => ({ key: HOST_LABEL_PREFIX + key, operator: 'gt', values: [String(bound - 1)] });
  const hostSelector = { matchExpressions: [atLeast('memory-gb', 128), atLeast('nvme-disks', 2)] };
  const inUse = tenant.listServer();
  await kube.apply(
    cluster(),
    provisionedByCaph(tenant.namespace, 'running', inUse),
    [small, large, larger].map(({ listing }) => host(listing)),
    infrastructure('HetznerBareMetalMachineTemplate', 'large', {
      template: { spec: { installImage: INSTALL_IMAGE, hostSelector } },
    }),
  );
  await kube.untilReason(HetznerBareMetalMachineTemplate, 'large', 'HardwareNotRead', 'CapacityKnown');

  jest.spyOn(console, 'log').mockImplementation(() => {});
  await new Terminal(`${sandbox.surroundings.folder}/home`)
    .use(sandbox.management)
    .follow('how-to/add-servers', 'Read every free host');
  for (const server of [small, large, larger]) {
    await kube.until(
      HetznerBareMetalHost,
      hostName(server.listing),
      ({ metadata }) => metadata.labels[`${HOST_LABEL_PREFIX}gpus`],
    );
    await untilSays(tenant, server, 'Available');
  }
  expect((await kube.get(HetznerBareMetalHost, hostName(inUse))).metadata.annotations).toBeUndefined();
  const { status } = await kube.until(
    HetznerBareMetalMachineTemplate,
    'large',
    ({ status }) => status.capacity?.memory === '127800Mi',
  );
  expect(status).toMatchObject({ capacity: { cpu: '16', 'nvidia.com/gpu': '1' }, nodeInfo: { architecture: 'amd64' } });

  await kube.patch(HetznerBareMetalHost, hostName(larger.listing), { spec: { cordoned: true } });
  await kube.apply(tenant.bareMetalMachine('worker', { hostSelector }));
  expect(await untilClaimed(tenant, 'worker')).toBe(hostName(large.listing));

  const [bootstrap, second, owner] = tenant.bareMetalMachine('second', { hostSelector }, { deployment: 'pool' });
  second.metadata.annotations = { 'cluster.x-k8s.io/cloned-from-name': 'large' };
  const infrastructureRef = { kind: HetznerBareMetalMachineTemplate.kind, name: 'large' };
  await kube.apply(
    machineDeployment('pool', 1, { template: { spec: { infrastructureRef } } }),
    bootstrap,
    second,
    owner,
  );
  const full = await kube.untilReason(HetznerBareMetalMachineTemplate, 'large', 'PoolCannotGrow', 'CapacityAvailable');
  expect(full.message).toContain('second gets no server (NoAvailableHost)');
});
