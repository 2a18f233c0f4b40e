import { expect } from '@jest/globals';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HCloudMachineTemplate } from '../../../api/hcloud-machine-template.ts';
import { HCloudRemediation } from '../../../api/hcloud-remediation.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { CLUSTER_NAME_LABEL, REMEDIATE_MACHINE_ANNOTATION } from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { HealthCheck } from '../../harness/cluster-api/health-check.ts';
import { runToEnd } from '../../harness/command.ts';
import { tenantWithCluster, tenantWithManagedCluster } from '../../harness/fixtures/cluster.ts';
import { CLUSTER, cloudMachine, cluster, infrastructure, provisionedByCaph } from '../../harness/manifests.ts';
import { BUNDLE } from '../../harness/operator.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox({ operator: { flags: ['--sync-period=2s'] } });
const CREATE = /^POST \/servers$/;

test.concurrent('servers that all seem gone at once are not marked for replacement', async () => {
  const { kube, cloud } = await sandbox.addTenant();
  const checks = ['a', 'b', 'c'].map((name) => new HealthCheck(kube, HCloudRemediation, name));
  await kube.apply(cluster(), ...checks.map(({ name }) => cloudMachine(name, {}, { deployment: name })));
  for (const check of checks) {
    await kube.untilReady(HCloudMachine, check.name);
    await check.own();
    await check.report({ NodeHealthy: 'Unknown' });
  }
  for (const server of cloud.servers.list.toReversed()) cloud.servers.remove(server);
  await checks[0].request({ retryLimit: 0, timeout: '1s' });
  await checks[0].untilReason('TooManyUnhealthyMachines');
  for (const { name } of checks) {
    expect((await kube.untilReason(HCloudMachine, name, 'ServerNotFound')).message).toContain('Most machines');
    expect((await kube.get(Machine, name)).metadata.annotations).toBeUndefined();
  }
});

test.concurrent("labels follow the spec, a bad one is named, and others' labels stay", async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  await kube.apply(cloudMachine('a', { labels: { old: 'x' } }));
  await kube.untilReady(HCloudMachine, 'a');
  Object.assign(cloud.servers.named('a')?.labels ?? {}, { theirs: 'y' });

  await kube.patch(HCloudMachine, 'a', { spec: { labels: { old: null, fresh: 'two words' } } });
  expect((await kube.untilReason(HCloudMachine, 'a', 'LabelsInvalid')).message).toContain('spec.labels["fresh"]');
  await kube.patch(HCloudMachine, 'a', { spec: { labels: { fresh: 'z' } } });
  await kube.untilReady(HCloudMachine, 'a');
  expect(cloud.servers.named('a')?.labels).toMatchObject({ theirs: 'y', fresh: 'z' });
  expect(cloud.servers.named('a')?.labels).not.toHaveProperty('old');
});

test.concurrent("a cluster's only server, deleted by hand, has its Machine replaced", async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  await kube.apply(cloudMachine('a'));
  await kube.untilReady(HCloudMachine, 'a');
  cloud.servers.remove(cloud.servers.named('a'));
  await kube.until(Machine, 'a', ({ metadata }) => REMEDIATE_MACHINE_ANNOTATION in (metadata.annotations ?? {}));
  expect(cloud.requests(CREATE)).toHaveLength(1);
});

test.concurrent('a type that is to go in one location warns there, and is passed over once it has gone', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox, { controlPlaneRegions: ['fsn1', 'hel1'] });
  cloud.serverTypes.deprecate('cx23', 'fsn1', '2099-01-31T00:00:00Z');
  cloud.serverTypes.deprecate('cx33', 'hel1', '2020-01-31T00:00:00Z');
  const template = { template: { spec: { type: 'cx23', imageName: 'debian-13' } } };
  await kube.apply(
    cloudMachine('warned', {}, { failureDomain: 'fsn1' }),
    cloudMachine('spared', { type: 'cx33', fallbackTypes: ['cx23'] }, { failureDomain: 'hel1' }),
    infrastructure('HCloudMachineTemplate', 'pool', template, { labels: { [CLUSTER_NAME_LABEL]: CLUSTER } }),
  );
  for (const [resource, name] of [
    [HCloudMachine, 'warned'],
    [HCloudMachineTemplate, 'pool'],
  ]) {
    const { message } = await kube.untilReason(resource, name, 'ServerTypeDeprecated', 'ServerTypeCurrent');
    expect(message).toContain('cx23 in fsn1 after 2099-01-31');
    await Promise.all([kube.untilReady(resource, name), kube.untilEvent('ServerTypeDeprecated', name)]);
  }
  expect(conditionOf(await kube.untilReady(HCloudMachine, 'spared'), 'ServerTypeCurrent')).toBeUndefined();
  const doctor = await runToEnd([...BUNDLE, 'doctor', '-n', kube.namespace], sandbox.operatorEnv);
  expect(doctor.stdout).toMatch(/Cloud server types +warning .*cx23 in fsn1 after 2099-01-31/);
});

test.concurrent('a machine with no public address lives in the network, and is attached again if detached', async () => {
  const subnets = [{ type: 'cloud', ip_range: '10.0.0.0/24', network_zone: 'eu-central' }];
  const { kube, cloud } = await tenantWithManagedCluster(
    sandbox,
    { hcloudNetwork: { enabled: true } },
    ({ cloud }) => ({
      networkStatus: { id: cloud.networks.add({ name: 'net', ip_range: '10.0.0.0/16', subnets }).id },
    }),
  );
  await kube.apply(cloudMachine('a', { publicNetwork: { enableIPv4: false, enableIPv6: false } }));
  expect((await kube.untilReason(HCloudMachine, 'a', 'NoRouteToInternet')).message).toContain('natGateway');
  expect(cloud.servers.list).toEqual([]);

  // With no interface at all, the server cannot be powered on.
  cloud.actions.failLate({ command: 'attach_to_network' });
  cloud.networks.list[0].routes.push({ destination: '0.0.0.0/0', gateway: '10.0.0.254' });
  const { status } = await kube.untilReady(HCloudMachine, 'a');
  expect(status?.addresses).toEqual([{ type: 'InternalIP', address: '10.0.0.2' }]);

  cloud.servers.named('a')?.private_net.pop();
  await kube.untilEvent('ServerAttachedToNetwork');
  await until('the attachment', () => cloud.servers.named('a')?.private_net.length === 1);
});

test.concurrent("a kubelet of another version than its Machine's is reported, on cloud and dedicated machines", async () => {
  const tenant = await tenantWithCluster(sandbox);
  const { kube } = tenant;
  await kube.apply(cloudMachine('cloud'), provisionedByCaph(kube.namespace, 'metal', tenant.listServer()));
  const report = (name, kubeletVersion) =>
    kube.patch(Machine, name, { status: { nodeInfo: { kubeletVersion } } }, 'status');
  const machines = Object.entries({ cloud: HCloudMachine, metal: HetznerBareMetalMachine });
  for (const [name, kind] of machines) {
    await kube.patch(Machine, name, { spec: { version: 'v1.34.3' } });
    await report(name, 'v1.33.4');
    const { message } = await kube.untilReason(kind, name, 'KubeletVersionMismatch', 'KubeletVersionMatches');
    expect(message).toMatch(/v1\.33\.4.*v1\.34\.3/);
    await Promise.all([kube.untilReady(kind, name), kube.untilEvent('KubeletVersionMismatch', name)]);
  }
  const doctor = await runToEnd([...BUNDLE, 'doctor', '-n', kube.namespace], sandbox.operatorEnv);
  expect(doctor.stdout.match(/Machines +problem .*KubeletVersionMismatch/g)).toHaveLength(2);

  for (const [name, kind] of machines) {
    await report(name, 'v1.34.3+k3s1');
    await kube.until(kind, name, (machine) => !conditionOf(machine, 'KubeletVersionMatches'));
  }
});

test.concurrent('a server deleted by hand is noticed and not rebuilt, and one switched off stays off', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  await kube.apply(cloudMachine('a'), cloudMachine('b'));
  await Promise.all(['a', 'b'].map((name) => kube.untilReady(HCloudMachine, name)));
  for (const server of cloud.servers.list) {
    if (server.name === 'a') cloud.servers.remove(server);
    else server.status = 'off';
  }
  await kube.untilReason(HCloudMachine, 'a', 'ServerNotFound');
  await kube.untilReason(HCloudMachine, 'b', 'ServerOff');
  expect((await kube.get(Machine, 'a')).metadata.annotations).toHaveProperty([REMEDIATE_MACHINE_ANNOTATION]);
  expect(cloud.writes).toHaveLength(2);
});

test.concurrent("a revoked token, or another project's, replaces no machine, and work resumes by itself", async () => {
  const [tenant, other] = [await tenantWithCluster(sandbox), await sandbox.addTenant()];
  const { kube, cloud } = tenant;
  await kube.apply(cloudMachine('a'));
  await kube.untilReady(HCloudMachine, 'a');
  await kube.apply(tenant.credentials({ hcloud: other.cloud.token }));
  await kube.untilReason(HCloudMachine, 'a', 'ServerNotFound');
  cloud.access = 'revoked';
  await kube.apply(tenant.credentials());
  await kube.untilReason(HCloudMachine, 'a', 'HCloudCredentialsInvalid');
  cloud.access = 'read-write';
  await kube.untilReady(HCloudMachine, 'a');
  expect((await kube.get(Machine, 'a')).metadata.annotations).toBeUndefined();
  expect(other.cloud.writes).toEqual([]);
});
