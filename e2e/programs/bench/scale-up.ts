import assert from 'node:assert/strict';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import type { Manifest } from '../../../operator/objects.ts';
import { addressesOfNode } from '../../harness/cloud/nodes.ts';
import { type Kubelet, SigningRequest } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { CAPH, CAPH_DEFAULTS, ONCE, OURS, race } from './contenders.ts';
import { memoryMiB } from './process.ts';
import { type Figures, printTable, secondsFor } from './report.ts';
import { numbered, type Track } from './track.ts';

const COUNT = 100;

const MACHINES = `${COUNT} cloud machines until all are ready (s)`;
const REQUESTS = 'Cloud requests per machine';
const WRITES = 'Writes to each machine object';
const CSRS = `${COUNT} CSRs until all are approved (s)`;
const MEMORY = 'Resident memory after that (MiB)';

export async function scaleUp(): Promise<void> {
  const columns = await race([OURS, CAPH, CAPH_DEFAULTS], machinesAndCertificates, ONCE);
  const caphSeconds = columns[CAPH.name]?.[CSRS];
  const againstCaph = caphSeconds ? { [CSRS]: Number(caphSeconds) / 10 } : undefined;
  printTable('Scale-up', columns, { [MACHINES]: 10, [REQUESTS]: 1.7, [WRITES]: 4, [MEMORY]: 128, ...againstCaph });
}

async function machinesAndCertificates(track: Track): Promise<Figures> {
  const { sandbox, provider } = track;
  const tenant = await track.addTenant();
  await track.addClusters(tenant, [CLUSTER]);
  await track.untilQuiet();

  const requestsBefore = tenant.cloud.log.length;
  const machineSeconds = await secondsFor(() => track.addMachines(tenant, CLUSTER, numbered('m', COUNT)));
  const requests = tenant.cloud.log.length - requestsBefore;
  const csrSeconds = await approveAll(track, tenant);
  // One write to each is Cluster API's, which makes the Machine its owner.
  const writes = (await sandbox.management.writesTo(HCloudMachine)) - COUNT;
  return {
    [MACHINES]: machineSeconds,
    [REQUESTS]: requests / COUNT,
    [WRITES]: writes / COUNT,
    [CSRS]: csrSeconds,
    [MEMORY]: memoryMiB(provider),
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
