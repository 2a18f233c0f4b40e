import { createHash } from 'node:crypto';
import ssh2 from 'ssh2';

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

/** Refuses a pair whose halves do not belong together: a server would be armed with a key that we cannot use. */
export function parseKeyPair(publicText: string, privateText: string): SshKeyPair {
  const lines = privateText.trim().split(/\r\n?|\n/);
  const privateKey = lines.map((line) => `${line.trim()}\n`).join('');
  const [publicHalf, privateHalf] = [ssh2.utils.parseKey(publicText.trim()), ssh2.utils.parseKey(privateKey)];
  if (publicHalf instanceof Error) throw new SshKeyError('the public key is not in OpenSSH format');
  if (privateHalf instanceof Error || !privateHalf.isPrivateKey()) {
    throw new SshKeyError('the private key is not in OpenSSH or PEM format, or has a passphrase');
  }
  const blob = publicHalf.getPublicSSH();
  if (!blob.equals(privateHalf.getPublicSSH())) throw new SshKeyError('the public and private key are not a pair');
  return { publicKey: `${publicHalf.type} ${blob.toString('base64')}`, privateKey, fingerprint: md5Fingerprint(blob) };
}
