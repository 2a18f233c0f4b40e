import { isDeepStrictEqual } from 'node:util';

type Json = Record<string, unknown>;

function isRecord(value: unknown): value is Json {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function diff(before: Json, after: Json): Json | undefined {
  const patch: Json = {};
  for (const key of Object.keys({ ...before, ...after })) {
    const [old, next] = [before[key], after[key]];
    if (!isDeepStrictEqual(old, next)) patch[key] = isRecord(old) && isRecord(next) ? diff(old, next) : (next ?? null);
  }
  return Object.keys(patch).length > 0 ? patch : undefined;
}

/** The JSON merge patch that turns `before` into `after`; undefined when they would be stored alike. */
export function mergePatch(before: object, after: object): Json | undefined {
  // The round trip drops undefined values and the prototypes that deep equality would compare.
  return diff(JSON.parse(JSON.stringify(before)), JSON.parse(JSON.stringify(after)));
}
