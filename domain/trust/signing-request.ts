import { MIB } from '../../operator/limits.ts';
import type { KubeObject } from '../../operator/objects.ts';
import type { CachedResource } from '../../operator/store.ts';
import type { Clock } from '../../time/clock.ts';

export const KUBELET_SERVING = 'kubernetes.io/kubelet-serving';
const NODE_USER_PREFIX = 'system:node:';
/** A kubelet's request has about 500 bytes, and one for an 8192-bit RSA key about 3,000. */
export const MAX_REQUEST_BYTES = 8192;

interface SigningCondition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastUpdateTime?: string;
}

export interface SigningRequest extends KubeObject {
  /** The API server fills in the username and groups, so a requester cannot choose them. */
  spec: { request: string; signerName: string; usages?: string[]; username?: string; groups?: string[] };
  status?: { certificate?: string; conditions?: SigningCondition[] };
  /** When it reached our cache, by our clock. Its creationTimestamp has whole seconds, and another clock. */
  seenAt?: number;
}

export const SigningRequest: CachedResource<SigningRequest> = {
  apiVersion: 'certificates.k8s.io/v1',
  kind: 'CertificateSigningRequest',
  plural: 'certificatesigningrequests',
  clusterScoped: true,
  caching: {
    fieldSelector: `spec.signerName=${KUBELET_SERVING}`,
    trim,
    // Any node can file them, and must not keep its neighbours from their certificates by that.
    capacity: { objects: 10_000, bytes: 16 * MIB, authorOf: ({ spec }) => spec.username ?? '' },
  },
};

/** The node that filed a request for a serving certificate. Every other request is someone else's business. */
export function requestingNode({ signerName, username }: SigningRequest['spec']): string | undefined {
  const isOurs = signerName === KUBELET_SERVING && username?.startsWith(NODE_USER_PREFIX);
  return isOurs ? username?.slice(NODE_USER_PREFIX.length) : undefined;
}

export function signingCondition({ status }: SigningRequest, ...types: string[]): SigningCondition | undefined {
  return status?.conditions?.find(({ type }) => types.includes(type));
}

export function isDecided(csr: SigningRequest): boolean {
  return signingCondition(csr, 'Approved', 'Denied', 'Failed') !== undefined;
}

/** All requests past the limit share this one text, which the parser refuses for its size just the same. */
const OVERSIZED = Buffer.alloc(MAX_REQUEST_BYTES + 1).toString('base64');

/** A node chooses how large its objects are, so only what a decision needs is kept. */
function trim(csr: SigningRequest, clock: Clock): SigningRequest {
  const { apiVersion, kind, metadata, spec, status } = csr;
  const { name, namespace, uid, resourceVersion, creationTimestamp } = metadata;
  const { signerName, usages, username, groups } = spec;
  const request = isDecided(csr) ? '' : spec.request.length > OVERSIZED.length ? OVERSIZED : spec.request;
  return {
    apiVersion,
    kind,
    metadata: { name, namespace, uid, resourceVersion, creationTimestamp },
    spec: { request, signerName, usages, username, groups },
    status: { conditions: status?.conditions, certificate: status?.certificate && 'issued' },
    seenAt: clock.now(),
  };
}

export function createdAt({ metadata }: SigningRequest): number {
  return Date.parse(metadata.creationTimestamp);
}
