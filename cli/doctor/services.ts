import {
  type KubeService,
  SERVICE_CONDITION,
  wantsLoadBalancer,
} from '../../domain/load-balancers/kubernetes-service.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { keyOf } from '../../operator/objects.ts';
import { type Examination, minutesSince, resultOfWait } from './examination.ts';
import type { Workload } from './workload.ts';

const CHECK = 'Services';

export function checkServices(exam: Examination, workload: Workload): void {
  const before = exam.findings.length;
  const wanting = workload.services.filter(wantsLoadBalancer);
  const isBuiltin = exam.objects.hetznerCluster.spec.cloudProvider?.mode === 'Builtin';
  for (const service of workload.services) {
    // A Service that is being deleted can stall too. After a switch to another provider, our condition is stale.
    if (isBuiltin && conditionOf(service, SERVICE_CONDITION)) exam.relayCondition(CHECK, service, SERVICE_CONDITION);
    else if (wantsLoadBalancer(service)) checkAddress(exam, service);
  }
  if (wanting.length > 0 && exam.findings.length === before)
    exam.note(CHECK, 'ok', `All ${wanting.length} of type LoadBalancer are served`);
}

/** For a Service that is another controller's, or that the operator has not looked at. */
function checkAddress(exam: Examination, { metadata, status }: KubeService): void {
  if (status?.loadBalancer?.ingress?.length) return;
  const { creationTimestamp: since, namespace, name } = metadata;
  const message = `Service ${keyOf(metadata)} is ${minutesSince(since)} min old, and has no address`;
  const remedy = `see kubectl describe -n ${namespace} Service ${name} in the workload cluster`;
  exam.note(CHECK, resultOfWait(since), message, remedy);
}
