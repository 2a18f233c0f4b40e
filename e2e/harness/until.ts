import { setTimeout as sleep } from 'node:timers/promises';

/** Generous, because it only matters when a test is failing anyway. */
const TIMEOUT_MS = 90_000;

type Falsy = false | undefined | null | '' | 0;

/** Polls until `check` gives a truthy value. An error counts as "not yet", and the last one is reported. */
export async function until<T>(
  what: string,
  check: () => T | Falsy | Promise<T | Falsy>,
  timeoutMs: number = TIMEOUT_MS,
  longestPauseMs = 750,
): Promise<T> {
  const started = Date.now();
  let problem = '';
  while (Date.now() - started < timeoutMs) {
    try {
      const result = await check();
      if (result) return result;
      problem = '';
    } catch (error) {
      problem = `: ${(error as Error).message}`;
    }
    await sleep(Math.min(50 + (Date.now() - started) / 3, longestPauseMs));
  }
  throw new Error(`Timed out waiting for ${what}${problem}`);
}
