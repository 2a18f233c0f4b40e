import { expect, test } from '@jest/globals';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { HetznerIPRange } from '../../../api/hetzner-ip-range.ts';
import { PAUSED_ANNOTATION, PERMANENT_ERROR_ANNOTATION } from '../../../api/names.ts';
import { KubeService } from '../../../domain/load-balancers/kubernetes-service.ts';
import { runningNode, untilDecided } from '../../harness/certificates.ts';
import { runToEnd } from '../../harness/command.ts';
import { hoursAgo } from '../../harness/fixtures/host.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import {
  CLUSTER,
  cluster,
  host,
  INSTALL_IMAGE,
  infrastructure,
  SSH_SPEC,
  sharingCluster,
} from '../../harness/manifests.ts';
import { BUNDLE } from '../../harness/operator.ts';
import { balancedService } from '../../harness/services.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// One after another: the last looks at every namespace.
const sandbox = useSandbox({ hasWorkloadCluster: true });

async function doctor(...args) {
  const { exitCode, stdout } = await runToEnd([...BUNDLE, 'doctor', '-o', 'json', ...args], sandbox.operatorEnv);
  const findings = JSON.parse(stdout);
  const problems = findings
    .filter(({ result }) => result === 'problem')
    .map(({ check, message }) => `${check}: ${message}`);
  return { exitCode, findings, problems };
}

const matching = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));

test('hosts that are quarantined, unlisted or cancelled, machines that stall or wait long, and a full range are problems', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  const vSwitch = tenant.robot.vSwitches.add();
  const { server } = await runningNode(sandbox, tenant, { vSwitchIP: '10.0.16.2' });
  vSwitch.members.set(server.number, 'ready');
  server.isCancelled = true;
  const quarantined = host(tenant.listServer(), {
    status: { hetznerClusterRef: '', errorType: 'permanent error', errorMessage: 'Dead' },
  });
  quarantined.metadata.annotations = { [PERMANENT_ERROR_ANNOTATION]: '' };
  const nonsense = { matchExpressions: [{ key: 'a', operator: 'in', values: [] }] };
  await kube.apply(
    sharingCluster({ vSwitch: { id: vSwitch.id, ipRange: '10.0.16.0/30' } }),
    quarantined,
    host({ number: 7 }),
    tenant.bareMetalMachine('stalled', { hostSelector: nonsense }),
    tenant.bareMetalMachine('waiting'),
  );
  await kube.untilReason(HetznerBareMetalHost, 'host-7', 'ServerNotFound');
  await kube.untilReason(HetznerBareMetalMachine, 'stalled', 'HostSelectorInvalid');
  await kube.untilReady(HetznerBareMetalMachine, `worker-${server.number}`);
  await until('a full range', async () => (await kube.list(HetznerIPRange))[0].status.free === 0);
  const ready = await kube.untilReason(HetznerBareMetalMachine, 'waiting', 'NoAvailableHost');
  await kube.annotate(HetznerBareMetalMachine, 'waiting', PAUSED_ANNOTATION);
  await kube.untilReason(HetznerBareMetalMachine, 'waiting', 'Paused', 'Paused');
  await kube.patch(
    HetznerBareMetalMachine,
    'waiting',
    { status: { conditions: [{ ...ready, lastTransitionTime: hoursAgo(1) }] } },
    'status',
  );

  expect(await doctor('-n', tenant.namespace)).toMatchObject({
    exitCode: 2,
    problems: matching(
      /^Hosts: .* is cancelled/,
      /^Addresses: None is free/,
      /^Host states: .* reports PermanentError/,
      /^Host states: .*host-7 reports ServerNotFound/,
      /^Machines: .*stalled reports HostSelectorInvalid/,
      /^Machines: .*waiting has waited for 6\d min: NoAvailableHost/,
    ),
  });
});

test("a node's denied request is a problem until a later one is approved, with the built-in cloud provider too", async () => {
  const tenant = await sandbox.addTenant();
  const { admin } = sandbox.workload;
  const { kubelet, ip } = await runningNode(sandbox, tenant);
  await tenant.kube.apply(cluster({ cloudProvider: { mode: 'Builtin' } }));
  await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'Ready', 'CloudProviderReady');
  await tenant.kube.patch(
    Cluster,
    CLUSTER,
    { status: { initialization: { controlPlaneInitialized: true } } },
    'status',
  );
  await kubelet.register([ip]);
  await untilDecided(admin, await kubelet.requestCertificate(['203.0.113.9'], 'csr-a'));
  expect((await doctor('-n', tenant.namespace)).problems).toEqual(
    matching(/^Certificates: .* denied or failed: csr-a/),
  );

  await untilDecided(admin, await kubelet.requestCertificate([ip], 'csr-b'));
  const { exitCode, findings } = await doctor('-n', tenant.namespace);
  expect(findings).toEqual(
    expect.arrayContaining(
      ['Certificates', 'Machines', 'Cloud provider'].map((check) => expect.objectContaining({ check, result: 'ok' })),
    ),
  );
  expect(exitCode).toBe(0);

  await tenant.kube.annotate(HetznerCluster, CLUSTER, PAUSED_ANNOTATION);
  await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'Paused', 'Paused');
  await (await sandbox.kubelet('unknown')).register([]);
  await (await sandbox.kubelet('unknown')).requestCertificate([], 'csr-c');
  expect((await doctor('-n', tenant.namespace)).findings).toContainEqual(
    expect.objectContaining({ result: 'warning', message: expect.stringContaining('pending: csr-c (unknown)') }),
  );
});

test('Machines with no working Node, stalled Services and templates that cannot work are problems, with whole messages', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  const { admin } = sandbox.workload;
  const [joining, absent, lost, silent] = await Promise.all([1, 2, 3, 4].map(() => runningNode(sandbox, tenant)));
  const template = (kind, name, spec) =>
    infrastructure(kind, name, { template: { spec } }, { labels: { 'cluster.x-k8s.io/cluster-name': CLUSTER } });
  const cloudTemplate = (name, spec) =>
    template('HCloudMachineTemplate', name, { type: 'cx23', imageName: 'ubuntu-24.04', ...spec });
  await kube.apply(
    cluster({ cloudProvider: { mode: 'Builtin' } }),
    cloudTemplate('a-sound', {}),
    {
      apiVersion: Machine.apiVersion,
      kind: 'MachineDeployment',
      metadata: { name: 'old' },
      spec: { clusterName: CLUSTER, template: { spec: { infrastructureRef: { kind: 'HCloudMachineTemplate' } } } },
    },
    cloudTemplate('b-image', { imageName: 'golden: v2' }),
    cloudTemplate('c-group', { placementGroupName: 'absent' }),
    cloudTemplate('d-fallback', { fallbackTypes: ['cx0'] }),
    template('HetznerBareMetalMachineTemplate', 'e-layout', {
      installImage: { ...INSTALL_IMAGE, partitions: [INSTALL_IMAGE.partitions[0]] },
      sshSpec: SSH_SPEC,
    }),
  );
  await kube.patch(Cluster, CLUSTER, { status: { initialization: { controlPlaneInitialized: true } } }, 'status');
  await kube.patch(Cluster, CLUSTER, { spec: { controlPlaneRef: { kind: 'KubeadmControlPlane', name: CLUSTER } } });
  await admin.apply(balancedService('typo', { 'algorithm-type': 'a: b' }));
  const stall = await admin.until(KubeService, 'typo', ({ status }) => status.conditions?.length);
  for (const { machineName } of [joining, absent, lost, silent])
    await kube.until(Machine, machineName, ({ spec }) => spec.providerID);

  const longAgo = hoursAgo(14 / 60);
  const ready = await kube.untilReason(HetznerBareMetalMachine, absent.machineName, 'Ready');
  await kube.annotate(HetznerBareMetalMachine, absent.machineName, PAUSED_ANNOTATION);
  await kube.untilReason(HetznerBareMetalMachine, absent.machineName, 'Paused', 'Paused');
  const aged = { status: { conditions: [{ ...ready, lastTransitionTime: longAgo }] } };
  await kube.patch(HetznerBareMetalMachine, absent.machineName, aged, 'status');
  for (const { machineName, kubelet } of [lost, silent])
    await kube.patch(Machine, machineName, { status: { nodeRef: { name: kubelet.name } } }, 'status');
  await silent.kubelet.register([silent.ip]);
  const conditions = [{ type: 'Ready', status: 'Unknown', lastTransitionTime: longAgo }];
  await silent.kubelet.client.patch(NodeObject, { name: silent.kubelet.name }, { status: { conditions } }, 'status');

  const { exitCode, findings, problems } = await doctor('-n', tenant.namespace);
  expect(problems.toSorted()).toEqual(
    matching(
      new RegExp(`^Nodes: Machine ${absent.machineName} has had no Node for 1\\d min`),
      new RegExp(`^Nodes: Node ${silent.kubelet.name} has not been Ready for 1\\d min`),
      new RegExp(`^Nodes: The Node ${lost.kubelet.name} of Machine .* is missing`),
      /^Services: Service default.typo reports AnnotationInvalid/,
      /^Templates: HCloudMachineTemplate b-image .*"golden: v2"/,
      /^Templates: HCloudMachineTemplate c-group .*"absent"/,
      /^Templates: HCloudMachineTemplate d-fallback .*"cx0"/,
      /^Templates: HetznerBareMetalMachineTemplate e-layout /,
    ),
  );
  expect(findings).toContainEqual(
    expect.objectContaining({
      check: 'Nodes',
      result: 'warning',
      message: expect.stringContaining(joining.machineName),
    }),
  );
  expect(findings).toContainEqual(
    expect.objectContaining({
      check: 'Hardening',
      result: 'warning',
      message: 'Cloud servers have no firewall: MachineDeployment old',
    }),
  );
  expect(findings.find(({ check }) => check === 'Services').message).toContain(stall.status.conditions[0].message);
  expect(findings.filter(({ result, cure }) => result === 'problem' && !cure)).toEqual([]);
  expect(exitCode).toBe(2);
  await admin.delete(KubeService, 'typo');
});

test('doctor looks at every cluster of a namespace, or of all, and sends a wrong login once', async () => {
  const tenant = await sandbox.addTenant();
  const annotations = { 'capi.syself.com/skip-namespace': 'true' };
  await tenant.kube.apply(
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: tenant.namespace, annotations } },
    tenant.credentials({ 'hetzner-robot-password': 'wrong' }),
    ...['a', 'b', 'c'].map((name) => cluster({ vSwitch: { id: 61 } }, name)),
  );
  const clustersIn = ({ findings }) => [...new Set(findings.map(({ cluster }) => cluster))];
  const own = ['a', 'b', 'c'].map((name) => `${tenant.namespace}/${name}`);
  expect(clustersIn(await doctor('-n', tenant.namespace, '--all'))).toEqual(own);
  expect(tenant.robot.log).toHaveLength(1);
  expect(clustersIn(await doctor('-A'))).toEqual([
    ...sandbox.tenants.slice(0, -1).map(({ namespace }) => `${namespace}/demo`),
    ...own,
  ]);
});
