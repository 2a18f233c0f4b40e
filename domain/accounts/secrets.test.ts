import { generateKeyPairSync } from 'node:crypto';
import { expect, test } from '@jest/globals';
import ssh2 from 'ssh2';
import { keyPairIn, requiredValue } from './secrets.ts';

function secret(values: Record<string, string | Buffer>) {
  const data = Object.entries(values).map(([key, value]) => [key, Buffer.from(value).toString('base64')]);
  return { metadata: { name: 'keys' }, data: Object.fromEntries(data) };
}

function pemPair() {
  const pem = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' });
  const key = ssh2.utils.parseKey(pem);
  return { private: pem, public: `${key.type} ${key.getPublicSSH().toString('base64')} Jürgen's key` };
}

const REFERENCE = { name: 'keys', key: { name: 'name', publicKey: 'public', privateKey: 'private' } };
const read = (values) => keyPairIn(secret({ name: 'rescue', ...values }), REFERENCE, 'sshSpec.secretRef');
const PAIRS = [pemPair(), ssh2.utils.generateKeyPairSync('rsa', { bits: 2048 })];

test.each([
  ['no final newline', (text) => text.trim()],
  ['trailing newlines', (text) => `${text}\n\n`],
  ['CRLF', (text) => `${text}\n`.replaceAll('\n', '\r\n')],
  ['CR alone', (text) => text.replaceAll('\n', '\r')],
  ['a byte order mark', (text) => `\uFEFF${text}`],
  ['spaces around each line', (text) => text.replaceAll(/^.+$/gm, '  $& ')],
])('values with %s read like clean ones', (_form, save) => {
  expect(requiredValue(secret({ password: save('open sesame') }), 'password', 'field')).toBe('open sesame');
  for (const pair of PAIRS) {
    expect(read({ name: save('rescue'), public: save(pair.public), private: save(pair.private) })).toEqual(read(pair));
  }
});

test.each([
  ['a missing key', { private: PAIRS[0].private }, 'SecretKeyMissing', /"public".*sshSpec\.secretRef\.key\.publicKey/],
  ['a blank value', { ...PAIRS[0], name: '\r\n' }, 'SecretKeyMissing', /"name"/],
  [
    'UTF-16',
    { ...PAIRS[0], name: Buffer.from('\uFEFFrescue', 'utf16le') },
    'SecretValueInvalid',
    /"name" is not UTF-8/,
  ],
  ['halves of two pairs', { ...PAIRS[0], public: PAIRS[1].public }, 'SSHKeyInvalid', /not a pair/],
  ['swapped halves', { public: PAIRS[0].private, private: PAIRS[0].public }, 'SSHKeyInvalid', /private key/],
  [
    'a passphrase',
    ssh2.utils.generateKeyPairSync('ecdsa', { bits: 256, passphrase: 'a', cipher: 'aes256-ctr', rounds: 1 }),
    'SSHKeyInvalid',
    /passphrase/,
  ],
])('%s stalls with a message that names the cause', (_what, values, reason, message) => {
  expect(() => read(values)).toThrow(expect.objectContaining({ reason, message: expect.stringMatching(message) }));
});

test('two pairs in one Secret are told apart, and a new version of it is read afresh', () => {
  const [first, second] = PAIRS;
  const both = secret({ name: 'both', ...first, otherPublic: second.public, otherPrivate: second.private });
  const other = { ...REFERENCE, key: { name: 'name', publicKey: 'otherPublic', privateKey: 'otherPrivate' } };
  const pairs = [REFERENCE, other, REFERENCE].map((reference) => keyPairIn(both, reference, 'field'));
  expect(pairs).toEqual([first, second, first].map((pair) => read({ ...pair, name: 'both' })));
  expect(pairs[0]).not.toEqual(pairs[1]);
});
