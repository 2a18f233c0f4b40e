import type { LoggedRequest } from '../simulator.ts';

/** Each value of `before` that `after` lacks or has changed, by its path. Additions, such as new defaults, are no loss. */
export function lossesBetween(before: unknown, after: unknown, path = ''): string[] {
  if (before === undefined || before === after) return [];
  if (typeof before !== 'object' || typeof after !== 'object' || !before || !after) {
    return [`${path}: ${JSON.stringify(before)} became ${JSON.stringify(after)}`];
  }
  return Object.entries(before).flatMap(([key, value]) =>
    lossesBetween(value, (after as Record<string, unknown>)[key], `${path}.${key}`),
  );
}

/** The Cloud requests that create or delete a resource, or act on a server. */
export function disruptiveAmong(requests: LoggedRequest[]): string[] {
  return requests.map(({ line }) => line).filter((line) => /^DELETE |^POST \/(\w+$|servers\/)/.test(line));
}
