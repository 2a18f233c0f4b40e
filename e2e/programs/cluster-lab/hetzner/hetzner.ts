import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { numberPublicAddressesBy } from '../../../harness/cloud/addresses.ts';
import { repeat } from '../../../harness/repeat.ts';
import type { Sandbox } from '../../../harness/sandbox.ts';
import type { Tenant } from '../../../harness/tenant.ts';
import { cloudAddress, STRANGER } from '../addresses.ts';
import { Containers } from './containers.ts';
import { cloudFirewalls, type Guarded } from './firewalls.ts';
import { INTERNET, namespace, publicLink, STRANGER_NAMESPACE, setting } from './links.ts';
import { LoadBalancers, namespaceOf } from './load-balancers.ts';
import { startMetadata } from './metadata.ts';
import { networkParts, vSwitchParts } from './networks.ts';
import { type Part, Parts } from './parts.ts';
import { Servers } from './servers.ts';
import { VolumeFolders } from './volumes.ts';

/** Makes real what the simulators hold: servers boot, and packets go where Hetzner would let them. */
export class Hetzner {
  readonly containers: Containers;
  readonly loadBalancers: LoadBalancers;
  readonly #volumes: VolumeFolders;
  readonly #accounts: Servers[] = [];
  readonly #parts: Parts;
  readonly #sandbox: Sandbox;
  readonly #onError: (what: string, error: Error) => void;

  constructor(sandbox: Sandbox, system: string, cgroup: string, onError: (what: string, error: Error) => void) {
    const { folder } = sandbox.surroundings;
    mkdirSync(join(folder, 'load-balancers'));
    this.containers = new Containers(join(system, 'root'), cgroup, join(folder, 'servers'));
    this.loadBalancers = new LoadBalancers(join(system, 'programs'), join(folder, 'load-balancers'));
    this.#volumes = new VolumeFolders(join(folder, 'volumes'), this.containers.owner);
    this.#parts = new Parts(() => this.#wanted(), onError);
    this.#sandbox = sandbox;
    this.#onError = onError;
  }

  async start(authority: string): Promise<void> {
    numberPublicAddressesBy(cloudAddress);
    await this.containers.prepare(authority);
    await startMetadata(this.#sandbox, () => this.#accounts.flatMap(({ cloud }) => [...cloud.keys()]));
    repeat(this.#sandbox, 'network', () => this.converge());
  }

  serve(tenant: Tenant): Servers {
    const [containers, volumes] = [this.containers, this.#volumes];
    const servers = new Servers(tenant, {
      containers,
      volumes,
      converge: () => this.converge(),
      onError: this.#onError,
    });
    this.#accounts.push(servers);
    return servers;
  }

  converge(): Promise<void> {
    return this.#parts.converge();
  }

  #wanted(): Part[] {
    return [
      // Before the links, so that no server is open for a moment.
      cloudFirewalls(this.#accounts.flatMap(guardedOf)),
      namespace(STRANGER_NAMESPACE),
      publicLink(STRANGER_NAMESPACE, 'eth0', STRANGER),
      ...this.#accounts.flatMap((servers) => [...robotParts(servers), ...this.#cloudParts(servers)]),
    ];
  }

  #cloudParts({ tenant: { cloud, robot }, cloud: running }: Servers): Part[] {
    const balancers = cloud.loadBalancers.list;
    const servers = [...running].map(([server, { namespace, isCutOff }]) => ({ ...server, namespace, isCutOff }));
    const members = [...servers, ...balancers.map((balancer) => ({ ...balancer, namespace: namespaceOf(balancer) }))];
    const vSwitchIDs = [...robot.vSwitches.all.values()].filter((one) => !one.isCancelled).map(({ id }) => id);
    return [
      ...servers
        .filter(({ ipv4, ipv6Net }) => ipv4 ?? ipv6Net)
        .map(({ namespace, ipv4, ipv6Net }) => publicLink(namespace, 'eth0', { ipv4, ipv6: ipv6Net && `${ipv6Net}1` })),
      ...balancers.flatMap((balancer) => this.loadBalancers.frameOf(balancer)),
      ...cloud.networks.list.flatMap((network) => networkParts(network, members, vSwitchIDs)),
      ...balancers.flatMap((balancer) => this.loadBalancers.servicesOf(balancer, cloud)),
    ];
  }
}

function guardedOf({ tenant, cloud }: Servers): Guarded[] {
  return [...cloud].map(([server, { namespace: link, isCutOff }]) => ({
    link,
    isCutOff,
    firewalls: tenant.cloud.firewalls.on(server),
  }));
}

function robotParts({ tenant: { robot, servers }, dedicated }: Servers): Part[] {
  const running = [...dedicated].map(([{ listing }, { namespace }]) => ({ ...listing, namespace }));
  // The stand-in for a rescue system listens in the lab's own process.
  const others = servers.filter((server) => !dedicated.has(server));
  const failoverRoutes = [...robot.failoverIPs.all.values()].flatMap(({ ip, routedTo }) => {
    const holder = running.find(({ ipv4 }) => ipv4 === routedTo);
    return holder ? setting(INTERNET, 'route', `${ip} via ${routedTo} dev ${holder.namespace}`) : [];
  });
  return [
    ...others.map(({ listing }) => setting(INTERNET, 'address', `${listing.ipv4}/32 dev lo`)),
    ...running.map(({ namespace, ipv4, ipv6Net }) =>
      publicLink(namespace, 'enp5s0', { ipv4: ipv4 ?? undefined, ipv6: `${ipv6Net}2` }),
    ),
    ...failoverRoutes,
    ...[...robot.vSwitches.all.values()].flatMap((one) => (one.isCancelled ? [] : vSwitchParts(one, running))),
  ];
}
