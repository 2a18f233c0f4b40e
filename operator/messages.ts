import type { KubeObject } from './objects.ts';

export const MAX_NAMED = 10;

/** For a message. It stays short however many names there are, and the same in whatever order they come. */
export function namesOf(names: string[]): string {
  const rest = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '';
  return names.toSorted().slice(0, MAX_NAMED).join(', ') + rest;
}

export function titleOf({ kind, metadata }: KubeObject): string {
  return `${kind} ${metadata.name}`;
}
