import { conditionFields } from '../api/common.ts';
import { GROUP, type OwnKind, VERSION } from '../api/kind.ts';
import type { Rule } from '../api/schema.ts';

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

/** Where each set of fields was first shown, so that it is shown once. */
type Shown = Map<Schema['properties'], string>;

/** Fields that exist only so that objects stored by CAPH lose nothing. */
const UNUSED = /^(Written by CAPH alone|Never written|Not written|CAPH's second list)/;

const code = (value: unknown): string => `\`${value === '' ? '""' : String(value)}\``;
const link = (kind: string): string => `[${kind}](#${kind.toLowerCase()})`;
const escaped = (text = ''): string => text.replaceAll(/[<|*]/g, '\\$&');

function table(titles: string[], rows: string[][]): string {
  return [titles, titles.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

function typeOf(schema: Schema): string {
  if (schema.items) return `list of ${typeOf(schema.items)}`;
  if (schema.enum) return schema.enum.map(code).join(' ');
  if (schema.additionalProperties) return 'map';
  if (schema.format === 'date-time') return 'time';
  if (schema.maximum !== undefined) return `${schema.minimum} to ${schema.maximum}`;
  return schema.type ?? 'any';
}

function fieldRows(parent: Schema, path: string, kind: string, shown: Shown): string[][] {
  return Object.entries(parent.properties ?? {}).flatMap(([name, field]) => {
    if (UNUSED.test(field.description ?? '')) return [];
    const [inner, at] = field.items ? [field.items, `${path}${name}[]`] : [field, `${path}${name}`];
    const twin = shown.get(inner.properties);
    if (inner.properties && !twin) shown.set(inner.properties, `${link(kind)}'s ${code(at)}`);
    const row = [
      parent.required?.includes(name) ? `**${code(path + name)}**` : code(path + name),
      typeOf(field),
      [
        escaped(field.description),
        field.default !== undefined && `Default: ${code(field.default)}.`,
        field.maxItems && `At most ${field.maxItems}.`,
        twin && `Fields: see ${twin}.`,
      ]
        .filter(Boolean)
        .join(' '),
    ];
    return [row, ...(twin ? [] : fieldRows(inner, `${at}.`, kind, shown))];
  });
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

function section({ kind, description, spec, status }: OwnKind, shown: Shown): string[] {
  const fields = (schema: Schema = {}): string[][] => fieldRows(schema, '', kind, shown);
  const isTemplate = kind.endsWith('Template');
  const tables: [titles: string[], rows: string[][]][] = [
    [['`spec.`', 'Type', 'Meaning'], isTemplate ? [] : fields(spec as Schema)],
    [['Checked at `kubectl apply`', 'Rule'], isTemplate ? [] : refusalRows(spec as Schema)],
    [
      ['`status.`', 'Type', 'Meaning'],
      UNUSED.test((status as Schema)?.description ?? '') ? [] : fields(status as Schema),
    ],
  ];
  const template = `\`spec.template.spec\` is the spec of a ${link(kind.replace(/Template$/, ''))}, and \`spec.template.metadata\` holds labels and annotations for each copy.`;
  return [
    `## ${kind}`,
    isTemplate ? `${description} ${template}` : description,
    ...tables.filter(([, rows]) => rows.length > 0).map(([titles, rows]) => table(titles, rows)),
  ];
}

export function apiReference(kinds: OwnKind[]): string {
  const condition = (conditionFields.conditions as Schema).items ?? {};
  const shown: Shown = new Map([[condition.properties, link('Conditions')]]);
  const blocks = [
    '<!-- Generated from api/ by `make generate`. -->',
    '# API reference',
    `Every kind is namespaced and has \`apiVersion: ${GROUP}/${VERSION}\`. A field in **bold** is required wherever its parent is present, and a default applies only there too. Fields that are kept only for objects stored by CAPH are left out; \`kubectl explain\` shows them.`,
    table(
      ['Kind', 'Short name', 'Purpose'],
      kinds.map(({ kind, shortName, description }) => [link(kind), code(shortName), description]),
    ),
    ...kinds.flatMap((kind) => section(kind, shown)),
    '## Conditions',
    table(['Field', 'Type', 'Meaning'], fieldRows(condition, '', 'Conditions', shown)),
  ];
  return `${blocks.join('\n\n')}\n`;
}
