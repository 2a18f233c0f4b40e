import { readdirSync, readFileSync } from 'node:fs';
import { beforeAll, expect, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../../api/hetzner-ip-range.ts';
import { KINDS } from '../../../api/kinds.ts';
import { CLUSTER_NAME_LABEL, PAUSED_ANNOTATION } from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { mergePatch } from '../../../operator/merge-patch.ts';
import { schemalessCrd } from '../../harness/cluster-api/crds.ts';
import { outputOf } from '../../harness/command.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { kstatusOf } from '../../harness/kstatus.ts';
import { CLUSTER, cloudMachine, cluster, host, hostName, infrastructure } from '../../harness/manifests.ts';
import { BUNDLE } from '../../harness/operator.ts';
import { FLAVOUR_VARIABLES, fillTemplate, objectsIn } from '../../harness/release.ts';
import { sshSecret } from '../../harness/tenant.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox();

const OTHER_KINDS = {
  'cluster.x-k8s.io/v1beta2': ['MachineHealthCheck', 'ClusterClass'],
  'bootstrap.cluster.x-k8s.io/v1beta2': ['KubeadmConfigTemplate'],
  'controlplane.cluster.x-k8s.io/v1beta2': ['KubeadmControlPlane', 'KubeadmControlPlaneTemplate'],
  'bootstrap.cluster.x-k8s.io/v1alpha3': ['TalosConfigTemplate'],
  'controlplane.cluster.x-k8s.io/v1alpha3': ['TalosControlPlane'],
  'monitoring.coreos.com/v1': ['PodMonitor', 'PrometheusRule'],
};

beforeAll(async () => {
  const crds = Object.entries(OTHER_KINDS).flatMap(([version, kinds]) =>
    kinds.map((kind) => schemalessCrd(version, kind)),
  );
  await sandbox.management.admin.kubectl(['create', '--filename=-'], listOf(crds));
  await sandbox.management.admin.untilCrdsEstablished();
});

const listOf = (items) => JSON.stringify({ apiVersion: 'v1', kind: 'List', items });

/** With no force, so that a conflict fails. */
async function sync(kube, objects, ...flags) {
  const output = await kube.kubectl(
    ['apply', '--server-side', '--field-manager=git', '--output=json', '--filename=-', ...flags],
    listOf(objects),
  );
  return JSON.parse(output).items ?? [JSON.parse(output)];
}

/** The operator may write in between, so the two readings are of the same version. */
async function expectSecondSyncToChangeNothing(kube, objects) {
  const changes = await until('a moment with no write', async () => {
    const before = JSON.parse(await kube.kubectl(['get', '--output=json', '--filename=-'], listOf(objects)));
    const stored = before.items ?? [before];
    const applied = await sync(kube, objects, '--dry-run=server');
    const isSameVersion = applied.every(
      ({ metadata }, index) => metadata.resourceVersion === stored[index].metadata.resourceVersion,
    );
    return isSameVersion && applied.flatMap((object, index) => mergePatch(stored[index], object) ?? []);
  });
  expect(changes).toEqual([]);
}

/** Two clusters cannot have one failover address. */
function orderFailoverIP(tenant) {
  return tenant.robot.failoverIPs.add(sandbox.surroundings.nextAddress(), tenant.listServer(), { routedTo: null }).ip;
}

async function tenantForTemplates() {
  const tenant = await sandbox.addTenant();
  tenant.cloud.sshKeys.add('admin', tenant.osKey.public);
  await tenant.kube.apply(sshSecret('robot-ssh', tenant.osKey));
  return tenant;
}

test.concurrent.each(readdirSync('config/templates'))('a second sync of %s changes nothing', async (file) => {
  const tenant = await tenantForTemplates();
  const { kube } = tenant;
  const objects = fillTemplate(file, { ...FLAVOUR_VARIABLES, HETZNER_FAILOVER_IP: orderFailoverIP(tenant) });
  await sync(kube, objects);
  if (objects.some(({ kind }) => kind === HetznerCluster.kind)) await kube.untilReady(HetznerCluster, CLUSTER);
  await expectSecondSyncToChangeNothing(kube, objects);
});

test.concurrent.each(['default', 'monitoring'])('a second sync of config/%s changes nothing', async (folder) => {
  const { admin } = sandbox.management;
  const objects = objectsIn(await admin.kubectl(['kustomize', `config/${folder}`]));
  // The sandbox has installed some of them already.
  await sync(admin, objects, '--force-conflicts');
  await expectSecondSyncToChangeNothing(admin, objects);
});

const EXAMPLES = readdirSync('docs', { recursive: true, encoding: 'utf8' })
  .filter((page) => page.endsWith('.md'))
  .flatMap((page) =>
    [...readFileSync(`docs/${page}`, 'utf8').matchAll(/```yaml\n([^]*?)```/g)].map(([, text], index) => [
      `${page} #${index + 1}`,
      text,
    ]),
  );
const CLUSTER_FIELDS = Object.keys(HetznerCluster.spec.properties);

/** An example may give only a part of a HetznerCluster or a host. Other parts are for Cluster API's kinds, or templates. */
function completed(example, tenant) {
  if (example.apiVersion) return [example];
  if (example.kind === HetznerBareMetalHost.kind) return [host(tenant.listServer(), example.spec)];
  if (!Object.keys(example.spec ?? {}).some((field) => CLUSTER_FIELDS.includes(field))) return [];
  const { id } = example.spec.vSwitch ?? {};
  if (id) tenant.robot.vSwitches.all.set(id, { ...tenant.robot.vSwitches.add(), id });
  for (const name of example.spec.hcloudNetwork?.natGateway?.primaryIPs ?? [])
    tenant.cloud.primaryIPs.add({ name, location: 'fsn1' });
  return cluster({
    ...(example.spec.controlPlaneLoadBalancer && { controlPlaneEndpoint: undefined }),
    ...example.spec,
    ...(example.spec.controlPlaneFailoverIP && { controlPlaneFailoverIP: orderFailoverIP(tenant) }),
  });
}

const APPLICABLE = EXAMPLES.filter(
  ([, text]) => /^(apiVersion|kind):/m.test(text) || CLUSTER_FIELDS.some((field) => text.includes(`\n  ${field}:`)),
);

test.concurrent.each(APPLICABLE)('a second sync of the example %s changes nothing', async (_name, text) => {
  const tenant = await sandbox.addTenant();
  const objects = objectsIn(text).flatMap((example) => completed(example, tenant));
  await sync(tenant.kube, objects);
  if (objects.some(({ kind }) => kind === HetznerCluster.kind)) await tenant.kube.untilReady(HetznerCluster, CLUSTER);
  await expectSecondSyncToChangeNothing(tenant.kube, objects);
});

test.concurrent("discover's hosts sync again while in use, and pruning one does not harm its node", async () => {
  const fixture = new HostFixture(await sandbox.addTenant());
  const { kube, tenant, server } = fixture;
  const hosts = objectsIn(
    await outputOf([...BUNDLE, 'discover', '--secret=hetzner', '-n', tenant.namespace], sandbox.operatorEnv),
  );
  hosts[0].spec.rootDeviceHints = { wwn: fixture.disks[0] };
  await sync(kube, hosts);
  await kube.apply(cluster());
  await fixture.provision();
  await expectSecondSyncToChangeNothing(kube, hosts);

  const before = [[...server.history], tenant.robot.writes.length];
  await kube.delete(HetznerBareMetalHost, fixture.hostName);
  await fixture.untilHostSays('HostInUse');
  await sync(kube, hosts);
  await fixture.untilRunning();
  expect([server.history, tenant.robot.writes.length]).toEqual(before);
  expect(server.system.isKubeletRunning).toBe(true);
});

test.concurrent('kstatus reads a new, a waiting, a stalled and a sound object as such', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  const { listing } = tenant.addServer();
  const expectStatus = async (objects, status) =>
    expect(await kstatusOf(kube, objects)).toEqual(
      Object.fromEntries(objects.map(({ kind, metadata }) => [`${kind}/${metadata.name}`, status])),
    );
  const untilAll = (objects, check) =>
    Promise.all(
      objects.map(({ kind, metadata }) =>
        kube.until(
          KINDS.find((it) => it.kind === kind),
          metadata.name,
          check,
        ),
      ),
    );
  const ours = (objects) => objects.filter(({ apiVersion }) => apiVersion === HetznerCluster.apiVersion);
  const cloudTemplate = (name, type) =>
    infrastructure(
      'HCloudMachineTemplate',
      name,
      { template: { spec: { type, imageName: 'ubuntu-24.04' } } },
      { labels: { [CLUSTER_NAME_LABEL]: CLUSTER } },
    );

  // The pause keeps the host as new as it is before the operator has seen it.
  const unseen = host(listing, { rootDeviceHints: { wwn: '0xdead' } });
  const machines = [...tenant.bareMetalMachine('worker'), ...cloudMachine('unknown', { type: 'cx0' })];
  const unowned = ['HCloudRemediation', 'HetznerBareMetalRemediation'].map((kind) => infrastructure(kind, 'new', {}));
  const paused = { ...unseen, metadata: { ...unseen.metadata, annotations: { [PAUSED_ANNOTATION]: '' } } };
  await kube.apply(paused, machines, unowned);
  const waiting = [...ours(machines), ...unowned];
  await untilAll(waiting, (object) => conditionOf(object, 'Reconciling')?.status === 'True');
  await expectStatus([unseen, ...waiting], 'InProgress');

  const broken = [
    ...cluster({ hcloudNetwork: { enabled: true, id: 4711 } }, 'broken'),
    cloudTemplate('unknown', 'cx0'),
  ];
  await kube.apply(cluster({ vSwitch: { vlanID: 4010, ipRange: '10.0.16.0/24' } }), broken);
  await kube.patch(HetznerBareMetalHost, hostName(listing), {
    metadata: { annotations: { [PAUSED_ANNOTATION]: null } },
  });
  const stalled = ours([unseen, ...machines, ...broken]);
  await untilAll(stalled, (object) => conditionOf(object, 'Stalled')?.status === 'True');
  await expectStatus(stalled, 'Failed');

  const working = [host(listing), ...cloudMachine('cloud'), cloudTemplate('cloud', 'cpx32')];
  const inert = fillTemplate('clusterclass-hetzner.yaml', {}).filter(({ kind }) =>
    /(Cluster|Remediation)Template/.test(kind),
  );
  const [{ spec }] = ours(machines);
  inert.push(infrastructure('HetznerBareMetalMachineTemplate', 'worker', { template: { spec } }));
  await kube.apply(working, inert);
  const ready = ours([...working, ...cluster(), ...tenant.bareMetalMachine('worker')]);
  await untilAll(ready, (object) => conditionOf(object, 'Ready')?.status === 'True');
  const sound = [...ready, ...inert, ...(await kube.list(HetznerIPRange)), ...(await kube.list(HetznerIPAddress))];
  expect(new Set([...sound, ...unowned].map(({ kind }) => kind)).size).toBe(KINDS.length);
  await expectStatus(sound, 'Current');
});
