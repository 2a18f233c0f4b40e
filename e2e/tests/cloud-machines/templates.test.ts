import { expect } from '@jest/globals';
import { MachineDeployment } from '../../../api/cluster-api.ts';
import { HCloudMachineTemplate } from '../../../api/hcloud-machine-template.ts';
import { CLUSTER_NAME_LABEL } from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { tenantWithCluster } from '../../harness/fixtures/cluster.ts';
import { CLUSTER, cloudMachine, infrastructure, machineDeployment } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';

const sandbox = useSandbox({ operator: { flags: ['--sync-period=2s'] } });
/** What is allocatable on a server with 2 cores, 4 GB and a disk of 40 GB. */
const SMALLEST = { cpu: '2', memory: '3614Mi', 'ephemeral-storage': '32G' };

test.concurrent('a template gets over a list of no types', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  const recover = cloud.listNothing('server_types');
  const template = { template: { spec: { type: 'cx23', imageName: 'debian-13' } } };
  await kube.apply(
    infrastructure('HCloudMachineTemplate', 'pool', template, { labels: { [CLUSTER_NAME_LABEL]: CLUSTER } }),
  );
  await kube.untilReason(HCloudMachineTemplate, 'pool', 'ServerTypeNotFound');
  recover();
  await kube.untilReady(HCloudMachineTemplate, 'pool');
});

test.concurrent('a template reports capacity and node info, or names the types that exist', async () => {
  const { kube } = await tenantWithCluster(sandbox);
  const metadata = {
    labels: { [CLUSTER_NAME_LABEL]: CLUSTER },
    finalizers: ['hcloudmachine.infrastructure.cluster.x-k8s.io'],
  };
  const template = (type: string) =>
    infrastructure('HCloudMachineTemplate', type, { template: { spec: { type, imageName: 'debian-13' } } }, metadata);
  await kube.apply(template('cax11'), template('cx11'));

  expect((await kube.untilReady(HCloudMachineTemplate, 'cax11')).status).toMatchObject({
    capacity: SMALLEST,
    nodeInfo: { architecture: 'arm64', operatingSystem: 'linux' },
    ownerType: 'Cluster',
  });
  expect((await kube.untilReason(HCloudMachineTemplate, 'cx11', 'ServerTypeNotFound')).message).toContain('cx23');
  await kube.delete(HCloudMachineTemplate, 'cx11');
  await kube.untilGone(HCloudMachineTemplate, 'cx11');
});

test.concurrent('a template says why it cannot work, and reports the least that a machine may get', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  cloud.images.add({ description: 'large', disk_size: 41 });
  cloud.serverTypes.deprecate('cx23', 'hel1', '2020-01-01T00:00:00Z');
  const infrastructureRef = { kind: HCloudMachineTemplate.kind, name: 'withdrawn' };
  await kube.apply(machineDeployment('pool', 0, { template: { spec: { infrastructureRef, failureDomain: 'hel1' } } }));
  const cases = {
    withdrawn: [{ type: 'cx23' }, 'ServerTypeNotFound', 'does not offer cx23 in hel1'],
    large: [{ type: 'cx23', imageName: 'large' }, 'ImageNotAvailable', '41 GB'],
    key: [{ type: 'cx23', sshKeys: [{ name: 'absent' }] }, 'SSHKeyNotFound', '"absent"'],
    fallback: [{ fallbackTypes: ['cx0', 'cx23'] }, 'ServerTypeNotFound', '"cx0"'],
    mixed: [{ fallbackTypes: ['cax11'] }, 'ArchitecturesDiffer', 'cax11'],
    image: [{ imageName: 'absent', fallbackTypes: ['cx23'] }, 'ImageNotFound', '"absent"'],
    group: [{ type: 'cx23', placementGroupName: 'absent' }, 'PlacementGroupNotFound', '"absent"'],
    zone: [{ type: 'cx23', fallbackLocations: ['ash'] }, 'LocationInvalid', 'fallbackLocations'],
    sound: [{ type: undefined, typeRequirements: { minMemoryGB: 3 } }, 'Ready', ''],
  };
  for (const [name, [fields]] of Object.entries(cases)) {
    const template = { spec: { type: 'cx33', imageName: 'debian-13', ...fields } };
    await kube.apply(
      infrastructure('HCloudMachineTemplate', name, { template }, { labels: { [CLUSTER_NAME_LABEL]: CLUSTER } }),
    );
  }
  for (const [name, [, reason, words]] of Object.entries(cases)) {
    const template = await kube.until(HCloudMachineTemplate, name, (it) => it.status?.capacity);
    expect([name, template.status.capacity]).toEqual([name, SMALLEST]);
    expect(template.status.nodeInfo.architecture).toBe(name === 'mixed' ? undefined : 'amd64');
    expect((await kube.untilReason(HCloudMachineTemplate, name, reason)).message ?? '').toContain(words);
  }
});

test.concurrent('a template that pools share keeps its capacity until none of them can grow', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  cloud.serverTypes.setAvailable('cx23', false);
  const infrastructureRef = { kind: HCloudMachineTemplate.kind, name: 'shared' };
  const template = { spec: { type: 'cx23', imageName: 'debian-13' } };
  const [secretOfA, machine, owner] = cloudMachine('a', {}, { deployment: 'one' });
  machine.metadata.annotations = { 'cluster.x-k8s.io/cloned-from-name': 'shared' };
  await kube.apply(
    infrastructure('HCloudMachineTemplate', 'shared', { template }, { labels: { [CLUSTER_NAME_LABEL]: CLUSTER } }),
    machineDeployment('one', 1, { template: { spec: { infrastructureRef } } }),
    [secretOfA, machine, owner],
  );
  const untilCores = (cpu) => kube.until(HCloudMachineTemplate, 'shared', (it) => it.status.capacity.cpu === cpu);
  expect(conditionOf(await untilCores('0'), 'CapacityAvailable').message).toContain('a gets no server');
  await kube.apply(machineDeployment('other', 0, { template: { spec: { infrastructureRef } } }));
  expect(conditionOf(await untilCores('2'), 'CapacityAvailable')).toBeUndefined();
  await kube.delete(MachineDeployment, 'other');
  await untilCores('0');
  cloud.serverTypes.setAvailable('cx23', true);
  await untilCores('2');
});
