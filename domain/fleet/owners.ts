import type { Cluster, Machine } from '../../api/cluster-api.ts';
import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { PAUSED_ANNOTATION } from '../../api/names.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { titleOf } from '../../operator/messages.ts';
import { type KubeObject, keyOf } from '../../operator/objects.ts';
import { isAllowed, nameLabelOf } from '../load-balancers/adoption.ts';
import {
  ANNOTATION_PREFIX,
  concernsUs,
  type KubeService,
  wantsLoadBalancer,
} from '../load-balancers/kubernetes-service.ts';
import { hasAskedForServer, mayBeServerOf, serverIDOf } from '../nodes/cloud-servers.ts';
import type { Node } from '../nodes/node.ts';
import { claimOf, hasLabels, isForService, MACHINE_LABEL, SERVICE_UID_LABEL } from '../ownership/labels.ts';
import type { CloudResource } from '../ownership/lifecycle.ts';
import type { RegisteredKind } from '../resources/kind.ts';
import { SERVICE_LOAD_BALANCER } from '../resources/service-load-balancer.ts';
import { volumeLabels } from '../resources/volume.ts';
import { type Claim, type PersistentVolume, provisionedNameOf, volumeIDOf } from '../volumes/objects.ts';
import { clusterKeyOf, type Standing } from './items.ts';

/** A workload cluster's objects that can own a resource. A kind that could not be read is undefined. */
export interface WorkloadObjects {
  nodes?: Node[];
  services?: KubeService[];
  storage?: { persistentVolumes: PersistentVolume[]; claims: Claim[] };
}

export interface Objects {
  clusters: Cluster[];
  machines: Machine[];
  cloudMachines: HCloudMachine[];
  workloads: ReadonlyMap<HetznerCluster, WorkloadObjects>;
}

/** A resource, with the registry's kinds that it may be of: load balancers, for one, have two. */
export interface Listed {
  /** What Hetzner's CLI calls it. */
  kind: string;
  registered: RegisteredKind[];
  resource: CloudResource;
}

/** Whether an object of the workload cluster would be its owner. */
export function isOfWorkload(cluster: HetznerCluster, resource: CloudResource): boolean {
  return isForService(resource) || hasLabels(resource, volumeLabels(cluster));
}

const owned = (owner: string): Standing => ({ state: 'owned', owner });
const unknown = (note: string): Standing => ({ state: 'unknown', note });
const leaked = (note: string): Standing => ({ state: 'leaked', note });
const UNREAD = unknown('Its workload cluster could not be read');

/** Finds the object that owns a resource with a cluster's labels. */
export class Owners {
  readonly #byServerID = new Map<string, KubeObject>();
  /** They may have a server, and do not know its ID yet. */
  readonly #asking: HCloudMachine[];
  readonly #clusters: Map<string, Cluster>;
  readonly #workloads: Objects['workloads'];
  /** By what a resource has of its owner: a Service's UID, a volume's ID, or the name that a claim gives its volume. */
  readonly #inWorkloads = new Map<HetznerCluster, Record<'services' | 'storage', Map<unknown, string> | undefined>>();

  constructor({ clusters, machines, cloudMachines, workloads }: Objects) {
    for (const machine of [...machines, ...cloudMachines]) {
      this.#byServerID.set(`${machine.metadata.namespace} ${serverIDOf(machine)}`, machine);
    }
    this.#asking = cloudMachines.filter((machine) => !machine.spec.providerID && hasAskedForServer(machine));
    this.#clusters = new Map(clusters.map((each) => [keyOf(each.metadata), each]));
    this.#workloads = workloads;
    const title = ({ kind, metadata }: KubeObject): string => `${kind} ${keyOf(metadata)}`;
    for (const [cluster, { services, storage }] of workloads) {
      this.#inWorkloads.set(cluster, {
        services: services && new Map(services.filter(concernsUs).map((each) => [each.metadata.uid, title(each)])),
        storage:
          storage &&
          new Map<unknown, string>([
            ...storage.claims.map((each) => [provisionedNameOf(each), title(each)] as const),
            ...storage.persistentVolumes.map((each) => [volumeIDOf(each), title(each)] as const),
          ]),
      });
    }
  }

  standingOf(cluster: HetznerCluster, listed: Listed): Standing {
    const standing = this.#search(cluster, listed);
    const doubt = standing.state === 'leaked' && this.#doubtAbout(cluster, listed.resource);
    return doubt ? unknown(`${standing.note}, but ${doubt}`) : standing;
  }

  #search(cluster: HetznerCluster, { kind, registered, resource }: Listed): Standing {
    const machine = kind === 'server' && this.#machineOf(cluster, resource as Server);
    if (machine) return owned(titleOf(machine));
    if (kind === 'server' && MACHINE_LABEL in resource.labels) return leaked('No machine has this server');

    const { services, storage } = this.#inWorkloads.get(cluster) ?? {};
    if (isForService(resource)) {
      const service = services?.get(resource.labels[SERVICE_UID_LABEL]);
      if (service || !services) return service ? owned(service) : UNREAD;
      const isKept = kind === 'load-balancer' && isAllowed(cluster, resource as LoadBalancer);
      if (isKept) return { state: 'protected', note: 'Its Service is gone, and allowedLoadBalancers keeps it' };
      const heir = kind === 'load-balancer' && this.#heirOf(cluster, resource);
      if (heir) return unknown(`Its Service is gone, but Service ${keyOf(heir.metadata)} may take it over`);
      return leaked('Its Service is gone');
    }
    if (isOfWorkload(cluster, resource)) {
      const user = storage?.get(resource.id) ?? storage?.get(resource.name);
      return user ? owned(user) : storage ? leaked('No PersistentVolume names this volume') : UNREAD;
    }
    // The cluster looks after every resource of the kinds that it uses, and removes those that it no longer wants.
    const isUsed = registered.some((each) => each !== SERVICE_LOAD_BALANCER && each.isUsedBy(cluster));
    return isUsed ? owned(titleOf(cluster)) : leaked('The HetznerCluster asks for no such resource');
  }

  #machineOf(cluster: HetznerCluster, server: Server): KubeObject | undefined {
    const { namespace } = cluster.metadata;
    return (
      this.#byServerID.get(`${namespace} ${server.id}`) ??
      this.#asking.find((each) => each.metadata.namespace === namespace && mayBeServerOf(cluster, each, server))
    );
  }

  /** A Service that comes back from a backup has a new UID, and finds its load balancer by name. */
  #heirOf(cluster: HetznerCluster, balancer: CloudResource): KubeService | undefined {
    const isNamedBy = (service: KubeService): boolean =>
      hasLabels(balancer, nameLabelOf(service)) ||
      service.metadata.annotations?.[`${ANNOTATION_PREFIX}name`]?.trim() === balancer.name;
    return this.#workloads.get(cluster)?.services?.find((each) => wantsLoadBalancer(each) && isNamedBy(each));
  }

  /** Why a missing owner may yet come, or may be elsewhere. */
  #doubtAbout(cluster: HetznerCluster, resource: CloudResource): string | undefined {
    const { metadata, status } = cluster;
    if (claimOf(cluster, resource) !== 'ours') return "it has only CAPH's label, which names no namespace";
    const owner = this.#clusters.get(clusterKeyOf(cluster));
    if (!owner) return 'its Cluster is missing, as during a move or a restore';
    if (metadata.annotations?.[PAUSED_ANNOTATION] !== undefined || owner.spec?.paused)
      return 'the cluster is paused, as during a move or a restore';
    if (!status?.initialization?.provisioned)
      return 'the cluster is not provisioned here yet: it may be half restored, or run by another management cluster';
    return undefined;
  }
}
