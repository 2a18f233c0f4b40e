import type { Static, TSchema } from 'typebox';
import { checked } from '../validation.ts';
import * as schemas from './schemas.ts';

// From Robot's replies to what our callers see.

/** Our own status for a vSwitch member whose status is missing or unreadable in Robot's reply. */
export const UNKNOWN_MEMBERSHIP = 'unknown';
const SINGLE_ADDRESS_MASK = '255.255.255.255';

export function fits<T extends TSchema>(schema: T, entry: unknown): entry is Static<T> {
  const misfit = new Error();
  try {
    checked(schema, entry, () => misfit);
    return true;
  } catch (error) {
    if (error !== misfit) throw error;
    return false;
  }
}

export function serverIn({ server }: Static<typeof schemas.serverReply>): schemas.RobotServer {
  return {
    server_number: server.server_number,
    server_name: server.server_name ?? '',
    server_ip: server.server_ip,
    server_ipv6_net: server.server_ipv6_net,
    ip: server.ip?.filter((entry) => typeof entry === 'string') ?? [],
    subnet: server.subnet?.filter((entry) => fits(schemas.subnet, entry)) ?? [],
    product: server.product ?? '',
    dc: server.dc ?? '',
    status: server.status ?? 'unknown',
    cancelled: server.cancelled ?? false,
    paid_until: server.paid_until ?? undefined,
  };
}

/**
 * Robot does not document these entries, and clients disagree on their shape. One that we cannot read stays in the
 * list, where it matches no key, so that it is not mistaken for Robot reporting none.
 */
export function hostKeyIn(entry: unknown): string {
  const fingerprint = fits(schemas.keyEntry, entry) ? entry.key.fingerprint : entry;
  return typeof fingerprint === 'string' ? fingerprint.replaceAll(/^SHA256:|=+$/gi, '') : JSON.stringify(entry);
}

export function vSwitchIn(reply: Static<typeof schemas.vSwitchReply>): schemas.VSwitch {
  const server = (reply.server ?? []).map((entry) => {
    if (!fits(schemas.member, entry)) return { status: UNKNOWN_MEMBERSHIP };
    const { server_number, status } = entry;
    return { server_number, status: typeof status === 'string' ? status : UNKNOWN_MEMBERSHIP };
  });
  return { ...reply, server, subnet: reply.subnet ?? [], cloud_network: reply.cloud_network ?? [] };
}

export function failoverIPIn({ failover }: Static<typeof schemas.failoverReply>): schemas.FailoverIP {
  return {
    ip: failover.ip,
    isSubnet: (failover.netmask ?? SINGLE_ADDRESS_MASK) !== SINGLE_ADDRESS_MASK,
    owner: { number: failover.server_number ?? undefined, ip: failover.server_ip ?? undefined },
    routedTo: failover.active_server_ip || undefined,
  };
}
