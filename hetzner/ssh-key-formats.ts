import type { KeyObject } from 'node:crypto';

// ssh2 reads no PKCS#8, so such a key is written again in a format that it does read.

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** SSH's strings: each with its length in front. */
function strings(...values: (string | Buffer)[]): Buffer {
  return Buffer.concat(values.flatMap((value) => [uint32(Buffer.byteLength(value)), Buffer.from(value)]));
}

/** Ed25519 has no older PEM form, so it takes OpenSSH's own, as that project's PROTOCOL.key describes it. */
function ed25519AsOpenSsh(key: KeyObject): string {
  const { x = '', d = '' } = key.export({ format: 'jwk' });
  const [point, seed] = [Buffer.from(x, 'base64url'), Buffer.from(d, 'base64url')];
  const publicPart = strings('ssh-ed25519', point);
  const [check, comment, cipherBlockSize] = [uint32(0), '', 8];
  const privatePart = Buffer.concat([check, check, publicPart, strings(Buffer.concat([seed, point]), comment)]);
  const padding = Buffer.from([1, 2, 3, 4, 5, 6, 7, 8]).subarray(
    0,
    cipherBlockSize - (privatePart.length % cipherBlockSize),
  );
  const [cipher, keyDerivation, keyCount] = ['none', strings('none', ''), uint32(1)];
  const body = Buffer.concat([
    Buffer.from('openssh-key-v1\0'),
    strings(cipher),
    keyDerivation,
    keyCount,
    strings(publicPart, Buffer.concat([privatePart, padding])),
  ]);
  return `-----BEGIN OPENSSH PRIVATE KEY-----\n${body.toString('base64')}\n-----END OPENSSH PRIVATE KEY-----\n`;
}

const SSH_CURVES = ['prime256v1', 'secp384r1', 'secp521r1'];

/** Undefined for a kind of key that SSH does not have. */
export function privateKeyForSsh(key: KeyObject): string | undefined {
  if (key.asymmetricKeyType === 'ed25519') return ed25519AsOpenSsh(key);
  if (key.asymmetricKeyType === 'rsa') return key.export({ type: 'pkcs1', format: 'pem' }).toString();
  const isEcdsa = SSH_CURVES.includes(key.asymmetricKeyDetails?.namedCurve ?? '');
  return isEcdsa ? key.export({ type: 'sec1', format: 'pem' }).toString() : undefined;
}
