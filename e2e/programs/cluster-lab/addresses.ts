// The lab's "internet" has only the ranges that are set aside for documentation.

export const PUBLIC_RANGES = ['192.0.2.0/24', '198.51.100.0/24', '203.0.113.0/24'];

/** Every server's gateway. The management cluster, the mirror and the probes have this address too. */
export const GATEWAY = '203.0.113.1';
export const MIRROR_NAME = 'mirror.lab';
/** Stands for Hetzner's metadata service, whose own address the lab never uses. */
export const METADATA = '192.0.2.254';
/** A stranger on the internet, from whom the scans come. */
export const STRANGER = { ipv4: '192.0.2.10', ipv6: '2001:db8:ffff::1' };
/** As in the manual. */
export const FAILOVER_IP = '203.0.113.200';

export function cloudAddress(index: number): string {
  if (index >= 190) throw new Error('The lab has no more public addresses');
  return `203.0.113.${9 + index}`;
}

let dedicatedCount = 0;

export function nextDedicatedAddress(): string {
  return `198.51.100.${10 + dedicatedCount++}`;
}
