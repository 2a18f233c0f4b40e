import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';

// The one module that parses IP addresses. A range is a CIDR, or an address that stands for itself alone.

function asCidr(range: string): string {
  return range.includes('/') ? range : `${range}/${range.includes(':') ? 128 : 32}`;
}

function parse(range: string): [ipaddr.IPv4 | ipaddr.IPv6, number] {
  return ipaddr.parseCIDR(asCidr(range));
}

/** 4, 6, or 0 for text that is no range. ipaddr.js alone would also take `1` or `0x7f.1`. */
export function familyOf(range: string): number {
  return ipaddr.isValidCIDR(asCidr(range)) ? isIP(addressIn(range)) : 0;
}

export function isIPv4Cidr(text: string): boolean {
  return text.includes('/') && familyOf(text) === 4;
}

/** Without the prefix length. */
export function addressIn(range: string): string {
  return range.replace(/\/.*/s, '');
}

export function prefixLengthOf(range: string): number {
  return parse(range)[1];
}

/** One spelling for each address. Other text stays as it is. */
export function canonical(address: string): string {
  return ipaddr.IPv6.isValid(address) ? ipaddr.IPv6.parse(address).toRFC5952String() : address;
}

/** An IPv4-mapped IPv6 address as IPv4. */
export function unmapped(address: string): string {
  return ipaddr.process(address).toString();
}

export function isPrivate(range: string): boolean {
  return ipaddr.parse(addressAt(range, 0)).range() === 'private';
}

export function contains(outer: string, inner: string): boolean {
  const [[base, length], [address, innerLength]] = [parse(outer), parse(inner)];
  return base.kind() === address.kind() && length <= innerLength && address.match(base, length);
}

export function overlaps(one: string, other: string): boolean {
  return contains(one, other) || contains(other, one);
}

/** The network address of a range, with `offset` added to its last byte. */
function addressAt(range: string, offset: number): string {
  const [address, length] = parse(range);
  const family = address.kind() === 'ipv4' ? ipaddr.IPv4 : ipaddr.IPv6;
  const bytes = family.networkAddressFromCIDR(`${address.toString()}/${length}`).toByteArray();
  return ipaddr.fromByteArray(bytes.with(-1, ((bytes.at(-1) ?? 0) + offset) % 256)).toString();
}

/** A range's first host address: that of its gateway, or that of a server in its own /64. */
export function firstHostOf(cidr: string): string {
  return addressAt(cidr, 1);
}

// IPv4 addresses as numbers, so that the allocator can step through a range of any size.

export function toNumber(address: string): number {
  return Buffer.from(ipaddr.IPv4.parse(address).octets).readUInt32BE();
}

export function toAddress(number: number): string {
  return [24, 16, 8, 0].map((shift) => (number >>> shift) & 255).join('.');
}

export function spanOf(cidr: string): { first: number; last: number } {
  const first = toNumber(addressIn(cidr));
  return { first, last: first + 2 ** (32 - prefixLengthOf(cidr)) - 1 };
}

/** The network, gateway and broadcast addresses. */
export function reservedIn(cidr: string): string[] {
  const { first, last } = spanOf(cidr);
  return [first, first + 1, last].map(toAddress);
}
