import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { KubeService } from '../../../domain/load-balancers/kubernetes-service.ts';
import { Secret } from '../../../operator/objects.ts';
import { NodeObject, SigningRequest } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER, cluster, host } from '../../harness/manifests.ts';
import { balancedService } from '../../harness/services.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { until } from '../../harness/until.ts';
import { OURS } from './contenders.ts';
import { memoryMiB, socketCount } from './process.ts';
import { type Figures, median, printTable } from './report.ts';
import { BOOT_MS, numbered, Track } from './track.ts';

const MINUTES = 8;
const SPANS = 4;
const SAMPLE_MS = 5000;
/** As much churn as Hetzner's allowances can bear. */
const [CLOUD_ROUND_MS, SERVICE_ROUND_MS, DEDICATED_ROUND_MS] = [30_000, 30_000, 75_000];
const MACHINES_PER_ROUND = 6;

/** The last quarter may be this much above the second. The first is for warming up. */
const LEEWAY = { 'Resident memory (MiB)': 1.05, 'Heap in use (MiB)': 1.05, Sockets: 1.25 };

export async function soak(): Promise<void> {
  const spans = await Track.with(OURS, churn);
  const second = spans[1]?.[1] ?? {};
  const targets = Object.entries(LEEWAY).map(([gauge, factor]) => [gauge, Number(second[gauge]) * factor]);
  printTable('Soak', Object.fromEntries(spans.toReversed()), Object.fromEntries(targets));
}

/** Clusters, machines, certificates and Services come and go. Gives each gauge's median in each quarter of the time. */
async function churn(track: Track): Promise<[string, Figures][]> {
  const endsAt = Date.now() + MINUTES * 60_000;
  const repeat = async (everyMs: number, round: (count: number) => Promise<unknown>): Promise<void> => {
    for (let count = 0; Date.now() < endsAt; count++) await Promise.all([round(count), sleep(everyMs)]);
  };
  const [cloudTenants, robotTenant] = [[await track.addTenant(), await track.addTenant()], await track.addTenant()];
  const server = Object.assign(robotTenant.addServer(), { bootMs: BOOT_MS });
  await robotTenant.kube.apply(cluster({ vSwitch: { vlanID: 4010, ipRange: '10.0.16.0/24' } }), host(server.listing));
  const provided = await track.addTenant();
  await track.addClusters(provided, ['provided'], { cloudProvider: { mode: 'Builtin' } });
  const samples: Record<string, number>[] = [];
  await Promise.all([
    ...cloudTenants.map((tenant) => repeat(CLOUD_ROUND_MS, (count) => cloudRound(track, tenant, count))),
    repeat(DEDICATED_ROUND_MS, (count) => dedicatedRound(track, robotTenant, `${CLUSTER}-metal-${count}`)),
    repeat(SERVICE_ROUND_MS, (count) => serviceRound(track, `service-${count}`)),
    repeat(SAMPLE_MS, async () => samples.push(await sample(track))),
  ]);

  return Array.from({ length: SPANS }, (_, index) => {
    const span = samples.slice((index * samples.length) / SPANS, ((index + 1) * samples.length) / SPANS);
    const medians = Object.keys(span[0] ?? {}).map((gauge) => [gauge, median(span.map((one) => one[gauge] ?? 0))]);
    return [`To minute ${((index + 1) * MINUTES) / SPANS}`, Object.fromEntries(medians)];
  });
}

async function sample({ sandbox: { operator } }: Track): Promise<Record<keyof typeof LEEWAY, number>> {
  return {
    'Resident memory (MiB)': memoryMiB(operator),
    'Heap in use (MiB)': (await operator.metric('nodejs_heap_size_used_bytes')) / 2 ** 20,
    Sockets: socketCount(operator),
  };
}

async function cloudRound(track: Track, tenant: Tenant, count: number): Promise<void> {
  const name = `${tenant.namespace}-${count}`;
  const machines = numbered(name, MACHINES_PER_ROUND);
  track.sandbox.bootCloudServersAsNodes(tenant);
  await track.addClusters(tenant, [name]);
  await track.addMachines(tenant, name, machines);
  for (const machine of machines) await certifyAndForget(track, machine);
  await tenant.kube.delete(Cluster, name);
  await tenant.kube.untilGone(Cluster, name);
  const secrets = [`${name}-kubeconfig`, ...machines.map((machine) => `${machine}-bootstrap`)];
  for (const secret of secrets) await tenant.kube.delete(Secret, secret);
}

async function serviceRound({ sandbox: { workload } }: Track, name: string): Promise<void> {
  await workload.admin.apply(balancedService(name, { location: 'fsn1' }));
  await workload.admin.until(KubeService, name, ({ status }) => status?.loadBalancer?.ingress);
  await workload.admin.delete(KubeService, name);
  await workload.admin.untilGone(KubeService, name);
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
