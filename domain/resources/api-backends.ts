import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { KubeObject } from '../../operator/objects.ts';
import { hostsByAddress } from '../addresses/pool-reader.ts';
import type { ControlPlanes } from '../clusters/control-planes.ts';
import { clusterNameOf, machineOf } from '../clusters/owners.ts';
import { hostOf } from '../hosts/claims.ts';
import { hostWithNoMachine, serverWithNoMachine } from '../load-balancers/backends.ts';
import { type Backend, backendsAt, targetKeyOf } from '../load-balancers/targets.ts';
import { findServer, serverIDOf } from '../nodes/cloud-servers.ts';
import { ledgerOf } from '../ownership/ledger.ts';
import type { ClusterOwner } from './kind.ts';

// The control planes, as the API server's load balancer sees them.

export function isLeaving({ metadata }: KubeObject): boolean {
  return metadata.deletionTimestamp !== undefined;
}

export async function backendsOf(
  clusterOwner: ClusterOwner,
  { cloud, dedicated }: ControlPlanes,
  balancer: LoadBalancer,
): Promise<Backend[]> {
  const { scope, project } = clusterOwner;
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
  // Only its host knows a dedicated machine's addresses, so any of ours may be those of one whose host is missing.
  const isHostMissing = dedicated.some(
    (machine) => machine.spec.providerID && !isLeaving(owners.get(machine) ?? machine) && !hostOf(scope, machine),
  );
  const withNoMachine = await targetsWithNoMachine(clusterOwner, balancer, backends, isHostMissing);
  return [...backends, ...withNoMachine].sort((a, b) => a.name.localeCompare(b.name));
}

/** The backends of the targets that we added, and that stay although no machine has them. */
async function targetsWithNoMachine(
  { scope, project }: ClusterOwner,
  { targets }: LoadBalancer,
  backends: Backend[],
  isHostMissing: boolean,
): Promise<Backend[]> {
  const cluster = scope.object;
  const ledger = ledgerOf(cluster);
  const desired = scope.select(
    Cluster,
    clusterNameOf(cluster) ?? '',
    (it) => it?.status?.controlPlane?.desiredReplicas,
  );
  const mayLackMachine = backends.filter((backend) => !backend.isLeaving).length < (desired ?? Infinity);
  const hasMachine = (name: string): boolean => scope.select(HCloudMachine, name, Boolean);
  const found: Backend[] = [];
  for (const target of targets) {
    const key = targetKeyOf(target);
    if (backendsAt(backends, target).length > 0 || !ledger.has(`target ${key}`)) continue;
    if (target.server) {
      const [server] = await project.servers.readConfirmed(scope, [target.server.id]);
      if (server) found.push(...serverWithNoMachine(scope, cluster, server, { isTied: true, hasMachine }));
      continue;
    }
    const hosts = scope.list(HetznerBareMetalHost, hostsByAddress(key));
    // If the host is missing too, the target stays while the cluster has fewer control planes than it should have.
    if (isHostMissing || (hosts.length === 0 && mayLackMachine))
      found.push({ name: key, isLeaving: false, claimedAddresses: [key] });
    else found.push(...hosts.flatMap((host) => hostWithNoMachine(scope, host)));
  }
  return found;
}
