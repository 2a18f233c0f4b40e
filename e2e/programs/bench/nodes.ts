import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { KubeService } from '../../../domain/load-balancers/kubernetes-service.ts';
import { SERVICE_UID_LABEL } from '../../../domain/ownership/labels.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { NodeObject, UNINITIALIZED_TAINT } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import { balancedService } from '../../harness/services.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { OURS, race } from './contenders.ts';
import { restoreFleet } from './copies.ts';
import { memoryMiB } from './process.ts';
import { type Figures, printTable, secondsFor } from './report.ts';
import { inParallel, numbered, type Track } from './track.ts';

const [NODES, SERVICES] = [500, 50];
/** All that an lb11 takes. */
const TARGETS = 25;
const LATECOMERS = 5;

const JOIN_CPU = 'CPU time for one more Node (ms)';
const REPORT_CPU = "CPU time for a Node's status report (ms)";
const MEMORY = 'Peak resident memory (MiB)';
const REQUESTS = 'Cloud requests';

/** CAPH leaves this work to Hetzner's cloud controller. */
export async function nodesAndServices(): Promise<void> {
  const targets = { [JOIN_CPU]: 100, [REPORT_CPU]: 5, [MEMORY]: 256, [REQUESTS]: 3600 / 4 };
  printTable(`${NODES} Nodes with ${SERVICES} Services`, await race([OURS], switchToBuiltin), targets);
}

async function switchToBuiltin(track: Track): Promise<Figures> {
  const { workload } = track.sandbox;
  const tenant = await track.addTenant();
  const [nodes, latecomers] = [numbered('m', NODES), numbered('z', LATECOMERS)];
  const services = numbered('service', SERVICES);
  const register = (name: string): Promise<unknown> =>
    workload.admin.client.create(NodeObject, {
      metadata: { name },
      spec: { taints: [{ key: UNINITIALIZED_TAINT, effect: 'NoSchedule' }] },
    });
  const untilInitialized = (names: string[]): Promise<void> =>
    track.untilAll(NodeObject, names, ({ spec }) => spec?.providerID, workload);
  const isServed = (service: KubeService): boolean => conditionOf(service, 'LoadBalancerReady')?.status === 'True';

  await restoreFleet(track, tenant, [...nodes, ...latecomers]);
  await inParallel(nodes, register);
  await inParallel(services, (name) => addServiceWithLoadBalancer(track, tenant, name, nodes.slice(0, TARGETS)));
  track.provider.start();
  await track.untilQuiet();

  const requestsBefore = tenant.cloud.log.length;
  const figures: Figures = {};
  figures['CPU time for that (s)'] = await track.cpuSecondsFor(async () => {
    const cloudProvider = { mode: 'Builtin', maxLoadBalancers: SERVICES };
    await tenant.kube.patch(HetznerCluster, CLUSTER, { spec: { cloudProvider } });
    figures['From the switch to Builtin until all are served (s)'] = await secondsFor(() =>
      Promise.all([untilInitialized(nodes), track.untilAll(KubeService, services, isServed, workload)]),
    );
  });
  let joinSeconds = 0;
  for (const name of latecomers)
    joinSeconds += await track.cpuSecondsFor(() => register(name).then(() => untilInitialized([name])));
  const report = (): Promise<unknown> => {
    const status = { conditions: [{ type: 'Ready', status: 'True', lastHeartbeatTime: new Date().toISOString() }] };
    return inParallel(nodes, (name) => workload.admin.patch(NodeObject, name, { status }, 'status'));
  };
  // The first makes them Ready. The second brings no news, like most.
  await track.cpuSecondsFor(report);
  return {
    ...figures,
    [JOIN_CPU]: (1000 * joinSeconds) / LATECOMERS,
    [REPORT_CPU]: (1000 * (await track.cpuSecondsFor(report))) / NODES,
    [REQUESTS]: tenant.cloud.log.length - requestsBefore,
    [MEMORY]: memoryMiB(track.provider, 'VmHWM'),
  };
}

/** As Hetzner's cloud controller leaves one. Adding all those targets would take more requests than an hour has. */
async function addServiceWithLoadBalancer(
  track: Track,
  { cloud }: Tenant,
  name: string,
  nodes: string[],
): Promise<void> {
  const { admin } = track.sandbox.workload;
  await admin.apply(balancedService(name, { location: 'fsn1' }));
  const { metadata } = await admin.get(KubeService, name);
  const targets = nodes.map((node) => ({ type: 'server', server: { id: cloud.servers.named(node)?.id ?? 0 } }));
  cloud.loadBalancers.add({ name, labels: { [SERVICE_UID_LABEL]: metadata.uid }, targets });
}
