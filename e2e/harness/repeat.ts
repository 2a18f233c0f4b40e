import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Sandbox } from './sandbox.ts';

const PAUSE_MS = 500;

/** Runs a stand-in's round until the sandbox stops. A round that fails goes into its log, and the next one makes up. */
export function repeat(sandbox: Sandbox, name: string, round: () => Promise<void>): void {
  const stop = new AbortController();
  const log = (error: Error): void =>
    appendFileSync(join(sandbox.surroundings.folder, `${name}.log`), `${error.stack}\n`);
  const running = (async (): Promise<void> => {
    while (!stop.signal.aborted) {
      await round().catch(log);
      await sleep(PAUSE_MS);
    }
  })();
  sandbox.onStop(() => {
    stop.abort();
    return running;
  });
}
