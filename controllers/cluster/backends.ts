import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { hostsByAddress } from '../../domain/addresses/pool-reader.ts';
import { type Backend, targetKeyOf, targetKeysOf } from '../../domain/balancers/targets.ts';
import type { ControlPlanes } from '../../domain/clusters/control-planes.ts';
import { clusterNameOf, machineOf } from '../../domain/clusters/owners.ts';
import { consumerIn, hostOf } from '../../domain/hosts/claims.ts';
import { findServer, serverIDOf } from '../../domain/nodes/cloud-servers.ts';
import { claimOf, MACHINE_LABEL } from '../../domain/ownership/labels.ts';
import { cloudRecordOf } from '../../domain/ownership/record.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { KubeObject } from '../../operator/objects.ts';
import type { Context } from './context.ts';

// The control planes, as the API server's load balancer sees them.

export function isLeaving({ metadata }: KubeObject): boolean {
  return metadata.deletionTimestamp !== undefined;
}

export async function backendsOf(
  context: Context,
  { cloud, dedicated }: ControlPlanes,
  balancer: LoadBalancer,
): Promise<Backend[]> {
  const { scope, project } = context;
  const owners = new Map([...cloud, ...dedicated].map((machine) => [machine as KubeObject, machineOf(scope, machine)]));
  // Cluster API drains a control plane and removes its etcd member before it deletes the infrastructure machine. Its API
  // server fails requests from then on. But the drain needs an API server, so the last one that works stays.
  const isAnotherReady = [...owners].some(
    ([machine, owner]) => owner && ![machine, owner].some(isLeaving) && conditionOf(owner, 'Ready')?.status === 'True',
  );
  const isToGetNoTraffic = (machine: KubeObject): boolean =>
    isLeaving(machine) || (isAnotherReady && isLeaving(owners.get(machine) ?? machine));
  const backends: Backend[] = dedicated.map((machine) => ({
    name: machine.metadata.name,
    isLeaving: isToGetNoTraffic(machine),
    host: hostOf(scope, machine)?.spec.status,
  }));
  for (const machine of cloud) {
    const server = await findServer(scope, project, scope.object, machine);
    const serverID = server?.id ?? serverIDOf(machine);
    backends.push({ name: machine.metadata.name, isLeaving: isToGetNoTraffic(machine), server, serverID });
  }
  const [known, record] = [new Set(backends.flatMap(targetKeysOf)), cloudRecordOf(scope.object)];
  // Only its host knows a dedicated machine's addresses, so any of ours may be those of one whose host is missing.
  const isHostMissing = dedicated.some(
    (machine) => machine.spec.providerID && !isLeaving(owners.get(machine) ?? machine) && !hostOf(scope, machine),
  );
  const desired = scope.select(
    Cluster,
    clusterNameOf(scope.object) ?? '',
    (it) => it?.status?.controlPlane?.desiredReplicas,
  );
  const mayLackMachine = backends.filter((backend) => !backend.isLeaving).length < (desired ?? Infinity);
  const ofHost = (address: string): string[] =>
    isHostMissing ? [address] : ofUnrestoredHost(context, address, mayLackMachine);
  for (const target of balancer.targets) {
    const key = targetKeyOf(target);
    if (known.has(key) || !record.has(`target ${key}`)) continue;
    const keys = target.server ? await ofUnrestoredServer(context, target.server.id) : ofHost(key);
    backends.push({ name: key, isLeaving: false, claimedAddresses: keys });
  }
  return backends.sort((a, b) => a.name.localeCompare(b.name));
}

// A restore brings objects back in any order. A machine that is missing, while its server or its host is still the
// cluster's, has not been deleted. These give the keys of the targets that stay for that reason.

async function ofUnrestoredServer({ scope, project }: Context, id: number): Promise<string[]> {
  const [server] = await project.servers.readConfirmed(scope, [id]);
  const name = server && claimOf(scope.object, server) !== 'foreign' ? server.labels[MACHINE_LABEL] : undefined;
  return name && !scope.select(HCloudMachine, name, Boolean) ? [String(id)] : [];
}

/** If the host is missing too, the target stays while the cluster has fewer control planes than it should have. */
function ofUnrestoredHost({ scope }: Context, address: string, mayLackMachine: boolean): string[] {
  const hosts = scope.list(HetznerBareMetalHost, hostsByAddress(address));
  if (hosts.length === 0) return mayLackMachine ? [address] : [];
  return hosts.flatMap((host) => {
    const name = consumerIn(scope.object, host);
    const isMissing = name && !scope.select(HetznerBareMetalMachine, name, Boolean);
    return isMissing ? targetKeysOf({ name, isLeaving: false, host: host.spec.status }) : [];
  });
}
