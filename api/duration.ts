const UNIT_MS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
// The micro sign is escaped: one character outside ASCII would double the memory that the bundle's source takes.
const PART = /(\d*\.?\d+)(ns|us|\u00b5s|ms|s|m|h)/g;

/** A duration as Go writes it, such as `1h30m`. Undefined if it is none. */
export function durationMs(text: string): number | undefined {
  if (text === '0') return 0;
  if (text === '' || text.replaceAll(PART, '') !== '') return undefined;
  return [...text.matchAll(PART)].reduce(
    (sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_MS[unit] ?? 0),
    0,
  );
}
