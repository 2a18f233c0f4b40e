import { type SigningRequest, signingCondition } from '../../domain/trust/signing-request.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';

/** Longer than kube-controller-manager takes to change its leader. */
const ISSUE_TIMEOUT_MS = 30_000;
const CHECK_SIGNER =
  "Check that the workload cluster's kube-controller-manager runs, with --cluster-signing-cert-file and --cluster-signing-key-file";

/** Throws once an approved request is overdue for its certificate. The caller puts the cause before the message. */
export function checkIssued(scope: BaseScope, csr: SigningRequest): void {
  const failed = signingCondition(csr, 'Failed');
  const approvedAt = signingCondition(csr, 'Approved')?.lastUpdateTime ?? csr.metadata.creationTimestamp;
  // The workload cluster's clock may be ahead, but the approval is no younger than our sight of it.
  const ageMs = Math.max(scope.clock.wallTime() - Date.parse(approvedAt), scope.clock.now() - (csr.seenAt ?? Infinity));
  const leftMs = failed ? 0 : ISSUE_TIMEOUT_MS - ageMs;
  if (leftMs > 0) return scope.requeueAfter(leftMs);
  throw new Stalled('CSRApprovedNeverIssued', failed?.message ? `The signer says: ${failed.message}` : CHECK_SIGNER);
}
