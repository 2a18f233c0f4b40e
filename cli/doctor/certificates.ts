import {
  createdAt,
  isDecided,
  requestingNode,
  type SigningRequest,
  signingCondition,
} from '../../domain/trust/signing-request.ts';
import { namesOf } from '../../operator/messages.ts';
import { clock } from '../clock.ts';
import type { Examination } from './examination.ts';
import type { Workload } from './workload.ts';

const CHECK = 'Certificates';
const PATIENCE_MS = 5 * 60_000;

export function checkCertificates(exam: Examination, workload: Workload): void {
  const requests = newestRequests(workload);
  const pending = requests.filter((csr) => !isDecided(csr));
  const isOverdue = (csr: SigningRequest): boolean => clock.since(csr.metadata.creationTimestamp) > PATIENCE_MS;
  const isUnsigned = (csr: SigningRequest): boolean =>
    Boolean(signingCondition(csr, 'Approved')) && !csr.status?.certificate;
  const findings = [
    ['problem', 'denied or failed', requests.filter((csr) => signingCondition(csr, 'Denied', 'Failed'))],
    ['problem', 'pending for over 5 minutes', pending.filter(isOverdue)],
    ['problem', 'approved, and not signed in 5 minutes', requests.filter((csr) => isUnsigned(csr) && isOverdue(csr))],
    ['warning', 'pending', pending.filter((csr) => !isOverdue(csr))],
  ] as const;
  for (const [result, state, found] of findings.filter(([, , found]) => found.length > 0)) {
    const names = namesOf(found.map(({ metadata, spec }) => `${metadata.name} (${requestingNode(spec)})`));
    exam.note(
      CHECK,
      result,
      `These kubelet requests are ${state}: ${names}`,
      `see capi-hetzner explain-csr --cluster ${workload.name} NAME`,
    );
  }
  if (findings.every(([, , found]) => found.length === 0))
    exam.note(CHECK, 'ok', "No node's request is pending or denied");
}

/** Of each Node that exists. A later request makes an earlier one moot. */
function newestRequests({ nodes, signingRequests }: Workload): SigningRequest[] {
  const nodeNames = new Set(nodes.map(({ metadata }) => metadata.name));
  const byNode = new Map(
    signingRequests.toSorted((a, b) => createdAt(a) - createdAt(b)).map((csr) => [requestingNode(csr.spec) ?? '', csr]),
  );
  return [...byNode].flatMap(([nodeName, csr]) => (nodeNames.has(nodeName) ? csr : []));
}
