import { Cluster, Machine, MachineDeployment } from '../../../api/cluster-api.ts';
import { KINDS } from '../../../api/kinds.ts';
import { type KubeObject, type Resource, Secret } from '../../../operator/objects.ts';
import type { Stored } from '../cloud/store.ts';
import type { ListedServer } from '../robot/servers.ts';
import type { SimulatedVSwitch } from '../robot/vswitches.ts';
import type { Tenant } from '../tenant.ts';

export interface StoredObject extends KubeObject {
  spec?: unknown;
  status?: object;
}

/** Owners come before what they own. */
export const RESOURCES: Resource[] = [Secret, Cluster, MachineDeployment, Machine, ...KINDS];
export const CLOUD_KINDS = ['servers', 'networks', 'loadBalancers', 'placementGroups', 'firewalls'] as const;

/** What a user has in the API server and at Hetzner. */
export interface StoredState {
  objects: StoredObject[];
  cloud: Record<(typeof CLOUD_KINDS)[number], Stored[]>;
  servers: ListedServer[];
  vSwitches: (Omit<SimulatedVSwitch, 'members'> & { members: [number, string][] })[];
}

export function titleOf({ kind, metadata }: KubeObject): string {
  return `${kind}/${metadata.name}`;
}

/** With no Secret's data, and none of the API server's bookkeeping. */
export function trimmed({ apiVersion, kind }: Resource, { metadata, spec, status }: StoredObject): StoredObject {
  const { name, uid, labels, annotations, finalizers, ownerReferences, deletionTimestamp } = metadata;
  const kept = { name, uid, labels, annotations, finalizers, ownerReferences, deletionTimestamp };
  return { apiVersion, kind, metadata: kept as StoredObject['metadata'], spec, status };
}

export async function storedStateOf({ kube, cloud, robot }: Tenant): Promise<StoredState> {
  const lists = RESOURCES.map(async (resource) => (await kube.list(resource)).map((it) => trimmed(resource, it)));
  const state = {
    objects: (await Promise.all(lists)).flat(),
    cloud: Object.fromEntries(CLOUD_KINDS.map((kind) => [kind, cloud[kind].list])),
    servers: [...robot.servers.values()].map((server) => ({ ...server, armedWith: undefined, lastRescue: undefined })),
    vSwitches: [...robot.vSwitches.all.values()].map((vSwitch) => ({ ...vSwitch, members: [...vSwitch.members] })),
  };
  // A cloud server's user data is a Secret's.
  return JSON.parse(JSON.stringify(state, (key, value) => (key === 'userData' && !value?.name ? undefined : value)));
}
