import { type Static, type TArray, type TObject, type TProperties, Type } from 'typebox';
import { nullable } from '../validation.ts';

// Robot's replies, as far as we read them.

const texts = Type.Array(Type.String());
const listOf = <P extends TProperties>(properties: P): TArray<TObject<P>> => Type.Array(Type.Object(properties));

export const failure = Type.Object({
  error: Type.Object({
    code: Type.String(),
    message: Type.Optional(Type.String()),
    missing: Type.Optional(nullable(texts)),
    invalid: Type.Optional(nullable(texts)),
  }),
});

export const anything = Type.Unknown();

const server = Type.Object({
  server_number: Type.Integer(),
  server_name: Type.String(),
  server_ip: nullable(Type.String()),
  server_ipv6_net: Type.Optional(nullable(Type.String())),
  ip: Type.Optional(nullable(texts)),
  subnet: Type.Optional(nullable(listOf({ ip: Type.String(), mask: Type.Union([Type.String(), Type.Integer()]) }))),
  product: Type.String(),
  dc: Type.String(),
  status: Type.String(),
  cancelled: Type.Boolean(),
});
export type RobotServer = Static<typeof server>;
export const serverReply = Type.Object({ server });
export const serverList = Type.Array(serverReply);

export const resetReply = Type.Object({ reset: Type.Object({ type: texts }) });

const keyEntries = listOf({ key: Type.Object({ fingerprint: Type.String() }) });
const rescue = Type.Object({
  active: Type.Boolean(),
  authorized_key: keyEntries,
  host_key: keyEntries,
  boot_time: Type.Optional(nullable(Type.String())),
});
export type Rescue = Static<typeof rescue>;
export const rescueReply = Type.Object({ rescue });

const key = Type.Object({ name: Type.String(), fingerprint: Type.String() });
export type RobotKey = Static<typeof key>;
export const keyReply = Type.Object({ key });
export const keyList = Type.Array(keyReply);

const vSwitchFields = { id: Type.Integer(), name: Type.String(), vlan: Type.Integer(), cancelled: Type.Boolean() };
const subnetFields = { ip: Type.String(), mask: Type.Integer(), gateway: Type.String() };
export const vSwitchList = listOf(vSwitchFields);
export const vSwitchReply = Type.Object({
  ...vSwitchFields,
  server: listOf({ server_number: Type.Integer(), status: Type.String() }),
  subnet: listOf(subnetFields),
  cloud_network: listOf({ id: Type.Integer(), ...subnetFields }),
});
export type VSwitchSummary = Static<typeof vSwitchList>[number];
export type VSwitch = Static<typeof vSwitchReply>;
