import { InvalidArgumentError } from 'commander';
import { durationMs } from '../api/duration.ts';
import type { BindAddress } from '../operator/endpoints.ts';

// Flag values in the syntax of Go programs, so that CAPH's arguments keep working.

export function parseBoolean(text: string): boolean {
  if (/^(1|t|true)$/i.test(text)) return true;
  if (/^(0|f|false)$/i.test(text)) return false;
  throw new InvalidArgumentError('Use true or false.');
}

export function parseDuration(text: string): number {
  const ms = durationMs(text);
  if (!ms) throw new InvalidArgumentError('Use a duration above zero, such as 90s or 1h30m.');
  return ms;
}

/** A duration, or 0 for never. */
export function parseInterval(text: string): number {
  return /^0[smh]?$/.test(text) ? 0 : parseDuration(text);
}

export function parseCount(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Use a whole number above zero.');
  return Number(text);
}

export function parsePort(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65535) throw new InvalidArgumentError('Use a port from 0 to 65535.');
  return Number(text);
}

/** `host:port` or `:port`. `0` and the empty text turn the listener off. */
export function parseBindAddress(text: string): BindAddress | false {
  if (text === '0' || text === '') return false;
  const [, host, port] = /^\[?(.*?)\]?:([^:]*)$/.exec(text) ?? [];
  if (port === undefined) throw new InvalidArgumentError('Use host:port, :port, or 0 to turn it off.');
  return { host: host || undefined, port: parsePort(port) };
}
