import { hostOf, prefixOf } from '../../../harness/cloud/addresses.ts';
import type { SimulatedNetwork } from '../../../harness/cloud/model.ts';
import type { SimulatedVSwitch } from '../../../harness/robot/vswitches.ts';
import { ip } from '../programs.ts';
import { chain, filter, link, namespace, router, setting } from './links.ts';
import type { Part } from './parts.ts';

export const NETWORK_MTU = 1450;
export const VSWITCH_MTU = 1400;

/** A cloud server or a load balancer. */
export interface NetworkMember {
  namespace: string;
  private_net: { network: number; ip: string }[];
  isCutOff?: boolean;
}

/** A dedicated server whose installed system runs. */
export interface VSwitchMember {
  namespace: string;
  number: number;
}

const vSwitchName = (id: number): string => `vswitch${id}`;

/** A vSwitch is only a wire, between the servers that Robot lists as ready. */
export function vSwitchParts({ id, vlan, members }: SimulatedVSwitch, servers: VSwitchMember[]): Part[] {
  const to = vSwitchName(id);
  const ports = servers
    .filter(({ number }) => members.get(number) === 'ready')
    .map(({ namespace: from }) =>
      link({ from, device: `tagged${vlan}`, to, mtu: VSWITCH_MTU, near: [], far: [`link set ${from} master wire`] }),
    );
  return [namespace(to, () => ip(to, 'link add wire up type bridge')), ...ports];
}

/** A network is a router. Each member has what Hetzner's DHCP would give it: a /32, and a route to the network's range. */
export function networkParts(network: SimulatedNetwork, candidates: NetworkMember[], vSwitchIDs: number[]): Part[] {
  const name = `net${network.id}`;
  const gateway = hostOf(network.ip_range, 1);
  const members = candidates.flatMap((member) =>
    member.private_net.flatMap(({ network: id, ip: address }, index) =>
      id === network.id ? { ...member, address, device: `enp${7 + index}s0` } : [],
    ),
  );
  const links = members.map(({ namespace: from, address, device }) => {
    const near = [
      `link set ${device} up`,
      `address add ${address}/32 dev ${device}`,
      `route add ${gateway} dev ${device}`,
      `route add ${network.ip_range} via ${gateway}`,
    ];
    return link({ from, device, to: name, mtu: NETWORK_MTU, near, far: [`route add ${address} dev ${from}`] });
  });
  const routes = network.routes.flatMap((route) => {
    const via = members.find(({ address }) => address === route.gateway);
    return via ? setting(name, 'route', `${route.destination} via ${route.gateway} dev ${via.namespace}`) : [];
  });
  const couplings = network.subnets.flatMap(({ vswitch_id: id, ip_range, gateway: address }) => {
    if (!id || !vSwitchIDs.includes(id)) return [];
    const near = ['link set vswitch up', `address add ${address}/${prefixOf(ip_range)} dev vswitch`];
    const far = [`link set ${name} master wire`];
    return link({ from: name, device: 'vswitch', to: vSwitchName(id), mtu: VSWITCH_MTU, near, far });
  });
  const hidden = network.expose_routes_to_vswitch ? [] : network.routes;
  const cutOff = members.filter(({ isCutOff }) => isCutOff);
  const drops = [
    // Linux would split the packet, or tell its sender. Hetzner promises neither.
    `fib daddr oifname "vswitch" meta length > ${VSWITCH_MTU} drop`,
    ...hidden.map(({ destination }) => {
      const match = destination === '0.0.0.0/0' ? `!= ${network.ip_range}` : destination;
      return `iifname "vswitch" ip daddr ${match} drop`;
    }),
    ...cutOff.flatMap((member) => ['iifname', 'fib daddr oifname'].map((end) => `${end} "${member.namespace}" drop`)),
  ];
  const rules = filter(name, [chain('arriving', drops, 'prerouting')]);
  return [router(name, network.ip_range, gateway), ...links, ...routes, ...couplings, rules];
}
