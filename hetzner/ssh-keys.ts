import { createHash, createPrivateKey, createPublicKey, type KeyObject } from 'node:crypto';
import ssh2, { type ParsedKey } from 'ssh2';
import { privateKeyForSsh } from './ssh-key-formats.ts';

/** The message gives the cause and the remedy. */
export class SshKeyError extends Error {}

export interface SshKeyPair {
  /** The OpenSSH line, with no comment. */
  publicKey: string;
  privateKey: string;
  /** MD5, by which Hetzner knows the key. */
  fingerprint: string;
}

/** As Robot reports host keys: SHA-256 in base64, with no prefix or padding. */
export function sha256Fingerprint(key: Buffer): string {
  return createHash('sha256').update(key).digest('base64').replace(/=+$/, '');
}

function md5Fingerprint(key: Buffer): string {
  return createHash('md5')
    .update(key)
    .digest('hex')
    .replaceAll(/..(?!$)/g, '$&:');
}

const PRIVATE_KEY_BROKEN =
  'the private key is not whole, or not in OpenSSH, PEM or PKCS#8 format: store its file as it is';
const PUBLIC_KEY_BROKEN = 'the public key is not in OpenSSH or PEM format: store the output of `ssh-keygen -y -f KEY`';

function hasPassphrase(command: string): SshKeyError {
  return new SshKeyError(`the private key has a passphrase: run \`${command}\` on a copy, and store the result`);
}

function withCleanLines(text: string): string {
  const lines = text.trim().split(/\r\n?|\n/);
  return lines.map((line) => `${line.trim()}\n`).join('');
}

function readPem(read: (text: string) => KeyObject, text: string, fault: string): KeyObject {
  try {
    return read(text);
  } catch {
    throw new SshKeyError(fault);
  }
}

/** In a format that ssh2 reads. */
function privateKeyIn(text: string): string {
  if (/BEGIN ENCRYPTED PRIVATE KEY|Proc-Type: 4,ENCRYPTED/.test(text)) {
    throw hasPassphrase('openssl pkey -in KEY -out NEW_KEY');
  }
  if (!/BEGIN (RSA |EC )?PRIVATE KEY/.test(text)) return text;
  const converted = privateKeyForSsh(readPem(createPrivateKey, text, PRIVATE_KEY_BROKEN));
  if (converted) return converted;
  throw new SshKeyError('the key must be RSA, Ed25519, or ECDSA on P-256, P-384 or P-521: make one with `ssh-keygen`');
}

function parsePrivateKey(text: string): ParsedKey {
  const key = ssh2.utils.parseKey(text);
  if (key instanceof Error && key.message.includes('no passphrase')) throw hasPassphrase("ssh-keygen -p -N '' -f KEY");
  if (key instanceof Error || !key.isPrivateKey()) throw new SshKeyError(PRIVATE_KEY_BROKEN);
  return key;
}

/** Whoever makes a key with OpenSSL has its public half in PEM too. */
function isPublicHalfOf(key: ParsedKey, text: string): boolean {
  if (/BEGIN (RSA )?PUBLIC KEY/.test(text)) {
    const given = readPem(createPublicKey, withCleanLines(text), PUBLIC_KEY_BROKEN);
    const own = createPublicKey(key.getPublicPEM());
    return given.asymmetricKeyType === own.asymmetricKeyType && given.equals(own);
  }
  const given = ssh2.utils.parseKey(text.trim());
  if (given instanceof Error) throw new SshKeyError(PUBLIC_KEY_BROKEN);
  return given.getPublicSSH().equals(key.getPublicSSH());
}

/** Refuses a public and a private key that do not match: the server would accept only a key that we cannot use. */
export function parseKeyPair(publicText: string, privateText: string): SshKeyPair {
  const privateKey = privateKeyIn(withCleanLines(privateText));
  const key = parsePrivateKey(privateKey);
  if (!isPublicHalfOf(key, publicText)) {
    throw new SshKeyError('the public and private key are not a pair: store both halves of one key');
  }
  const blob = key.getPublicSSH();
  return { publicKey: `${key.type} ${blob.toString('base64')}`, privateKey, fingerprint: md5Fingerprint(blob) };
}

/** In OpenSSH's formats. */
export interface KeyPair {
  public: string;
  private: string;
}

/** A new Ed25519 key. */
export function generateKeyPair(): KeyPair {
  // ssh2 drops a leading zero byte from one key in 256, which nothing can then read.
  const pair = ssh2.utils.generateKeyPairSync('ed25519');
  return ssh2.utils.parseKey(pair.private) instanceof Error ? generateKeyPair() : pair;
}
