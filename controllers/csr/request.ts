import 'reflect-metadata';
import { createPublicKey } from 'node:crypto';
import { isIP } from 'node:net';
import { AsnConvert } from '@peculiar/asn1-schema';
import { Extensions, type GeneralName, id_ce_subjectAltName, SubjectAlternativeName } from '@peculiar/asn1-x509';
import { Pkcs10CertificateRequest } from '@peculiar/x509';
import ipaddr from 'ipaddr.js';
import { MAX_REQUEST_BYTES } from './signing-request.ts';

/** One subject alternative name. */
export interface RequestedName {
  /** `DNS`, `IP`, or the name of another type in RFC 5280. */
  type: string;
  value: string;
}

export interface Request {
  /** Every attribute, such as `CN=system:node:a`. */
  subject: string[];
  names: RequestedName[];
  /** The object identifiers of all but the alternative names. */
  otherExtensions: string[];
  key: { type?: string; bits?: number; curve?: string };
  /** What the signature hashes with, unless its algorithm has that built in. */
  hash?: string;
  isSignatureValid: boolean;
}

export interface Unreadable {
  problem: string;
}

const EXTENSION_REQUEST = '1.2.840.113549.1.9.14';
// One block and nothing else, so that the signer cannot pick another block than we did.
const PEM = /^-----BEGIN CERTIFICATE REQUEST-----\r?\n([A-Za-z0-9+/=\r\n]+)-----END CERTIFICATE REQUEST-----$/;

/** Reads a CSR's `spec.request`. It judges nothing, and never throws. */
export async function parseRequest(encoded: string): Promise<Request | Unreadable> {
  if (Buffer.byteLength(encoded, 'base64') > MAX_REQUEST_BYTES) {
    return { problem: `it is larger than ${MAX_REQUEST_BYTES} bytes` };
  }
  const body = PEM.exec(Buffer.from(encoded, 'base64').toString().trim())?.[1];
  if (!body) return { problem: 'it is not exactly one PEM block of the type CERTIFICATE REQUEST' };
  try {
    return await describe(new Pkcs10CertificateRequest(new Uint8Array(Buffer.from(body, 'base64'))));
  } catch {
    return { problem: 'it is not a well-formed PKCS#10 request' };
  }
}

async function describe(request: Pkcs10CertificateRequest): Promise<Request> {
  // The library's own lists stop at the first attribute, and leave out names of unknown types.
  const extensions = request
    .getAttributes(EXTENSION_REQUEST)
    .flatMap(({ values }) => values.flatMap((value) => [...AsnConvert.parse(value, Extensions)]));
  const key = createPublicKey({ key: Buffer.from(request.publicKey.rawData), format: 'der', type: 'spki' });
  const { modulusLength: bits, namedCurve: curve } = key.asymmetricKeyDetails ?? {};
  return {
    subject: request.subjectName
      .toJSON()
      .flatMap((part) => Object.entries(part).flatMap(([type, values]) => values.map((value) => `${type}=${value}`))),
    names: extensions
      .filter(({ extnID }) => extnID === id_ce_subjectAltName)
      .flatMap(({ extnValue }) => namesIn(extnValue.buffer)),
    otherExtensions: extensions.map(({ extnID }) => extnID).filter((id) => id !== id_ce_subjectAltName),
    key: { type: key.asymmetricKeyType, bits, curve },
    hash: (request.signatureAlgorithm as { hash?: { name: string } }).hash?.name,
    isSignatureValid: await request.verify().catch(() => false),
  };
}

function namesIn(encoded: ArrayBuffer): RequestedName[] {
  const names = AsnConvert.parse(encoded, SubjectAlternativeName);
  // Bytes that we skipped or read leniently could be one more name to the signer.
  if (!Buffer.from(AsnConvert.serialize(names)).equals(Buffer.from(encoded))) throw new Error('not DER');
  return [...names].map(nameOf);
}

function nameOf(name: GeneralName): RequestedName {
  const { dNSName, iPAddress } = name;
  if (dNSName !== undefined) return { type: 'DNS', value: dNSName };
  // The signer turns an IPv4-mapped address into the IPv4 address, so that is what must be vouched for.
  if (iPAddress && isIP(iPAddress)) return { type: 'IP', value: ipaddr.process(iPAddress).toString() };
  const [type = 'unknown', value] = Object.entries(name).find(([, value]) => value !== undefined) ?? [];
  return { type, value: typeof value === 'string' ? value : '' };
}
