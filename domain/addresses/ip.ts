import ipaddr from 'ipaddr.js';

// IPv4 addresses as numbers, so that a range of any size is two of them.

interface Span {
  first: number;
  last: number;
}

export function toNumber(address: string): number {
  return ipaddr.IPv4.parse(address).octets.reduce((sum, octet) => sum * 256 + octet);
}

export function toAddress(number: number): string {
  return [24, 16, 8, 0].map((shift) => (number >>> shift) & 255).join('.');
}

export function prefixLengthOf(cidr: string): number {
  return Number(cidr.split('/')[1]);
}

export function spanOf(cidr: string): Span {
  const first = toNumber(cidr.slice(0, cidr.indexOf('/')));
  return { first, last: first + 2 ** (32 - prefixLengthOf(cidr)) - 1 };
}

/** Whether `cidr` holds all of an address or a range. */
export function contains(cidr: string, inner: string): boolean {
  const [outer, { first, last }] = [spanOf(cidr), spanOf(inner.includes('/') ? inner : `${inner}/32`)];
  return outer.first <= first && last <= outer.last;
}

export function overlaps(one: string, other: string): boolean {
  return contains(one, other) || contains(other, one);
}

export function gatewayOf(cidr: string): string {
  return toAddress(spanOf(cidr).first + 1);
}

/** The network, gateway and broadcast addresses. */
export function reservedIn(cidr: string): string[] {
  const { first, last } = spanOf(cidr);
  return [first, first + 1, last].map(toAddress);
}

/** One spelling for each IP address. Other text stays as it is. */
export function canonical(address: string): string {
  return ipaddr.IPv6.isValid(address) ? ipaddr.IPv6.parse(address).toRFC5952String() : address;
}
