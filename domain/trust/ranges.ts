import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';

/** An address or a range, with what is known about it. */
export interface LabelledRange {
  range: [ipaddr.IPv4 | ipaddr.IPv6, number];
  label: string;
}

/** A block for each address or CIDR. Anything else, such as a host name or an absent field, gives none. */
export function rangesOf(label: string, ...texts: (string | null | undefined)[]): LabelledRange[] {
  return texts.flatMap((text) => {
    const [address = '', prefix] = text?.split('/') ?? [];
    // ipaddr.js alone would also take `1` or `0x7f.1`.
    const version = isIP(address);
    const cidr = `${address}/${prefix ?? (version === 4 ? 32 : 128)}`;
    return version && ipaddr.isValidCIDR(cidr) ? [{ range: ipaddr.parseCIDR(cidr), label }] : [];
  });
}

export function rangeHolding<T extends LabelledRange>(candidates: T[], address: string): T | undefined {
  const parsed = ipaddr.parse(address);
  return candidates.find(({ range }) => range[0].kind() === parsed.kind() && parsed.match(range));
}
