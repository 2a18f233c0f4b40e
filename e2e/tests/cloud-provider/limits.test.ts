import { beforeAll, expect, test } from '@jest/globals';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { KubeService, SERVICE_FINALIZER } from '../../../domain/load-balancers/kubernetes-service.ts';
import { SERVICE_UID_LABEL } from '../../../domain/ownership/labels.ts';
import { untilDecided } from '../../harness/certificates.ts';
import { CloudProviderFixture } from '../../harness/fixtures/cloud-provider.ts';
import { NodeObject, padded, SigningRequest } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import { balancedService, untilServed } from '../../harness/services.ts';
import { useSandbox } from '../../harness/testing.ts';
import { timestamp } from '../../harness/timestamp.ts';

// One workload cluster passes each limit in turn. A few large objects get it there sooner than thousands of small ones.
const sandbox = useSandbox({ hasWorkloadCluster: true });
const REASON = 'WorkloadLimitExceeded';
const LARGE = 'x'.repeat(1_400_000);
const bulk = (count) => Array.from({ length: count }, (_, index) => `bulk-${index}`);
let fixture, balancer;

beforeAll(async () => {
  fixture = await CloudProviderFixture.start(sandbox);
  await fixture.metal.kubelet.registerUninitialized();
  await fixture.workload.apply(balancedService('web', { location: 'fsn1' }));
  balancer = fixture.loadBalancerOf(await untilServed(fixture.workload, 'web'));
  await fixture.untilProvider('Ready');
});

// It is here for this file's long sync period.
test('a load balancer that HCCM made since the last list is adopted at once', async () => {
  const { tenant, workload } = fixture;
  await fixture.configure({ cloudProvider: { mode: 'External' } });
  await fixture.untilConfigured();
  await workload.apply(balancedService('young', { location: 'fsn1' }));
  const { metadata } = await workload.patch(KubeService, 'young', { metadata: { finalizers: [SERVICE_FINALIZER] } });
  const young = tenant.cloud.loadBalancers.add({ name: 'young', labels: { [SERVICE_UID_LABEL]: metadata.uid } });
  const ingress = [{ ip: young.public_net.ipv4.ip }];
  await workload.patch(KubeService, 'young', { status: { loadBalancer: { ingress } } }, 'status');

  await fixture.configure({ cloudProvider: { mode: 'Builtin' } });
  expect(fixture.loadBalancerOf(await untilServed(workload, 'young'))).toBe(young);
  await workload.delete(KubeService, 'young');
  await workload.untilGone(KubeService, 'young');
});

/** A new operator has never seen the Node or the Service, whose names come after those of the bulk. */
async function expectNothingLostOverRestart(resource, names) {
  const { tenant, workload, metal } = fixture;
  const writes = tenant.cloud.writes.length;
  await sandbox.operator.restart();
  // A new generation, so that the condition is the new operator's.
  await fixture.configure({ cloudProvider: { maxLoadBalancers: names.length } });
  expect((await fixture.untilProvider(REASON)).message).toContain(`has more ${resource.plural} than the limit`);

  for (const name of names) await workload.delete(resource, name);
  await fixture.untilProvider('Ready');
  expect(tenant.cloud.writes).toHaveLength(writes);
  expect(balancer.targets).toHaveLength(1);
  expect(await workload.find(NodeObject, metal.kubelet.name)).toBeDefined();
  expect(await tenant.kube.events('LoadBalancersOrphaned')).toEqual([]);
}

test('too much of Nodes is reported, and costs no Node and no target', async () => {
  const names = bulk(19).map((name) => `a-${name}`);
  const status = { addresses: [{ type: 'Hostname', address: LARGE }] };
  for (const name of names) await fixture.workload.client.create(NodeObject, { metadata: { name }, status });

  await fixture.tenant.kube.untilEvent(REASON, CLUSTER);
  await expectNothingLostOverRestart(NodeObject, names);
});

test('too much of Services is reported, and costs no load balancer', async () => {
  const { workload } = fixture;
  const names = bulk(13);
  const note = { status: 'True', reason: 'Noted', message: LARGE.slice(0, 32_000), lastTransitionTime: timestamp() };
  const conditions = bulk(43).map((type) => ({ type, ...note }));
  for (const name of names) {
    await workload.apply(balancedService(name, {}, { type: 'ClusterIP' }));
    await workload.patch(KubeService, name, { status: { conditions } }, 'status');
  }

  await fixture.untilProvider(REASON);
  await expectNothingLostOverRestart(KubeService, names);
});

test("too much of one node's CSRs is reported, and its neighbour is served", async () => {
  const { tenant, workload, metal } = fixture;
  await sandbox.workload.controllerManager.stop();
  const flooder = await sandbox.kubelet('flooder');
  const conditions = [{ type: 'Noted', status: 'True', message: LARGE }];
  for (const name of bulk(13)) {
    await flooder.requestCertificate([], name);
    await workload.patch(SigningRequest, name, { status: { conditions } }, 'status');
  }

  const { message } = await tenant.kube.untilReason(HetznerCluster, CLUSTER, REASON, 'CSRApprovalReady');
  expect(message).toContain('the oldest of system:node:flooder');
  const { kubelet, ip } = metal;
  await kubelet.client.create(SigningRequest, padded(await kubelet.signingRequest([ip], 'huge'), 1_000_000));
  expect((await untilDecided(workload, 'huge')).message).toContain('larger than 8192 bytes');
  expect((await untilDecided(workload, await kubelet.requestCertificate([ip]))).type).toBe('Approved');
});
