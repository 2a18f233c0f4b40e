/** `reports`: the reason shows in a condition that does not affect Ready, and does not end the reconcile. */
export type Effect = 'stalls' | 'waits' | 'waitsThenStalls' | 'reports';

/** The texts are Markdown, for docs/reference/reasons.md. */
export interface Explanation<E extends Effect = Effect> {
  effect: E;
  cause: string;
  remedy?: string;
}

function explaining<E extends Effect>(effect: E): (cause: string, remedy: string) => Explanation<E> {
  return (cause, remedy) => ({ effect, cause, remedy });
}

export const stalls = explaining('stalls');
export const waitsThenStalls = explaining('waitsThenStalls');
export const reports = explaining('reports');

/** The remedy is for a wait that may not end by itself. */
export function waits(cause: string, remedy?: string): Explanation<'waits'> {
  return { effect: 'waits', cause, remedy };
}

/** With no kinds, any kind may show them. */
export function reasonsOf<R extends Record<string, Explanation>>(
  kinds: string[],
  reasons: R,
): { kinds: string[]; reasons: R } {
  return { kinds, reasons };
}
