import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';

export const ECDSA_P256 = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

export interface Identity {
  cert: string;
  key: string;
}

export function generateKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(ECDSA_P256, true, ['sign', 'verify']);
}

export function alternativeNames(names: string[]): x509.Extension {
  return new x509.SubjectAlternativeNameExtension(names.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value })));
}

function pemOf(certificate: x509.X509Certificate, { privateKey }: webcrypto.CryptoKeyPair): Identity {
  const key = KeyObject.from(privateKey).export({ type: 'sec1', format: 'pem' }).toString();
  return { cert: `${certificate.toString('pem')}\n`, key };
}

/** A cluster's certificate authority. */
export class Authority {
  readonly identity: Identity;
  readonly keys: webcrypto.CryptoKeyPair;

  static async create(): Promise<Authority> {
    const keys = await generateKeys();
    const extensions = [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ];
    const request = { name: 'CN=sandbox', keys, signingAlgorithm: ECDSA_P256, extensions };
    return new Authority(pemOf(await x509.X509CertificateGenerator.createSelfSigned(request), keys), keys);
  }

  constructor(identity: Identity, keys: webcrypto.CryptoKeyPair) {
    this.identity = identity;
    this.keys = keys;
  }

  /** A client certificate for `subject`, such as `O=system:nodes, CN=system:node:a`; with `names`, a server's. */
  async issue(subject: string, names: string[] = []): Promise<Identity> {
    const keys = await generateKeys();
    const certificate = await x509.X509CertificateGenerator.create({
      subject,
      issuer: 'CN=sandbox',
      publicKey: keys.publicKey,
      signingKey: this.keys.privateKey,
      signingAlgorithm: ECDSA_P256,
      extensions: names.length > 0 ? [alternativeNames(names)] : [],
    });
    return pemOf(certificate, keys);
  }
}
