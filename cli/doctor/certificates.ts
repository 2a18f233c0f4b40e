import { Node } from '../../domain/nodes/node.ts';
import {
  createdAt,
  isDecided,
  KUBELET_SERVING,
  requestingNode,
  SigningRequest,
  signingCondition,
} from '../../domain/trust/signing-request.ts';
import { namesOf } from '../../operator/messages.ts';
import type { Snapshot } from '../snapshot.ts';
import type { Examination } from './examination.ts';

const CHECK = 'Certificates';
const PATIENCE_MS = 5 * 60_000;

export async function checkCertificates(exam: Examination, snapshot: Snapshot): Promise<void> {
  const { cluster } = exam.objects;
  if (!cluster?.status?.initialization?.controlPlaneInitialized) return;
  const { name } = cluster.metadata;
  const requests = await newestRequests(snapshot, name).catch((error: Error) => {
    const cure = `check that this machine reaches the API server in Secret ${name}-kubeconfig`;
    exam.note(CHECK, 'problem', `The workload cluster cannot be read. ${error.message}`, cure);
  });
  if (!requests) return;
  const pending = requests.filter((csr) => !isDecided(csr));
  const isOverdue = (csr: SigningRequest): boolean => Date.now() - createdAt(csr) > PATIENCE_MS;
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
      `see capi-hetzner explain-csr --cluster ${name} NAME`,
    );
  }
  if (findings.every(([, , found]) => found.length === 0))
    exam.note(CHECK, 'ok', "No node's request is pending or denied");
}

/** Of each Node that exists. A later request makes an earlier one moot. */
async function newestRequests(snapshot: Snapshot, clusterName: string): Promise<SigningRequest[]> {
  const workload = await snapshot.connectToWorkload(clusterName);
  try {
    const nodeNames = new Set((await workload.list(Node)).map(({ metadata }) => metadata.name));
    const all = await workload.list(SigningRequest, { fieldSelector: `spec.signerName=${KUBELET_SERVING}` });
    const byNode = new Map(
      all.toSorted((a, b) => createdAt(a) - createdAt(b)).map((csr) => [requestingNode(csr.spec) ?? '', csr]),
    );
    return [...byNode].flatMap(([nodeName, csr]) => (nodeNames.has(nodeName) ? csr : []));
  } finally {
    workload.close();
  }
}
