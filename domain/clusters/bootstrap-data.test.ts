import { gzipSync } from 'node:zlib';
import { expect, test } from '@jest/globals';
import { redact } from '../install/redact.ts';
import { bootstrapDataIn, bootstrapTextToRedact, readBootstrapSecret } from './bootstrap-data.ts';

const TEXT = '#cloud-config\r\npassword: s3same-0pen # ü \uFFFD\n';

function secret(values: Record<string, string | Buffer>) {
  const data = Object.entries(values).map(([key, value]) => [key, Buffer.from(value).toString('base64')]);
  return { metadata: { name: 'worker' }, data: Object.fromEntries(data) };
}

test.each([
  ['plain', Buffer.from(TEXT), false],
  ['saved with a byte order mark', Buffer.from(`\uFEFF${TEXT}`), false],
  ['gzipped', gzipSync(TEXT), true],
  ['gzipped in two parts', Buffer.concat([gzipSync(TEXT.slice(0, 9)), gzipSync(TEXT.slice(9))]), true],
])('data that is %s is read whole, and its secrets are redacted', (_form, value, isGzipped) => {
  expect(bootstrapDataIn(secret({ value }))).toEqual({ bytes: value, isGzipped, text: TEXT, format: 'cloud-config' });
  expect(redact('refused s3same-0pen', [bootstrapTextToRedact(secret({ value }))])).toBe('refused [redacted]');
});

test.each([
  ['ignition', 'ignition'],
  [' Ignition\r\n', 'ignition'],
  ['\n', 'cloud-config'],
])('the format %j is %s', (format, expected) => {
  expect(bootstrapDataIn(secret({ value: '{}', format })).format).toBe(expected);
});

test.each([
  ['UTF-16', Buffer.from('#cloud-config', 'utf16le'), /not UTF-8/],
  ['Latin-1', Buffer.from('# ü', 'latin1'), /not UTF-8/],
  ['an archive in an archive', gzipSync(gzipSync(TEXT)), /compressed once/],
  ['half an archive', gzipSync(TEXT).subarray(0, 30), /broken gzip archive/],
  ['an archive of nothing', gzipSync(''), /blank/],
  ['a huge archive', gzipSync('#'.repeat(4 * 2 ** 20 + 1)), /more than 4 MiB/],
])('%s stalls with the cause, but does not stop a redaction', (_what, value, message) => {
  expect(() => bootstrapDataIn(secret({ value }))).toThrow(
    expect.objectContaining({ reason: 'BootstrapDataInvalid', message: expect.stringMatching(message) }),
  );
  expect(bootstrapTextToRedact(secret({ value }))).toBe(value.toString());
});

test.each([[undefined], [secret({})], [secret({ value: '' })]])('%j is waited for', async (stored) => {
  await expect(readBootstrapSecret({ secret: async () => stored }, 'worker')).rejects.toMatchObject({
    reason: 'WaitingForBootstrapData',
  });
});
