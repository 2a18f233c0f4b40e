import { conditionFields } from '../../api/fields.ts';
import { GROUP, type OwnKind, VERSION } from '../../api/kind.ts';
import type { Rule } from '../../api/schema.ts';
import { code, escaped, page, table } from './markdown.ts';

interface Schema {
  type?: string;
  format?: string;
  description?: string;
  default?: unknown;
  enum?: unknown[];
  minimum?: number;
  maximum?: number;
  maxItems?: number;
  required?: string[];
  items?: Schema;
  additionalProperties?: Schema;
  properties?: Record<string, Schema>;
  'x-kubernetes-validations'?: Rule[];
}

/** Where each set of fields was first shown, so that any but the smallest is shown once. */
type Shown = Map<Schema['properties'], string>;

/** Fields that exist only so that objects stored by CAPH lose nothing. */
const UNUSED = /^(Written by CAPH alone|Never written|Not written|CAPH's second list)/;

const MAX_INLINE_FIELDS = 7;

const link = (title: string, text = title): string =>
  `[${text}](#${title.toLowerCase().replaceAll(' ', '-').replaceAll('.', '')})`;

function typeOf(schema: Schema): string {
  if (schema.items) return schema.items.enum ? `list of ${typeOf(schema.items)}` : `${typeOf(schema.items)} list`;
  if (schema.enum) return schema.enum.map(code).join(' ');
  if (schema.additionalProperties) return 'map';
  if (schema.format === 'date-time') return 'time';
  if (schema.maximum !== undefined) return `${schema.minimum} to ${schema.maximum}`;
  return schema.type ?? 'any';
}

function fieldCount({ items, properties = {} }: Schema): number {
  return Object.values(items?.properties ?? properties).reduce((sum, field) => sum + 1 + fieldCount(field), 0);
}

/** A table of the fields under `root`, followed by a section for each object in it that is too large to inline. */
function fieldSections(schema: Schema, kind: string, root: string, shown: Shown): string[] {
  const sections: string[] = [];
  const rowsOf = (parent: Schema, prefix: string): string[][] =>
    Object.entries(parent.properties ?? {}).flatMap(([name, field]) => {
      if (UNUSED.test(field.description ?? '')) return [];
      const [path, inner] = [prefix + name, field.items ?? field];
      const title = `${kind} ${root}.${path}`;
      const isNew = inner.properties !== undefined && (!shown.has(inner.properties) || fieldCount(inner) <= 2);
      const isInline = isNew && fieldCount(inner) <= MAX_INLINE_FIELDS;
      if (isNew) shown.set(inner.properties, isInline ? `${code(path)} in ${link(`${kind} ${root}`)}` : link(title));
      if (isNew && !isInline) sections.push(...fieldSections(inner, kind, `${root}.${path}`, shown));
      const meaning = [
        escaped(field.description),
        field.default !== undefined && `Default: ${code(field.default)}.`,
        field.maxItems && `At most ${field.maxItems}.`,
        inner.properties && !isInline && `See ${isNew ? link(title, 'its fields') : shown.get(inner.properties)}.`,
      ];
      const label = parent.required?.includes(name) ? `**${code(path)}**` : code(path);
      const row = [label, typeOf(field), meaning.filter(Boolean).join(' ')];
      return [row, ...(isInline ? rowsOf(inner, field.items ? `${path}[].` : `${path}.`) : [])];
    });
  const fields = table(['Field', 'Type', 'Meaning'], rowsOf(schema, ''));
  return [`### ${kind} ${root}`, fields, ...sections];
}

/** Each CEL rule, as the field and the message that a refusal gives. */
function refusals(schema: Schema, path: string): [field: string, message: string][] {
  const own = schema['x-kubernetes-validations'] ?? [];
  return [
    ...own.map(({ fieldPath = '', message }): [string, string] => [(path + fieldPath).slice(1), message]),
    ...(schema.items ? refusals(schema.items, `${path}[]`) : []),
    ...Object.entries(schema.properties ?? {}).flatMap(([name, field]) => refusals(field, `${path}.${name}`)),
  ];
}

function refusalRows(spec: Schema): string[][] {
  const all = refusals(spec, '');
  return [...new Set(all.map(([, message]) => message))].map((message) => [
    all.flatMap(([field, its]) => (its === message ? [code(field)] : [])).join(', '),
    escaped(message),
  ]);
}

function kindSections({ kind, description, spec, status }: OwnKind, shown: Shown): string[] {
  const hasStatus = status && !UNUSED.test((status as Schema).description ?? '');
  const statusSections = (): string[] => (hasStatus ? fieldSections(status as Schema, kind, 'status', shown) : []);
  if (kind.endsWith('Template')) {
    const copied = link(`${kind.replace(/Template$/, '')} spec`);
    const usage = `${code('spec.template')} holds a ${copied}, and ${code('metadata')} with labels and annotations for each copy.`;
    return [`## ${kind}`, `${description} ${usage}`, ...statusSections()];
  }
  return [
    `## ${kind}`,
    description,
    ...fieldSections(spec as Schema, kind, 'spec', shown),
    `### ${kind} rules`,
    table(['Field of `spec`', 'The API server refuses it with'], refusalRows(spec as Schema)),
    ...statusSections(),
  ];
}

export function apiReference(kinds: OwnKind[]): string {
  const condition = (conditionFields.conditions as Schema).items ?? {};
  const shown: Shown = new Map([[condition.properties, link('Conditions')]]);
  return page('api/', 'API reference', [
    `Every kind is namespaced and has \`apiVersion: ${GROUP}/${VERSION}\`. A field in **bold** is required wherever its parent is present, and a default applies only there too. Fields that are kept only for objects stored by CAPH are left out; \`kubectl explain\` shows them.`,
    table(
      ['Kind', 'Short name', 'Purpose'],
      kinds.map(({ kind, shortName, description }) => [link(kind), code(shortName), description]),
    ),
    ...kinds.flatMap((kind) => kindSections(kind, shown)),
    '## Conditions',
    ...fieldSections(condition, 'Conditions', '', shown).slice(1),
  ]);
}
