// Loaded into an operator with `node --import`, so that a test can step its wall clock and not the machine's.
// SIGUSR2 makes it read the offset, in milliseconds, from the file that CLOCK_OFFSET_FILE names.
import { readFileSync } from 'node:fs';

const { now } = Date;
let offsetMs = 0;
Date.now = () => now() + offsetMs;

function step() {
  offsetMs = Number(readFileSync(process.env.CLOCK_OFFSET_FILE, 'utf8'));
  console.log(`The wall clock is off by ${offsetMs} ms.`);
}
step();
process.on('SIGUSR2', step);
