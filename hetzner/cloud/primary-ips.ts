import { type Static, Type } from 'typebox';
import { nullable } from '../validation.ts';
import { Collection, type Connection, type Labels, protection, resourceFields } from './collection.ts';
import { kindOf } from './kind.ts';
import { withIPv4 } from './servers.ts';

const primaryIP = Type.Object({
  ...resourceFields,
  created: Type.String(),
  type: Type.String(),
  ip: Type.String(),
  location: Type.Object({ name: Type.String(), network_zone: Type.String() }),
  /** The server that has it. */
  assignee_id: nullable(Type.Integer()),
  /** It is deleted with that server. */
  auto_delete: Type.Boolean(),
  /** By Hetzner, after an abuse report. */
  blocked: Type.Boolean(),
  protection,
});
export type PrimaryIP = Static<typeof primaryIP>;
const KIND = kindOf('primary_ip', primaryIP, { query: { sort: 'id:asc' } });

/** Every public address of a server is one, so the list is long. Only a cluster with NAT gateways reads it. */
export class PrimaryIPs extends Collection<PrimaryIP> {
  constructor(connection: Connection) {
    super(connection, KIND, ({ ip }) => [withIPv4(ip)]);
  }

  /** An IPv4 address that outlives its servers. */
  create(request: { name: string; labels: Labels; location: string }): Promise<PrimaryIP> {
    const fields = { type: 'ipv4', auto_delete: false };
    return this.postAndWait({ ...request, ...fields });
  }
}
