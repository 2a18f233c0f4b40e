type Json = Record<string, unknown>;

function isRecord(value: unknown): value is Json {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Unlike deep equality, it takes an undefined field for an absent one. */
function isStoredAlike(a: unknown, b: unknown): boolean {
  if (isRecord(a) && isRecord(b)) return Object.keys({ ...a, ...b }).every((key) => isStoredAlike(a[key], b[key]));
  if (!Array.isArray(a) || !Array.isArray(b)) return a === b;
  return a.length === b.length && a.every((item, index) => isStoredAlike(item, b[index]));
}

/** The JSON merge patch that turns `before` into `after`; undefined when they would be stored alike. */
export function mergePatch(before: object, after: object): Json | undefined {
  let patch: Json | undefined;
  for (const key of Object.keys({ ...before, ...after })) {
    const [old, next] = [(before as Json)[key], (after as Json)[key]];
    if (isStoredAlike(old, next)) continue;
    patch ??= {};
    patch[key] = isRecord(old) && isRecord(next) ? mergePatch(old, next) : (next ?? null);
  }
  return patch;
}

/** Several times as fast as structuredClone, and every update makes one. */
export function copyOf<T>(object: T): T {
  return JSON.parse(JSON.stringify(object));
}
