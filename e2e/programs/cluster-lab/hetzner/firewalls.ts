import type { SimulatedFirewall } from '../../../harness/cloud/model.ts';
import { chain, filter, INTERNET, STRANGER_NAMESPACE } from './links.ts';
import type { Part } from './parts.ts';

type Rule = SimulatedFirewall['rules'][number];

/** A server's public link. */
export interface Guarded {
  link: string;
  firewalls: SimulatedFirewall[];
  isCutOff: boolean;
}

const ALWAYS = [
  'ct state established,related accept',
  'icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept',
];

function linesOf({ direction, protocol, port, source_ips = [], destination_ips = [] }: Rule): string[] {
  const [field, ranges] = direction === 'in' ? ['saddr', source_ips] : ['daddr', destination_ips];
  return ranges.map((range) => {
    const isIPv6 = range.includes(':');
    const name = protocol === 'icmp' && isIPv6 ? 'ipv6-icmp' : protocol;
    const ports = port && port !== 'any' ? ` th dport ${port}` : '';
    return `${isIPv6 ? 'ip6' : 'ip'} ${field} ${range} meta l4proto ${name}${ports} accept`;
  });
}

/** With a firewall, all that no rule admits stays out. All may leave, unless there is a rule for that direction. */
function rulesFor({ firewalls, isCutOff }: Guarded, direction: 'in' | 'out'): string[] {
  if (isCutOff) return ['drop'];
  const rules = firewalls.flatMap((firewall) => firewall.rules).filter((rule) => rule.direction === direction);
  const isFiltered = direction === 'in' ? firewalls.length > 0 : rules.length > 0;
  return isFiltered ? [...ALWAYS, ...rules.flatMap(linesOf), 'drop'] : [];
}

/** Cloud firewalls are stateful, and act outside the server, on its public interface alone. */
export function cloudFirewalls(servers: Guarded[]): Part {
  const inbound = servers.map(({ link }) => `oifname "${link}" jump in_${link}`);
  const outbound = servers.map(({ link }) => `iifname "${link}" jump out_${link}`);
  return filter(INTERNET, [
    ...servers.map((server) => chain(`in_${server.link}`, rulesFor(server, 'in'))),
    ...servers.map((server) => chain(`out_${server.link}`, rulesFor(server, 'out'))),
    // nmap loses an open port's answer among thousands of refusals.
    chain('inbound', [`oifname "${STRANGER_NAMESPACE}" tcp flags & rst == rst drop`, ...inbound], 'postrouting'),
    // Connections are tracked only while some rule asks for their state.
    chain('outbound', ['ct state new counter', ...outbound], 'prerouting'),
  ]);
}
