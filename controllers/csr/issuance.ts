import { requestingNode, type SigningRequest, signingCondition } from '../../domain/trust/signing-request.ts';
import { namesOf } from '../../operator/messages.ts';

/** Longer than kube-controller-manager takes to change its leader. */
const ISSUE_TIMEOUT_MS = 30_000;

export interface Unissued {
  node: string;
  /** When the certificate is overdue, in epoch milliseconds. */
  dueAt: number;
  /** What the signer said, if it gave up. */
  failure?: string;
}

/** The nodes whose newest approved request has no certificate. `csrs` go from old to new. */
export function unissuedAmong(csrs: SigningRequest[]): Unissued[] {
  const approved = csrs.filter((csr) => signingCondition(csr, 'Approved'));
  const newest = new Map(approved.map((csr) => [requestingNode(csr.spec) ?? '', csr]));
  return [...newest]
    .filter(([, csr]) => !csr.status?.certificate)
    .map(([node, csr]) => {
      const failed = signingCondition(csr, 'Failed');
      if (failed) return { node, dueAt: 0, failure: failed.message };
      const approvedAt = signingCondition(csr, 'Approved')?.lastUpdateTime ?? csr.metadata.creationTimestamp;
      return { node, dueAt: Date.parse(approvedAt) + ISSUE_TIMEOUT_MS };
    });
}

export function describeUnissued(overdue: Unissued[]): string {
  const named = namesOf(overdue.map(({ node }) => node));
  const failure = overdue.find(({ failure }) => failure)?.failure;
  const cure = failure
    ? `The signer says: ${failure}`
    : "Check that the workload cluster's kube-controller-manager runs, with --cluster-signing-cert-file and --cluster-signing-key-file";
  return `The certificate request of ${named} was approved, never issued. ${cure}`;
}
