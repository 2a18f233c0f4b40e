import { execFileSync, spawnSync } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import ssh2 from 'ssh2';
import { parseKeyPair, SshKeyError } from './ssh-keys.ts';

const folders = mkdtempSync(join(tmpdir(), 'capi-hetzner-keys-'));
afterAll(() => rmSync(folders, { recursive: true }));

const hasPrograms = spawnSync('sh', ['-c', 'command -v ssh-keygen && command -v openssl']).status === 0;
const testWithPrograms = hasPrograms ? test : test.skip;

/** Runs a user's commands, which leave the files KEY and KEY.pub. */
function keyMadeBy(commands) {
  const cwd = mkdtempSync(join(folders, 'key-'));
  const type = (line) => execFileSync('sh', ['-ec', `umask 077; ${line}`], { cwd, encoding: 'utf8', stdio: 'pipe' });
  const read = (name) => readFileSync(join(cwd, name), 'utf8');
  type(commands);
  return { cwd, type, parse: (name = 'KEY') => parseKeyPair(read('KEY.pub'), read(name)) };
}

const byOpenSsl = (command) =>
  `openssl ${command} -out KEY; openssl pkey -in KEY -passin pass:sesame -pubout -out KEY.pub`;

testWithPrograms.each([
  "ssh-keygen -t rsa -b 2048 -m PKCS8 -N '' -f KEY",
  "ssh-keygen -t rsa -b 2048 -m PEM -N '' -f KEY",
  "ssh-keygen -t ecdsa -b 256 -m PKCS8 -N '' -f KEY",
  "ssh-keygen -t ecdsa -b 521 -m PKCS8 -N '' -f KEY",
  "ssh-keygen -t ed25519 -N '' -f KEY",
  byOpenSsl('genpkey -algorithm ed25519'),
  byOpenSsl('genpkey -algorithm ed25519 -text'),
  byOpenSsl('genpkey -algorithm rsa'),
  byOpenSsl('ecparam -genkey -name secp384r1'),
])('the key from `%s` signs, and OpenSSH reads it alike', (commands) => {
  const { cwd, type, parse } = keyMadeBy(commands);
  const { publicKey, privateKey, fingerprint } = parse();
  expect(ssh2.utils.parseKey(publicKey).verify('hello', ssh2.utils.parseKey(privateKey).sign('hello'))).toBe(true);
  writeFileSync(join(cwd, 'parsed'), privateKey, { mode: 0o600 });
  expect(type('ssh-keygen -y -f parsed')).toContain(publicKey);
  expect(type('ssh-keygen -y -f parsed | ssh-keygen -l -E md5 -f -')).toContain(`MD5:${fingerprint} `);
});

testWithPrograms.each([
  ['ssh-keygen -t ed25519 -N sesame -f KEY', '-P sesame', 'KEY'],
  ['ssh-keygen -t ecdsa -m PKCS8 -N sesame -f KEY', '-passin pass:sesame', 'NEW_KEY'],
  ['ssh-keygen -t ecdsa -m PEM -N sesame -f KEY', '-passin pass:sesame', 'NEW_KEY'],
  [byOpenSsl('genpkey -algorithm ed25519 -aes256 -pass pass:sesame'), '-passin pass:sesame', 'NEW_KEY'],
])('the key from `%s` is refused with a command that removes its passphrase', (commands, passphrase, result) => {
  const { type, parse } = keyMadeBy(commands);
  let command;
  try {
    parse();
  } catch (error) {
    command = /has a passphrase.*`(.+)`/.exec(error.message)?.[1];
  }
  expect(command).toBeDefined();
  type(`${command} ${passphrase}`);
  expect(parse(result).publicKey).toMatch(/^(ssh|ecdsa)-/);
});

function pemPair(type, options = {}) {
  const { publicKey, privateKey } = generateKeyPairSync(type, options);
  return [publicKey.export({ type: 'spki', format: 'pem' }), privateKey.export({ type: 'pkcs8', format: 'pem' })];
}
const [PUBLIC, PRIVATE] = pemPair('ed25519');

test.each([
  ['Ed448', pemPair('ed448'), /must be RSA, Ed25519, or ECDSA/],
  ['a curve that SSH lacks', pemPair('ec', { namedCurve: 'secp256k1' }), /must be RSA, Ed25519, or ECDSA/],
  ['half a key', [PUBLIC, PRIVATE.slice(0, 60)], /private key is not whole/],
  ['half a public key', [PUBLIC.slice(0, 60), PRIVATE], /public key is not/],
  ['halves of two pairs', [pemPair('ed25519')[0], PRIVATE], /not a pair/],
  ['halves of two kinds', [pemPair('ec', { namedCurve: 'P-256' })[0], PRIVATE], /not a pair/],
])('%s is refused with the cause', (_what, pair, message) => {
  expect(() => parseKeyPair(...pair)).toThrow(SshKeyError);
  expect(() => parseKeyPair(...pair)).toThrow(message);
});
