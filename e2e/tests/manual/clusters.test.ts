import { beforeAll, expect, jest, test } from '@jest/globals';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachineTemplate } from '../../../api/hcloud-machine-template.ts';
import { CAPACITY_CONDITION } from '../../../domain/clusters/capacity.ts';
import { KubeService } from '../../../domain/load-balancers/kubernetes-service.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { Pools } from '../../harness/cluster-api/pools.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import { REHEARSAL_CRDS, Rehearsal } from '../../harness/rehearsal.ts';
import { balancedService, untilServed } from '../../harness/services.ts';
import { useSandbox } from '../../harness/testing.ts';

// The how-tos that need more than one workload cluster, in what `make sandbox` builds. Each test goes on from the last.

jest.setTimeout(600_000);

const sandbox = useSandbox({ crds: REHEARSAL_CRDS, hasWorkloadCluster: true });
let rehearsal;

beforeAll(async () => {
  rehearsal = await new Rehearsal(sandbox, new Pools(sandbox), await sandbox.addTenant()).build({ cloud: 1 });
});

test('an ingress address outlives its Service, and its cluster', async () => {
  const { terminal, tenant } = rehearsal;
  const { loadBalancers } = tenant.cloud;
  const addressesOf = ({ status }) => status.loadBalancer.ingress.map(({ ip }) => ip);
  const expectServed = async () => {
    const shown = await terminal.follow('how-to/keep-an-ingress-address', 'Name it in the Service');
    expect(shown).toContain(addresses[0]);
    expect(addressesOf(await untilServed(rehearsal.workload.admin, 'web'))).toEqual(addresses);
    expect(loadBalancers.list).toHaveLength(2);
  };
  const emptied = { name: 'ingress', labels: {}, services: [], targets: [] };
  const leftOf = ({ name, labels, services, targets }) => ({ name, labels, services, targets });

  await terminal.follow('how-to/create-from-a-flavour', 'Expose a Service');
  const addresses = addressesOf(await untilServed(rehearsal.workload.admin, 'web'));
  await terminal.follow('how-to/keep-an-ingress-address', 'List the load balancer');
  await expectServed();
  await terminal.follow('how-to/keep-an-ingress-address', 'Delete the Service or the cluster');
  expect(loadBalancers.list.slice(1).map(leftOf)).toEqual([emptied]);
  await expectServed();

  await terminal.follow('how-to/create-from-a-flavour', 'Delete the cluster');
  expect([loadBalancers.list.map(leftOf), tenant.cloud.networks.list]).toEqual([[emptied], []]);
  await terminal.type('kubectl apply --validate=false -f demo.yaml');
  await rehearsal.untilNodes(2);
  const workload = rehearsal.workload.admin;
  expect(await workload.find(KubeService, 'web')).toBeUndefined();
  await workload.apply(balancedService('web', { name: 'ingress' }));
  await workload.until(KubeService, 'web', (one) => conditionOf(one, 'LoadBalancerReady')?.reason === 'NotAllowed');
  await terminal.follow('how-to/keep-an-ingress-address', 'List the load balancer');
  await expectServed();
  expect(loadBalancers.named('ingress').targets).toHaveLength(2);
});

test('a second cluster has its own Machines and Nodes', async () => {
  const { terminal, tenant, workload } = rehearsal;
  const shown = await terminal.follow('how-to/practise-in-the-sandbox', 'Add a cluster from a flavour');
  const machines = await rehearsal.untilNodes(4);
  expect(machines.map(({ spec }) => spec.clusterName).sort()).toEqual(['demo', 'demo', 'staging', 'staging']);
  expect(shown).toMatch(/^staging-cloud-\w+ +Ready/m);
  expect(shown).not.toContain('demo-');
  expect(await workload.admin.client.list(NodeObject)).toHaveLength(2);

  await terminal.type('kubectl delete cluster staging');
  expect((await tenant.kube.list(Machine)).map(({ spec }) => spec.clusterName)).toEqual(['demo', 'demo']);
});

test('a pool that is sold out reports no capacity, while a machine waits', async () => {
  const { terminal, tenant } = rehearsal;
  await terminal.type('data-centre sell-out cpx32\nkubectl scale machinedeployment demo-cloud --replicas 2');
  await tenant.kube.untilReason(HCloudMachineTemplate, 'demo-cloud', 'PoolCannotGrow', CAPACITY_CONDITION);
  const capacityOf = async (name) => (await tenant.kube.untilReady(HCloudMachineTemplate, name)).status.capacity;
  expect(await capacityOf('demo-cloud')).toEqual({ cpu: '0', memory: '0', 'ephemeral-storage': '0' });
  await terminal.type('kubectl scale machinedeployment demo-cloud --replicas 1');
  await tenant.kube.until(HCloudMachineTemplate, 'demo-cloud', (one) => !conditionOf(one, CAPACITY_CONDITION));
  expect((await capacityOf('demo-cloud')).cpu).toBe('4');
});
