import { isIPv4 } from 'node:net';
import { Ajv, type ErrorObject } from 'ajv';
import { parse } from 'yaml';
import { variableSchemas } from './bundled-class.ts';
import { assertCompatible } from './combinations.ts';
import { CLOSED, SETTINGS, type Settings } from './settings.ts';

// From the flags and the file, as they are typed, to settings that have been checked.

/** The class's variables that follow from a setting, which is checked against Hetzner. */
const SET_BY: Record<string, keyof Settings> = {
  region: 'location',
  networkZone: 'location',
  sshKey: 'sshKey',
  privateNodes: 'private',
  controlPlaneType: 'controlPlaneType',
  workerType: 'workerType',
  hostPool: 'dedicated',
  swraid: 'raid',
};

function assertValid(given: Record<string, unknown>): asserts given is Settings {
  const shadowed = Object.keys(given.variables ?? {}).find((name) => Object.hasOwn(SET_BY, name));
  if (shadowed) throw new Error(`variables.${shadowed} cannot be set: use ${SET_BY[shadowed]}`);
  const open = Object.entries(variableSchemas()).filter(([name]) => !Object.hasOwn(SET_BY, name));
  const variables = { ...SETTINGS.properties.variables, ...CLOSED, properties: Object.fromEntries(open) };
  // Flags and the file's values come as text.
  const ajv = new Ajv({
    strict: false,
    useDefaults: true,
    coerceTypes: true,
    verbose: true,
    formats: { ipv4: isIPv4 },
  });
  const schema = { ...SETTINGS, properties: { ...SETTINGS.properties, variables } };
  if (!ajv.validate(schema, given)) throw new Error(ajv.errors?.map(explain).join('; '));
}

function explain({ instancePath, keyword, params, message, parentSchema }: ErrorObject): string {
  const field = instancePath.slice(1).replaceAll('/', '.');
  const inside = (name: string): string => (field ? `${field}.${name}` : name);
  if (keyword === 'required') return `${inside(params.missingProperty)} is missing`;
  if (keyword === 'enum') return `${field} must be one of ${params.allowedValues.join(', ')}`;
  if (params.type === 'boolean') return `${field} must be true or false`;
  if (keyword === 'minLength') return `${field} is empty: give it a value, or leave it out`;
  if (keyword === 'pattern' && !field.startsWith('variables.')) return `${field} must be ${parentSchema?.description}`;
  if (keyword !== 'additionalProperties') return `${field} ${message}`;
  return `${inside(params.additionalProperty)} is unknown: use one of ${Object.keys(parentSchema?.properties).join(', ')}`;
}

const BOOLEAN_KEYS = ['private', 'raid', 'rotational', 'podRoutes', 'volumes'];

/** A key with no value counts as absent, and a boolean may be spelt as in a manifest. */
function revive(key: unknown, value: unknown): unknown {
  if (typeof value !== 'string' || !BOOLEAN_KEYS.includes(key as string)) return value || undefined;
  return value.replace(/^(true|yes|on)$/i, 'true').replace(/^(false|no|off)$/i, 'false') || undefined;
}

/** Values stay text, since YAML would take a WWN such as 0x5000c5 for a number. */
export function parseFile(content: string): Record<string, unknown> {
  if (content.includes('\0')) throw new Error('it is not UTF-8 text: save it as UTF-8');
  // Text that is copied from a web page has no-break spaces.
  const plain = content.replaceAll('\u00a0', ' ').replaceAll(/\r\n?/g, '\n');
  const parsed: unknown = parse(plain, revive, { schema: 'failsafe' }) ?? {};
  if (typeof parsed !== 'object' || Array.isArray(parsed)) throw new Error('it must hold keys, such as "name: demo"');
  return { ...parsed };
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
  const typed = Object.keys(given);
  assertValid(given);
  // Hetzner's CSI controller then comes with a node plugin of its own.
  if (given.variables.volumes === false) given.csiChart ??= 'none';
  assertCompatible(given, typed);
  return given;
}

/** `1001`, `1001:WWN`, `1001:WWN,WWN` or `1001:minSizeGB=400,rotational=false`. */
export function parseDedicated(flagValue: string): Record<string, unknown> {
  const [server, disks = ''] = flagValue.trim().replace(/^#/, '').split(/:(.*)/s);
  const parts = disks.split(',').flatMap((part) => part.trim() || []);
  if (parts.length === 0) return { server };
  if (parts.some((part) => part.includes('='))) {
    const rules = parts.map((part) => part.split(/\s*=\s*(.*)/s, 2));
    const repeated = rules.find(([key], index) => rules.findIndex(([other]) => other === key) < index);
    if (repeated)
      throw new Error(`--dedicated ${flagValue} has ${repeated[0]} twice: for a RAID, write ${server}:WWN,WWN`);
    return { server, rootDeviceHints: Object.fromEntries(rules) };
  }
  return { server, rootDeviceHints: parts.length === 1 ? { wwn: parts[0] } : { raid: { wwn: parts } } };
}
