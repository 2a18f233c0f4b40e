import { Ajv, type ErrorObject } from 'ajv';
import type { Static } from 'typebox';
import { Type } from 'typebox';
import { parse } from 'yaml';
import { REGIONS } from '../../api/fields.ts';
import { rootDeviceHints } from '../../api/hetzner-bare-metal-host.ts';
import { flag, integer, list, object, oneOf, optional, text } from '../../api/schema.ts';

// What `create` is asked for. The file's keys and the flags have the same names.

const CLOSED = { additionalProperties: false };

const dedicatedServer = object(
  'A dedicated server.',
  {
    server: integer("Robot's number of the server.", { minimum: 1 }),
    rootDeviceHints: optional({ ...rootDeviceHints, ...CLOSED, minProperties: 1 }),
  },
  CLOSED,
);

export const SETTINGS = object(
  'A cluster.',
  {
    // Cluster API adds up to 24 characters to it for a machine's name, which is a host name.
    name: text('up to 36 lower-case letters, digits and "-"', { pattern: '^[a-z]([a-z0-9-]{0,34}[a-z0-9])?$' }),
    kubernetesVersion: text('a version with three numbers, such as v1.34.3', {
      pattern: '^v1\\.[0-9]+\\.[0-9]+$',
      default: 'v1.34.3',
    }),
    location: oneOf('where the cloud servers run', REGIONS, { default: 'fsn1' }),
    sshKey: optional(text("the name of an SSH key in the Cloud project (default: the project's only one)")),
    private: flag('give cloud nodes no public address, and two NAT gateways', { default: false }),
    controlPlanes: oneOf('how many control planes', [1, 3, 5, 7], { default: 3 }),
    controlPlaneType: text('their server type', { default: 'cpx32' }),
    workers: integer('how many cloud workers', { minimum: 0, maximum: 90, default: 2 }),
    workerType: text('their server type', { default: 'cpx32' }),
    dedicated: list('dedicated workers', dedicatedServer, { default: [], maxItems: 100 }),
    raid: flag('install dedicated workers on a RAID 1 of their disks', { default: false }),
    cniChart: optional(text("a Helm chart to use in place of Cilium's, such as a mirror's copy, or none")),
    csiChart: optional(text("the same for Hetzner's CSI node plugin")),
    variables: Type.Record(Type.String(), Type.Unknown(), { default: {} }),
  },
  CLOSED,
);
export type Settings = Static<typeof SETTINGS>;
export type DedicatedServer = Settings['dedicated'][number];

/** The class's variables that follow from a setting, which is checked against Hetzner. */
export const SET_BY: Record<string, keyof Settings> = {
  region: 'location',
  networkZone: 'location',
  sshKey: 'sshKey',
  privateNodes: 'private',
  controlPlaneType: 'controlPlaneType',
  workerType: 'workerType',
  hostPool: 'dedicated',
  swraid: 'raid',
};

// Flags and the file's values come as text.
const validate = new Ajv({ strict: false, useDefaults: true, coerceTypes: true, verbose: true }).compile<Settings>(
  SETTINGS,
);

function explain({ instancePath, keyword, params, message, parentSchema }: ErrorObject): string {
  const field = instancePath.slice(1).replaceAll('/', '.');
  const inside = (name: string): string => (field ? `${field}.${name}` : name);
  if (keyword === 'required') return `${inside(params.missingProperty)} is missing`;
  if (keyword === 'enum') return `${field} must be one of ${params.allowedValues.join(', ')}`;
  if (params.type === 'boolean') return `${field} must be true or false`;
  if (keyword === 'pattern') return `${field} must be ${parentSchema?.description}`;
  if (keyword !== 'additionalProperties') return `${field} ${message}`;
  return `${inside(params.additionalProperty)} is unknown: use one of ${Object.keys(parentSchema?.properties).join(', ')}`;
}

/** Values stay text, since YAML would take a WWN such as 0x5000c5 for a number. A key with no value counts as absent. */
export function parseFile(content: string): Record<string, unknown> {
  if (content.includes('\0')) throw new Error('it is not UTF-8 text: save it as UTF-8');
  const parsed: unknown = parse(content, (_key, value) => value || undefined, { schema: 'failsafe' }) ?? {};
  if (typeof parsed !== 'object' || Array.isArray(parsed)) throw new Error('it must hold keys, such as "name: demo"');
  // Only the class knows their types.
  return { ...parsed, variables: parse(content)?.variables ?? undefined };
}

/** Later sources win. */
export function settingsOf(...sources: Record<string, unknown>[]): Settings {
  const entries = sources.flatMap(Object.entries).filter(([, value]) => value !== undefined);
  const given = Object.fromEntries(
    entries.map(([key, value]) => [key, typeof value === 'string' ? value.trim() : value]),
  );
  for (const key of ['location', 'controlPlaneType', 'workerType', 'kubernetesVersion']) {
    if (key in given) given[key] = String(given[key]).toLowerCase();
  }
  given.kubernetesVersion &&= given.kubernetesVersion.replace(/^(?=\d)/, 'v');
  if (!validate(given)) throw new Error(validate.errors?.map(explain).join('; '));

  const shadowed = Object.keys(given.variables).find((name) => name in SET_BY);
  if (shadowed) throw new Error(`variables.${shadowed} cannot be set: use ${SET_BY[shadowed]}`);
  const numbers = given.dedicated.map(({ server }) => server);
  const repeated = numbers.find((number, index) => numbers.indexOf(number) < index);
  if (repeated) throw new Error(`dedicated names server ${repeated} twice: remove one`);
  if (given.raid && numbers.length === 0) throw new Error('raid is for dedicated servers: name some, or remove it');
  if (given.workers + numbers.length === 0)
    throw new Error('workers is 0, and no dedicated server is named: pods need a node');
  return given;
}

/** `1001`, `1001:WWN`, `1001:WWN,WWN` or `1001:minSizeGB=400,rotational=false`. */
export function parseDedicated(flagValue: string): Record<string, unknown> {
  const [server, disks = ''] = flagValue.trim().replace(/^#/, '').split(/:(.*)/s);
  const parts = disks.split(',').flatMap((part) => part.trim() || []);
  if (parts.length === 0) return { server };
  if (parts.some((part) => part.includes('='))) {
    return { server, rootDeviceHints: Object.fromEntries(parts.map((part) => part.split(/\s*=\s*(.*)/s, 2))) };
  }
  return { server, rootDeviceHints: parts.length === 1 ? { wwn: parts[0] } : { raid: { wwn: parts } } };
}
