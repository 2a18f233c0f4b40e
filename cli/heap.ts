import { setFlagsFromString } from 'node:v8';

// V8 sizes its heap for the machine, and would let an operator that mostly waits keep 50 MiB of garbage. These
// can be set in a running process, so they hold however it was started. This module must be imported first.
setFlagsFromString('--semi-space-growth-factor=1');
setFlagsFromString('--no-parallel-scavenge');
setFlagsFromString('--heap-growing-percent=20');
// It collects sooner and compacts, which saves about 12 MiB for an eighth more CPU time in a burst of work.
setFlagsFromString('--optimize-for-size');
// TurboFan holds 17 MiB, and repays that only at fleets of about a thousand machines. Node 24's lighter optimising
// compiler, Maglev, stays on: it saves a fifth of the CPU time for 8 MiB.
setFlagsFromString('--no-opt');
