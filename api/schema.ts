import { type TArray, type TObject, type TProperties, type TSchema, type TString, type TUnsafe, Type } from 'typebox';

// Builders for the subset of JSON Schema that the API server accepts in a CRD.

/** A CEL rule. `fieldPath` is the field that the API server names in its refusal. */
export interface Rule {
  rule: string;
  message: string;
  fieldPath?: string;
  optionalOldSelf?: boolean;
}

type Keywords = Record<string, unknown>;

export const optional = Type.Optional;

export function rules(...list: Rule[]): Keywords {
  return list.length > 0 ? { 'x-kubernetes-validations': list } : {};
}

/** For a rule on immutable fields: an object from before the rule could never be fixed, so it must stay writable. */
export function atCreation(rule: Rule): Rule {
  return { ...rule, rule: `oldSelf.hasValue() || (${rule.rule})`, optionalOldSelf: true };
}

/** A property with a default may be left out of a manifest, yet is always there when read. */
export function object<P extends TProperties>(description: string, properties: P, keywords: Keywords = {}): TObject<P> {
  const schema = Type.Object(properties, { description, ...keywords });
  const required = ((schema.required ?? []) as string[]).filter((name) => !('default' in (properties[name] ?? {})));
  return Object.assign(schema, { required: required.length > 0 ? required : undefined });
}

export function list<T extends TSchema>(description: string, items: T, keywords: Keywords = {}): TArray<T> {
  return Type.Array(items, { description, ...keywords });
}

export function text(description?: string, keywords: Keywords = {}): TString {
  return Type.String({ description, ...keywords });
}

export function integer(description?: string, keywords: Keywords = {}): Type.TInteger {
  return Type.Integer({ description, ...keywords });
}

export function flag(description: string, keywords: Keywords = {}): Type.TBoolean {
  return Type.Boolean({ description, ...keywords });
}

export function oneOf<const V extends string | number>(
  description: string | undefined,
  values: readonly V[],
  keywords: Keywords = {},
): TUnsafe<V> {
  const type = typeof values[0] === 'number' ? 'integer' : 'string';
  return Type.Unsafe<V>({ type, description, enum: values, ...keywords });
}

export function textMap(description: string, keywords: Keywords = {}): TUnsafe<Record<string, string>> {
  return Type.Unsafe({ type: 'object', description, additionalProperties: { type: 'string' }, ...keywords });
}

export function time(description: string): TString {
  return text(description, { format: 'date-time' });
}

export function id(description?: string, keywords: Keywords = {}): Type.TInteger {
  return integer(description, { format: 'int64', ...keywords });
}

export function port(description: string, keywords: Keywords = {}): Type.TInteger {
  return integer(description, { minimum: 1, maximum: 65535, ...keywords });
}

export function duration(description: string, keywords: Keywords = {}): TString {
  const rule = "self.matches('^(0|([0-9]*[.]?[0-9]+(ns|us|µs|ms|s|m|h))+)$')";
  return text(description, {
    maxLength: 64,
    ...rules({ rule, message: 'must be a duration that is not negative, such as 90s or 1h30m' }),
    ...keywords,
  });
}

export function ipv4Address(description: string): TString {
  const rule = 'isIP(self) && ip(self).family() == 4';
  return text(description, {
    maxLength: 45,
    ...rules({ rule, message: 'must be an IPv4 address, such as 10.0.16.11' }),
  });
}

export function ipv4Range(description: string, keywords: Keywords = {}): TString {
  const rule = 'isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) == cidr(self).masked()';
  const message = 'must be an IPv4 range that starts at its network address, such as 10.0.16.0/24';
  return text(description, { maxLength: 49, ...rules({ rule, message }), ...keywords });
}

export function anyRange(description?: string): TString {
  const rule = 'isCIDR(self) && cidr(self) == cidr(self).masked()';
  const message = 'must be a range that starts at its network address, such as 100.64.0.0/10 or fd00::/8';
  return text(description, { maxLength: 49, ...rules({ rule, message }) });
}

/** Rules for a spec that refuse to set, change or remove the fields at these dotted paths. */
export function immutable(remedy: string, ...paths: string[]): Rule[] {
  return paths.map((path) => {
    // Comparing optional values would be shorter, but the API server rates that as too costly.
    const isSet = (root: string): string => `has(${root}.${path.replaceAll(/(\w+)\./g, '?$1.')})`;
    const rule = `${isSet('self')} ? ${isSet('oldSelf')} && self.${path} == oldSelf.${path} : !${isSet('oldSelf')}`;
    return { rule, message: `is immutable: ${remedy}`, fieldPath: `.${path}` };
  });
}
