import { Clock } from '../time/clock.ts';

/** The process's one clock. Commands pass it to all that they build, since times of two clocks do not compare. */
export const clock: Clock = new Clock();
