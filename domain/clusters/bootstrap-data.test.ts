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

const readFor = (spec, value) =>
  readBootstrapSecret({ secret: async () => secret({ value }) }, 'worker', spec && { metadata: { name: 'a' }, spec });
const ASKING = 'install CAPI_HETZNER_MACHINE_VERSION; echo CAPI_HETZNER_MACHINE_VERSION';

test("data that asks for its Machine's version gets it, gzipped or not", async () => {
  const text = 'install v1.34.3; echo v1.34.3';
  expect(await readFor({ version: 'v1.34.3' }, ASKING)).toMatchObject({ text, bytes: Buffer.from(text) });
  expect(await readFor({ version: 'v1.34.3' }, gzipSync(ASKING))).toMatchObject({ text, bytes: gzipSync(text) });
});

test('only data that asks for the version needs one', async () => {
  expect((await readFor(undefined, TEXT)).text).toBe(TEXT);
  await expect(readFor(undefined, ASKING)).rejects.toMatchObject({ reason: 'WaitingForMachine' });
  await expect(readFor({}, ASKING)).rejects.toThrow('Machine a names none: set version');
  await expect(readFor({ version: '1; reboot' }, ASKING)).rejects.toMatchObject({ reason: 'BootstrapDataInvalid' });
});
