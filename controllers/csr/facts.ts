import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Freshness } from '../../hetzner/inventory.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import type { RobotServer, VSwitch } from '../../hetzner/robot/schemas.ts';
import { type Block, blocks } from './blocks.ts';
import { publicTestimony, robotAddresses, type Testimony, vSwitchTestimony } from './dedicated.ts';
import { type ClusterNode, type Objects, type Roster, titleOf } from './nodes.ts';
import type { Facts } from './policy.ts';
import { ANOTHER_MACHINE, endpointsOf, GATEWAY, reservedByObjects, vSwitchIDOf } from './reserved.ts';

/** Everything that may be believed. The workload cluster is not among it. */
export interface Sources {
  hetznerCluster: HetznerCluster;
  objects: Objects;
  roster: Roster;
  robot: () => Promise<RobotAccount>;
}

export function once<T>(compute: () => T): () => T {
  let computed: { value: T } | undefined;
  return () => {
    computed ??= { value: compute() };
    return computed.value;
  };
}

/** Gathers facts for any number of nodes, asking each source once, and only if a node needs it. */
export class FactFinder {
  /** Why sources could not be read. Each also shows as a gap in the facts. */
  readonly failures: unknown[] = [];
  readonly #sources: Sources;
  readonly #freshness: Freshness;

  constructor(sources: Sources, freshness: Freshness = {}) {
    this.#sources = sources;
    this.#freshness = freshness;
  }

  async factsAbout({ machine, host }: ClusterNode): Promise<Facts> {
    const own = host ? [this.#fromRobot(host), this.#fromVSwitch(host)] : [];
    const reports = await Promise.allSettled<Partial<Facts>>([...own, this.#reserved()]);
    const parts = reports.map((report) => (report.status === 'fulfilled' ? report.value : this.#gap(report.reason)));
    return {
      machine: titleOf(machine),
      grants: parts.flatMap(({ grants }) => grants ?? []),
      reserved: parts.find(({ reserved }) => reserved)?.reserved ?? [],
      reservedNames: this.#reservedNames(),
      gap: parts.find(({ gap }) => gap)?.gap,
    };
  }

  #gap(error: unknown): Partial<Facts> {
    this.failures.push(error);
    return { gap: (error as Error).message };
  }

  async #fromRobot(host: HetznerBareMetalHost): Promise<Testimony> {
    return publicTestimony(host, await this.#robotServers());
  }

  async #fromVSwitch(host: HetznerBareMetalHost): Promise<Testimony> {
    const vSwitch = await this.#vSwitch();
    if (this.#sources.hetznerCluster.spec.vSwitch && !vSwitch) {
      return { grants: [], gap: "Robot does not list the cluster's vSwitch" };
    }
    return vSwitchTestimony(host, vSwitch, this.#hosts());
  }

  readonly #hosts = once(() => this.#sources.objects.list(HetznerBareMetalHost));

  readonly #robotServers = once(async (): Promise<RobotServer[]> => {
    const { robot, objects } = this.#sources;
    return (await robot()).servers.read(objects, () => true, this.#freshness);
  });

  readonly #vSwitch = once(async (): Promise<VSwitch | undefined> => {
    const { robot, objects, hetznerCluster } = this.#sources;
    const id = vSwitchIDOf(hetznerCluster);
    return id ? (await robot()).vSwitch(id).get(objects, id, this.#freshness) : undefined;
  });

  readonly #reservedNames = once((): string[] => {
    const { hetznerCluster, roster } = this.#sources;
    return [...endpointsOf(hetznerCluster, roster.cluster), ...roster.nodes.map(({ name }) => name)];
  });

  /** A node's own addresses are among them; its grants are looked at first. */
  readonly #reserved = once(async (): Promise<Partial<Facts>> => {
    const { hetznerCluster, objects, roster } = this.#sources;
    if (!hetznerCluster.spec.csrApproval?.extraIPRanges?.length) return {};
    const usesRobot = hetznerCluster.spec.vSwitch || roster.nodes.some(({ host }) => host);
    const atHetzner = usesRobot ? await this.#reservedAtRobot() : [];
    return { reserved: [...reservedByObjects(objects, hetznerCluster, roster.cluster), ...atHetzner] };
  });

  async #reservedAtRobot(): Promise<Block[]> {
    const [servers, vSwitch] = await Promise.all([this.#robotServers(), this.#vSwitch()]);
    const subnets = vSwitch ? [...vSwitch.subnet, ...vSwitch.cloud_network] : [];
    return [
      ...blocks(GATEWAY, ...subnets.map(({ gateway }) => gateway)),
      ...servers.flatMap((server) => robotAddresses(ANOTHER_MACHINE, server)),
    ];
  }
}
