import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Freshness } from '../../hetzner/inventory.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import type { RobotServer, VSwitch } from '../../hetzner/robot/schemas.ts';
import { titleOf } from '../../operator/messages.ts';
import { Waiting } from '../../operator/outcomes.ts';
import { gatewayOf } from '../addresses/ip.ts';
import { vSwitchIDOf } from '../addresses/vswitch.ts';
import { findServer, networkIDOf, serverIDOf } from '../nodes/cloud-servers.ts';
import type { ClusterNode, Objects, Roster } from '../nodes/lookup.ts';
import { cloudAddresses, cloudAddressFacts } from './cloud.ts';
import { publicAddressFacts, robotAddresses, vSwitchAddressFacts } from './dedicated.ts';
import type { AddressFacts, Facts } from './policy.ts';
import { type LabelledRange, rangesOf } from './ranges.ts';
import { ANOTHER_MACHINE, endpointsOf, GATEWAY, reservedByObjects } from './reserved.ts';

/** Everything that may be believed. The workload cluster is not among it. */
export interface Sources {
  hetznerCluster: HetznerCluster;
  objects: Objects;
  roster: Roster;
  robot: () => Promise<RobotAccount>;
  cloud: () => Promise<CloudProject>;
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
    const own = host ? [this.#fromRobot(host), this.#fromVSwitch(host)] : [this.#fromCloud(machine)];
    const reports = await Promise.allSettled<Partial<Facts>>([...own, this.#reserved()]);
    const parts = reports.map((report) => (report.status === 'fulfilled' ? report.value : this.#gap(report.reason)));
    return {
      machine: titleOf(machine),
      trusted: parts.flatMap(({ trusted }) => trusted ?? []),
      reserved: parts.find(({ reserved }) => reserved)?.reserved ?? [],
      reservedNames: this.#reservedNames(),
      gap: parts.find(({ gap }) => gap)?.gap,
    };
  }

  #gap(error: unknown): Partial<Facts> {
    this.failures.push(error);
    return { gap: (error as Error).message };
  }

  async #fromCloud(machine: HCloudMachine): Promise<AddressFacts> {
    const { cloud, objects, hetznerCluster } = this.#sources;
    return cloudAddressFacts(
      await findServer(objects, await cloud(), hetznerCluster, machine, this.#freshness),
      hetznerCluster,
    );
  }

  async #fromRobot(host: HetznerBareMetalHost): Promise<AddressFacts> {
    return publicAddressFacts(host, await this.#robotServers());
  }

  async #fromVSwitch(host: HetznerBareMetalHost): Promise<AddressFacts> {
    const vSwitch = await this.#vSwitch();
    if (this.#sources.hetznerCluster.spec.vSwitch && !vSwitch) {
      return { trusted: [], gap: "Robot does not list the cluster's vSwitch" };
    }
    return vSwitchAddressFacts(host, vSwitch, this.#hosts(), this.#records());
  }

  readonly #hosts = once(() => this.#sources.objects.list(HetznerBareMetalHost));

  readonly #records = once((): HetznerIPAddress[] => {
    const id = vSwitchIDOf(this.#sources.hetznerCluster);
    return this.#sources.objects.list(HetznerIPAddress, ({ spec }) => spec.vSwitchID === id, 'everywhere');
  });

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

  /** A node's own addresses are among them; its trusted are looked at first. */
  readonly #reserved = once(async (): Promise<Partial<Facts>> => {
    const { hetznerCluster, objects, roster } = this.#sources;
    if (!hetznerCluster.spec.csrApproval?.extraIPRanges?.length) return {};
    const usesRobot = hetznerCluster.spec.vSwitch || roster.nodes.some(({ host }) => host);
    const usesCloud = hetznerCluster.spec.hcloudNetwork?.enabled || roster.nodes.some(({ host }) => !host);
    const atHetzner = await Promise.all([
      usesRobot ? this.#reservedAtRobot() : [],
      usesCloud ? this.#reservedInCloud() : [],
    ]);
    return { reserved: [...reservedByObjects(objects, hetznerCluster, roster.cluster), ...atHetzner.flat()] };
  });

  async #reservedInCloud(): Promise<LabelledRange[]> {
    const { cloud, objects, hetznerCluster, roster } = this.#sources;
    const [project, networkID] = [await cloud(), networkIDOf(hetznerCluster)];
    const ids = roster.nodes.flatMap((node) => (node.host ? [] : (serverIDOf(node.machine) ?? [])));
    const servers = await project.servers.readWith(objects, ids, () => true, this.#freshness);
    const network = networkID ? await project.networks.get(objects, networkID, this.#freshness) : undefined;
    if (hetznerCluster.spec.hcloudNetwork?.enabled && !network) {
      throw new Waiting('WaitingForNetwork', "The cluster's network is not known yet");
    }
    const gateways = network ? [gatewayOf(network.ip_range), ...network.subnets.map(({ gateway }) => gateway)] : [];
    return [
      ...rangesOf(GATEWAY, ...gateways),
      ...servers.flatMap((server) => cloudAddresses(ANOTHER_MACHINE, server, hetznerCluster)),
    ];
  }

  async #reservedAtRobot(): Promise<LabelledRange[]> {
    const [servers, vSwitch] = await Promise.all([this.#robotServers(), this.#vSwitch()]);
    const subnets = vSwitch ? [...vSwitch.subnet, ...vSwitch.cloud_network] : [];
    return [
      ...rangesOf(GATEWAY, ...subnets.map(({ gateway }) => gateway ?? undefined)),
      ...servers.flatMap((server) => robotAddresses(ANOTHER_MACHINE, server)),
    ];
  }
}
