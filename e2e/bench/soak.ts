import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster, Machine } from '../../api/cluster-api.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { Secret } from '../../operator/objects.ts';
import { NodeObject, SigningRequest } from '../sandbox/kubernetes/kubelet.ts';
import { CLUSTER, cluster, host } from '../sandbox/manifests.ts';
import type { Tenant } from '../sandbox/tenant.ts';
import { until } from '../sandbox/until.ts';
import { memoryMiB, socketCount } from './process.ts';
import { type Figures, median } from './report.ts';
import { BOOT_MS, numbered, type Track } from './track.ts';

const MINUTES = 20;
const SPANS = 4;
const SAMPLE_MS = 5000;
/** As much churn as Hetzner's allowances can bear for good. */
const [CLOUD_ROUND_MS, DEDICATED_ROUND_MS] = [60_000, 75_000];
const MACHINES_PER_ROUND = 6;

/** Clusters, machines and certificates come and go. Resolves to the median of each gauge in each quarter of the time. */
export async function soak(track: Track): Promise<Record<string, Figures>> {
  const endsAt = Date.now() + MINUTES * 60_000;
  const repeat = async (everyMs: number, round: (count: number) => Promise<unknown>): Promise<void> => {
    for (let count = 0; Date.now() < endsAt; count++) await Promise.all([round(count), sleep(everyMs)]);
  };
  const [cloudTenants, robotTenant] = [[await track.addTenant(), await track.addTenant()], await track.addTenant()];
  const server = Object.assign(robotTenant.addServer(), { bootMs: BOOT_MS });
  await robotTenant.kube.apply(cluster({ vSwitch: { vlanID: 4010, ipRange: '10.0.16.0/24' } }), host(server.listing));
  const samples: Record<string, number>[] = [];
  await Promise.all([
    ...cloudTenants.map((tenant) => repeat(CLOUD_ROUND_MS, (count) => cloudRound(track, tenant, count))),
    repeat(DEDICATED_ROUND_MS, (count) => dedicatedRound(track, robotTenant, `${CLUSTER}-metal-${count}`)),
    repeat(SAMPLE_MS, async () => samples.push(await sample(track))),
  ]);

  const spans = Array.from({ length: SPANS }, (_, index) => {
    const span = samples.slice((index * samples.length) / SPANS, ((index + 1) * samples.length) / SPANS);
    const medians = Object.keys(span[0] ?? {}).map((gauge) => [gauge, median(span.map((one) => one[gauge] ?? 0))]);
    return [`To minute ${((index + 1) * MINUTES) / SPANS}`, Object.fromEntries(medians)];
  });
  return Object.fromEntries(spans);
}

async function sample({ sandbox: { operator } }: Track): Promise<Record<string, number>> {
  return {
    'Resident memory (MiB)': memoryMiB(operator),
    'Heap in use (MiB)': (await operator.metric('nodejs_heap_size_used_bytes')) / 2 ** 20,
    Sockets: socketCount(operator),
    Timers: await operator.metric('nodejs_active_resources', 'type="Timeout"'),
  };
}

async function cloudRound(track: Track, tenant: Tenant, count: number): Promise<void> {
  const name = `${tenant.namespace}-${count}`;
  const machines = numbered(name, MACHINES_PER_ROUND);
  track.sandbox.bootCloudServersAsNodes(tenant);
  await track.addClusters(tenant, [name]);
  await track.addMachines(tenant, { [name]: machines });
  for (const machine of machines) await certifyAndForget(track, machine);
  await tenant.kube.delete(Cluster, name);
  await tenant.kube.untilGone(Cluster, name);
  const secrets = [`${name}-kubeconfig`, ...machines.map((machine) => `${machine}-bootstrap`)];
  for (const secret of secrets) await tenant.kube.delete(Secret, secret);
}

async function dedicatedRound(track: Track, tenant: Tenant, name: string): Promise<void> {
  await tenant.kube.apply(tenant.bareMetalMachine(name));
  await track.untilAll(HetznerBareMetalMachine, [name], ({ status }) => status?.ready);
  await certifyAndForget(track, `bm-${name}`);
  await tenant.kube.delete(Machine, name);
  await tenant.kube.untilGone(Machine, name);
  await tenant.kube.delete(Secret, `${name}-bootstrap`);
}

/** A real cluster's controllers would remove the request and the Node. */
async function certifyAndForget({ sandbox: { workload } }: Track, node: string): Promise<void> {
  const { metadata } = await until(`the certificate of ${node}`, async () =>
    (await workload.admin.client.list(SigningRequest)).find(
      ({ spec, status }) => spec.username === `system:node:${node}` && status?.certificate,
    ),
  );
  await workload.admin.delete(SigningRequest, metadata.name);
  await workload.admin.delete(NodeObject, node);
}
