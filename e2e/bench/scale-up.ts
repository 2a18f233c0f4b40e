import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { Manifest } from '../../operator/objects.ts';
import { addressesOfNode } from '../sandbox/cloud/nodes.ts';
import { type Kubelet, SigningRequest } from '../sandbox/kubernetes/kubelet.ts';
import { CLUSTER } from '../sandbox/manifests.ts';
import type { Tenant } from '../sandbox/tenant.ts';
import { memoryMiB } from './process.ts';
import { type Figures, secondsFor } from './report.ts';
import { numbered, type Track } from './track.ts';

const COUNT = 100;
const MORE_CLUSTERS = 20;
/** For a provider to finish what no status shows, such as connecting to a workload cluster. */
const SETTLE_MS = 15_000;

/** 100 machines, then their certificates, then 20 more clusters. */
export async function scaleUp(track: Track): Promise<Figures> {
  const { sandbox, provider } = track;
  const tenant = await track.addTenant();
  await track.addClusters(tenant, [CLUSTER]);
  await sleep(SETTLE_MS);

  const requestsBefore = tenant.cloud.log.length;
  const machineSeconds = await secondsFor(() => track.addMachines(tenant, { [CLUSTER]: numbered('m', COUNT) }));
  const requests = tenant.cloud.log.length - requestsBefore;
  const csrSeconds = await approveAll(track, tenant);
  const memory = memoryMiB(provider);
  // One write to each is Cluster API's, which makes the Machine its owner.
  const writes = (await sandbox.management.writesTo(HCloudMachine)) - COUNT;

  await sandbox.workload.admin.kubectl(['delete', '--raw=/apis/certificates.k8s.io/v1/certificatesigningrequests']);
  await sleep(SETTLE_MS);
  const settledMemory = memoryMiB(provider);
  await track.addClusters(tenant, numbered('more', MORE_CLUSTERS));
  await sleep(SETTLE_MS);
  return {
    '100 cloud machines until all are ready (s)': machineSeconds,
    'Cloud requests per machine': requests / COUNT,
    'Writes to each machine object': writes / COUNT,
    '100 CSRs until all are approved (s)': csrSeconds,
    'Resident memory after that (MiB)': memory,
    'Memory for 20 more clusters (MiB)': memoryMiB(provider) - settledMemory,
  };
}

/** Keys are made and nodes registered before the clock starts. */
async function approveAll(track: Track, { cloud }: Tenant): Promise<number> {
  const { workload } = track.sandbox;
  const nodes: { kubelet: Kubelet; request: Manifest<SigningRequest> }[] = [];
  for (const server of cloud.servers.list) {
    const [kubelet, addresses] = [await track.sandbox.kubelet(server.name), addressesOfNode(server)];
    await kubelet.register(addresses, `hcloud://${server.id}`);
    nodes.push({ kubelet, request: await kubelet.signingRequest(addresses, server.name) });
  }
  const names = nodes.map(({ kubelet }) => kubelet.name);
  await track.untilAll(SigningRequest, [], () => true, workload);
  const seconds = await secondsFor(async () => {
    await Promise.all(nodes.map(({ kubelet, request }) => kubelet.client.create(SigningRequest, request)));
    await track.untilAll(SigningRequest, names, ({ status }) => status?.conditions, workload);
  });
  for (const { status } of await workload.admin.client.list(SigningRequest)) {
    assert.equal(status?.conditions?.[0]?.type, 'Approved', status?.conditions?.[0]?.message);
  }
  return seconds;
}
