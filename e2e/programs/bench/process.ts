import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import type { Child } from '../../harness/child.ts';

// What Linux says of a running program.

const TICKS_PER_SECOND = 100;

export function memoryMiB({ pid }: Child, field: 'VmRSS' | 'VmHWM' = 'VmRSS'): number {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  return Number(new RegExp(`^${field}:\\s*(\\d+)`, 'm').exec(status)?.[1]) / 1024;
}

export function cpuSeconds({ pid }: Child): number {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').replace(/.*\) /, '').split(' ').slice(11);
  return (Number(user) + Number(system)) / TICKS_PER_SECOND;
}

export function socketCount({ pid }: Child): number {
  const isSocket = (descriptor: string): boolean => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${descriptor}`).startsWith('socket:');
    } catch {
      // It was closed meanwhile.
      return false;
    }
  };
  return readdirSync(`/proc/${pid}/fd`).filter(isSocket).length;
}
