import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Makes the folder of the spare control planes, which a worker that is killed could not remove. */
export default function setUp() {
  const folder = mkdtempSync(join(tmpdir(), 'capi-hetzner-spares-'));
  process.env.SPARES_FOLDER = folder;
  process.on('exit', () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  // Left to itself, a signal ends the process with no `exit` event.
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));
}
