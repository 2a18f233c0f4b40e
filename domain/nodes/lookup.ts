import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { titleOf } from '../../operator/messages.ts';
import type { KubeObject } from '../../operator/objects.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { clusterNameOf } from '../clusters/owners.ts';
import { hostOf } from '../hosts/claims.ts';
import { nodeNameOf } from './names.ts';

/** The management cluster's objects in one namespace. A reconcile is one, and `explain-csr` has its own. */
export type Objects = Pick<BaseScope, 'get' | 'list' | 'watch'>;

export type ClusterNode =
  | { name: string; machine: HCloudMachine; host?: undefined }
  | { name: string; machine: HetznerBareMetalMachine; host: HetznerBareMetalHost };

/** Which node names exist in a cluster, by its machine objects alone. */
export class Roster {
  readonly cluster: Cluster | undefined;
  readonly nodes: ClusterNode[];
  readonly #byName = new Map<string, ClusterNode[]>();

  constructor(objects: Objects, hetznerCluster: HetznerCluster) {
    const clusterName = clusterNameOf(hetznerCluster);
    const isMember = (machine: KubeObject): boolean => Boolean(clusterName) && clusterNameOf(machine) === clusterName;
    this.cluster = clusterName ? objects.get(Cluster, clusterName) : undefined;
    this.nodes = [
      ...objects.list(HCloudMachine, isMember).map((machine) => ({ name: machine.metadata.name, machine })),
      ...objects.list(HetznerBareMetalMachine, isMember).flatMap((machine) => {
        const host = hostOf(objects, machine);
        return host ? [{ name: nodeNameOf(machine, this.cluster, host.spec.serverID), machine, host }] : [];
      }),
    ];
    for (const node of this.nodes) this.#byName.set(node.name, [...(this.#byName.get(node.name) ?? []), node]);
  }

  find(name: string): ClusterNode | { unknown: string } {
    const [node, twin] = this.#byName.get(name) ?? [];
    if (!node) return { unknown: `No machine of this cluster, or none that has its host yet, is the node ${name}` };
    if (twin) return { unknown: `Both ${titleOf(node.machine)} and ${titleOf(twin.machine)} are the node ${name}` };
    // Its addresses are about to be someone else's.
    if (node.machine.metadata.deletionTimestamp) return { unknown: `${titleOf(node.machine)} is being deleted` };
    return node;
  }
}

export const ROSTER_KINDS = [Cluster, HCloudMachine, HetznerBareMetalMachine, HetznerBareMetalHost];
