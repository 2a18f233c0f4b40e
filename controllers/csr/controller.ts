import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { isLiving } from '../../domain/clusters/deletion.ts';
import { waitForClusterName } from '../../domain/clusters/owners.ts';
import type { Services } from '../../domain/services.ts';
import { SigningRequest } from '../../domain/trust/signing-request.ts';
import { TRUST_READS } from '../../domain/trust/sources.ts';
import type { Controller } from '../../operator/controller.ts';
import { namesOf } from '../../operator/messages.ts';
import { sampleIn } from '../../operator/metrics.ts';
import { keyOf } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { Approver } from './approver.ts';
import { CsrMetrics } from './metrics.ts';

const CSR_APPROVAL_READY = 'CSRApprovalReady';

/** Runs the approver in each workload cluster, and reports in a condition how it fares there. */
export function csrController(services: Services): Controller<HetznerCluster> {
  const { settings, workloadClusters, registry } = services;
  const metrics = new CsrMetrics(registry, settings.clock);
  const approver = new Approver(services, metrics);
  return {
    name: 'csr',
    resource: HetznerCluster,
    reads: TRUST_READS,
    summary: CSR_APPROVAL_READY,
    // No cluster waits for a slot that slow ones hold.
    concurrency: Number.POSITIVE_INFINITY,
    isStillInUse: isLiving,
    async reconcile(scope) {
      const { metadata, spec } = scope.object;
      if (settings.isCsrApprovalDisabled || spec.csrApproval?.mode === 'Disabled') {
        const message = settings.isCsrApprovalDisabled
          ? '--disable-csr-approval is set'
          : 'csrApproval.mode is Disabled';
        return scope.setCondition(CSR_APPROVAL_READY, { isTrue: true, reason: 'Disabled', message });
      }
      const workload = await workloadClusters.connect(scope, waitForClusterName(scope.object));
      const failures = [...workload.run(scope, approver)];
      const unissued = failures.filter(([, { reason }]) => reason === 'CSRApprovedNeverIssued');
      const cache = workload.cache(SigningRequest);
      scope.watch(sampleIn(metrics.clusters, { cluster: keyOf(metadata), cache, unissued: unissued.length }));

      if (cache.overflow) throw cache.overflow;
      const other = failures.find((each) => !unissued.includes(each));
      if (other) throw other[1].error;
      if (!unissued[0]) return;
      const cause = `The certificate request of ${namesOf(unissued.map(([node]) => node))} was approved, never issued`;
      throw new Stalled('CSRApprovedNeverIssued', `${cause}. ${unissued[0][1].message}`);
    },
  };
}
