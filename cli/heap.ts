import { setFlagsFromString } from 'node:v8';

// V8 sizes its heap for the machine, and would let an operator that mostly waits keep 50 MiB of garbage. These
// can be set in a running process, so they hold however it was started. This module must be imported first.
setFlagsFromString('--semi-space-growth-factor=1');
setFlagsFromString('--no-parallel-scavenge');
setFlagsFromString('--heap-growing-percent=20');
// The optimising compiler holds 17 MiB, and repays that only at fleets of about a thousand machines.
setFlagsFromString('--no-opt');
