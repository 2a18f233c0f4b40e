import { createPublicKey, type KeyObject, verify } from 'node:crypto';
import { isIP } from 'node:net';
import { CertificationRequest } from '@peculiar/asn1-csr';
import { AsnConvert } from '@peculiar/asn1-schema';
import { Extensions, type GeneralName, id_ce_subjectAltName, SubjectAlternativeName } from '@peculiar/asn1-x509';
import { unmapped } from '../addresses/ip.ts';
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
  /** `unsupported` has an algorithm that we do not accept, and was not checked. */
  signature: 'valid' | 'invalid' | 'unsupported';
}

export interface Unreadable {
  problem: string;
}

const EXTENSION_REQUEST = '1.2.840.113549.1.9.14';
const SUBJECT_LABELS: Record<string, string> = { '2.5.4.3': 'CN', '2.5.4.10': 'O' };
const SIGNATURE_ALGORITHMS: Record<string, { keyType: string; hash?: string }> = {
  '1.2.840.10045.4.3.2': { keyType: 'ec', hash: 'sha256' },
  '1.2.840.10045.4.3.3': { keyType: 'ec', hash: 'sha384' },
  '1.2.840.10045.4.3.4': { keyType: 'ec', hash: 'sha512' },
  '1.2.840.113549.1.1.11': { keyType: 'rsa', hash: 'sha256' },
  '1.2.840.113549.1.1.12': { keyType: 'rsa', hash: 'sha384' },
  '1.2.840.113549.1.1.13': { keyType: 'rsa', hash: 'sha512' },
  '1.3.101.112': { keyType: 'ed25519' },
};
// One block and nothing else, so that the signer cannot pick another block than we did.
const PEM = /^-----BEGIN CERTIFICATE REQUEST-----\r?\n([A-Za-z0-9+/=\r\n]+)-----END CERTIFICATE REQUEST-----$/;

/** Reads a CSR's `spec.request`. It judges nothing, and never throws. */
export function parseRequest(encoded: string): Request | Unreadable {
  if (Buffer.byteLength(encoded, 'base64') > MAX_REQUEST_BYTES) {
    return { problem: `it is larger than ${MAX_REQUEST_BYTES} bytes` };
  }
  const body = PEM.exec(Buffer.from(encoded, 'base64').toString().trim())?.[1];
  if (!body) return { problem: 'it is not exactly one PEM block of the type CERTIFICATE REQUEST' };
  try {
    return describe(AsnConvert.parse(Buffer.from(body, 'base64'), CertificationRequest));
  } catch {
    return { problem: 'it is not a well-formed PKCS#10 request' };
  }
}

export function namesAskedFor(request: Request | Unreadable): RequestedName[] {
  return 'names' in request ? request.names : [];
}

function describe(request: CertificationRequest): Request {
  const { subject, subjectPKInfo, attributes } = request.certificationRequestInfo;
  // The signer reads every such attribute, not only the first.
  const extensions = [...(attributes ?? [])]
    .filter(({ type }) => type === EXTENSION_REQUEST)
    .flatMap(({ values }) => values.flatMap((value) => [...AsnConvert.parse(value, Extensions)]));
  const key = createPublicKey({ key: Buffer.from(AsnConvert.serialize(subjectPKInfo)), format: 'der', type: 'spki' });
  const { modulusLength: bits, namedCurve: curve } = key.asymmetricKeyDetails ?? {};
  return {
    subject: [...subject].flatMap((part) =>
      [...part].map(({ type, value }) => `${SUBJECT_LABELS[type] ?? type}=${value.toString()}`),
    ),
    names: extensions
      .filter(({ extnID }) => extnID === id_ce_subjectAltName)
      .flatMap(({ extnValue }) => namesIn(extnValue.buffer)),
    otherExtensions: extensions.map(({ extnID }) => extnID).filter((id) => id !== id_ce_subjectAltName),
    key: { type: key.asymmetricKeyType, bits, curve },
    signature: checkSignature(request, key),
  };
}

function checkSignature(request: CertificationRequest, key: KeyObject): Request['signature'] {
  const algorithm = SIGNATURE_ALGORITHMS[request.signatureAlgorithm.algorithm];
  if (!algorithm) return 'unsupported';
  if (algorithm.keyType !== key.asymmetricKeyType) return 'invalid';
  const signed = new Uint8Array(request.certificationRequestInfoRaw as ArrayBuffer);
  return verify(algorithm.hash, signed, key, new Uint8Array(request.signature)) ? 'valid' : 'invalid';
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
  if (iPAddress && isIP(iPAddress)) return { type: 'IP', value: unmapped(iPAddress) };
  const [type = 'unknown', value] = Object.entries(name).find(([, value]) => value !== undefined) ?? [];
  return { type, value: typeof value === 'string' ? value : '' };
}
