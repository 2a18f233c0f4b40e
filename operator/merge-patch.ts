type Json = Record<string, unknown>;

function isRecord(value: unknown): value is Json {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Unlike deep equality, it takes an undefined field for an absent one. */
function isStoredAlike(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (isRecord(a) && isRecord(b)) {
    for (const key in a) if (!isStoredAlike(a[key], b[key])) return false;
    for (const key in b) if (a[key] === undefined && b[key] !== undefined) return false;
    return true;
  }
  if (!Array.isArray(a) || !Array.isArray(b)) return false;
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

/** Every update makes one. It shares the strings, which makes it several times as fast as structuredClone. */
export function copyOf<T>(value: T): T {
  if (Array.isArray(value)) return value.map(copyOf) as T;
  if (!isRecord(value)) return value;
  const copy: Json = { ...value };
  for (const key in copy) copy[key] = copyOf(copy[key]);
  return copy as T;
}
