import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { Kube } from './kubernetes/kube.ts';
import { type Kubelet, SigningRequest } from './kubernetes/kubelet.ts';
import { hostName, provisionedByCaph } from './manifests.ts';
import type { ListedServer } from './robot/servers.ts';
import type { Sandbox } from './sandbox.ts';
import type { Tenant } from './tenant.ts';

export interface RunningNode {
  server: ListedServer;
  ip: string;
  machineName: string;
  kubelet: Kubelet;
}

/** A dedicated node that CAPH left running. Nothing answers SSH at its address. */
export async function runningNode(sandbox: Sandbox, tenant: Tenant, hostSpec: object = {}): Promise<RunningNode> {
  const server = tenant.listServer();
  const machineName = `worker-${server.number}`;
  await tenant.kube.apply(provisionedByCaph(tenant.namespace, machineName, server, hostSpec));
  return { server, ip: server.ipv4 ?? '', machineName, kubelet: await sandbox.kubelet(`bm-${machineName}`) };
}

export async function patchHost({ kube }: Tenant, { server }: RunningNode, spec: object): Promise<void> {
  await kube.patch(HetznerBareMetalHost, hostName(server), { spec });
}

type Verdict = NonNullable<NonNullable<SigningRequest['status']>['conditions']>[number];

/** The decision on a CSR so far, if any. */
export async function decisionOn(workload: Kube, name: string): Promise<Verdict | undefined> {
  return (await workload.get(SigningRequest, name)).status?.conditions?.[0];
}

export async function untilDecided(workload: Kube, name: string): Promise<Verdict> {
  const { status } = await workload.until(SigningRequest, name, ({ status }) => status?.conditions?.length);
  return status?.conditions?.[0] as Verdict;
}
