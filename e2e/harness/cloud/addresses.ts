import { randomInt } from 'node:crypto';
import ipaddr from 'ipaddr.js';

let count = 0;
let publicIPv4: ((index: number) => string) | undefined;
/** Picks this process's primary IPs. */
let lastingCount = randomInt(60_000);

/** For a lab that carries real packets to these addresses, which it cannot on loopback. */
export function numberPublicAddressesBy(addressAt: (index: number) => string): void {
  publicIPv4 = addressAt;
}

/** "Public" addresses. The IPv4 one is on loopback, in a /16 that no sandbox uses for anything else. */
export function nextPublicAddresses(): { ipv4: string; ipv6Net: string } {
  count++;
  return {
    ipv4: publicIPv4?.(count) ?? `127.255.${Math.floor(count / 250)}.${1 + (count % 250)}`,
    ipv6Net: `2001:db8:c10d:${count.toString(16)}::`,
  };
}

/** For a primary IP. A NAT gateway listens there on fixed ports, so each process starts at random in a /16 for these. */
export function nextLastingAddress(): string {
  lastingCount++;
  return publicIPv4?.(++count) ?? `127.0.${1 + Math.floor(lastingCount / 250)}.${1 + (lastingCount % 250)}`;
}

/** A CIDR with no host bits set. */
export function isRange(cidr: string): boolean {
  if (!ipaddr.isValidCIDR(cidr)) return false;
  const family = cidr.includes(':') ? ipaddr.IPv6 : ipaddr.IPv4;
  return family.networkAddressFromCIDR(cidr).toString() === ipaddr.parseCIDR(cidr)[0].toString();
}

export function prefixOf(cidr: string): number {
  return Number(cidr.split('/')[1] ?? 32);
}

/** Whether an address or a range lies wholly in `cidr`. */
export function contains(cidr: string, inner: string): boolean {
  const [address, range] = [ipaddr.parse(inner.split('/')[0] ?? ''), ipaddr.parseCIDR(cidr)];
  return (
    address.kind() === range[0].kind() && address.match(range) && (!inner.includes('/') || prefixOf(inner) >= range[1])
  );
}

export function overlaps(one: string, other: string): boolean {
  return contains(one, other) || contains(other, one);
}

export function isPrivate(cidr: string): boolean {
  return ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16'].some((range) => contains(range, cidr));
}

/** The nth address of an IPv4 range. */
export function hostOf(cidr: string, index: number): string {
  const value = ipaddr.IPv4.parseCIDR(cidr)[0].octets.reduce((sum, octet) => sum * 256 + octet) + index;
  return [24, 16, 8, 0].map((shift) => (value >>> shift) & 255).join('.');
}
