import type { Request } from './request.ts';
import type { SigningRequest } from './signing-request.ts';

const NODES_GROUP = 'system:nodes';
const REQUIRED_USAGES = ['digital signature', 'server auth'];
/** Kubelets before 1.27, and those with an RSA key, ask for key encipherment too. */
const ALLOWED_USAGES = [...REQUIRED_USAGES, 'key encipherment'];
const STRONG_CURVES = ['prime256v1', 'secp384r1', 'secp521r1'];
const MIN_RSA_BITS = 2048;
const MAX_NAMES = 64;

/** What is wrong with a request whatever the facts are. A kubelet's has none of these. */
export function flawsOf({ username, groups = [], usages = [] }: SigningRequest['spec'], request: Request): string[] {
  const { subject, names, otherExtensions, key, signature } = request;
  const expected = [`O=${NODES_GROUP}`, `CN=${username}`];
  const isOwnSubject = subject.length === expected.length && expected.every((part) => subject.includes(part));
  return [
    !groups.includes(NODES_GROUP) && `the requester is not in the group ${NODES_GROUP}`,
    !isOwnSubject && `the subject must be "${expected.join(', ')}", not "${subject.join(', ')}"`,
    signature === 'invalid' && 'the signature does not match the key',
    signature === 'unsupported' &&
      "the signature's algorithm is not allowed: use Ed25519, or SHA-256 or stronger with ECDSA or RSA PKCS#1 v1.5",
    !isStrong(key) &&
      `the key (${Object.values(key).filter(Boolean).join(' ')}) is too weak: use P-256, P-384, P-521, Ed25519 or RSA of ${MIN_RSA_BITS} bits or more`,
    ...REQUIRED_USAGES.filter((usage) => !usages.includes(usage)).map((usage) => `the usage "${usage}" is missing`),
    ...usages.filter((usage) => !ALLOWED_USAGES.includes(usage)).map((usage) => `the usage "${usage}" is not allowed`),
    ...otherExtensions.map((id) => `the extension ${id} is not allowed`),
    names.length === 0 && 'it asks for no name or address',
    names.length > MAX_NAMES && `it asks for more than ${MAX_NAMES} names and addresses`,
  ].filter((flaw) => flaw !== false);
}

function isStrong({ type, bits = 0, curve = '' }: Request['key']): boolean {
  return (
    type === 'ed25519' || (type === 'ec' && STRONG_CURVES.includes(curve)) || (type === 'rsa' && bits >= MIN_RSA_BITS)
  );
}
