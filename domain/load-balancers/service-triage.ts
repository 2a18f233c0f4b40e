import { withLabel } from '../../hetzner/cloud/collection.ts';
import { SERVICE_UID_LABEL } from '../ownership/labels.ts';
import { type Choice, isLoadBalancerOf } from './adoption.ts';
import type { KubeService } from './kubernetes-service.ts';
import { serviceProblems } from './service-decision.ts';
import { type Lookup, type Needs, needsOf } from './service-needs.ts';
import { isServedByAnother, type ServiceRequest } from './service-request.ts';

// Whether a Service gets a load balancer, and which. The operator acts on the answer, and `doctor` previews it.

/** With no `choice`, the Service needs a new load balancer. */
type Triage = 'turned off' | 'served by another' | { choice?: Choice; needs: Needs };

/** Whether the inventory has one with both the cluster's labels and the Service's UID. */
export async function hasLoadBalancer({ watcher, project, cluster }: Lookup, service: KubeService): Promise<boolean> {
  const listed = await project.loadBalancers.read(watcher, [withLabel(SERVICE_UID_LABEL, service.metadata.uid)]);
  return listed.some((balancer) => isLoadBalancerOf(cluster, service, balancer));
}

/** Throws if the Service has no load balancer, and a new one would serve nothing. Only `choose` may write. */
export async function triage(
  lookup: Lookup,
  request: ServiceRequest,
  choose: () => Promise<Choice | undefined>,
): Promise<Triage> {
  // Services that already have a load balancer keep it, or turning `loadBalancers` off would take them down.
  const isOff = lookup.cluster.spec.cloudProvider?.loadBalancers === false;
  if (isOff && !(await hasLoadBalancer(lookup, request.service))) return 'turned off';
  const choice = await choose();
  if (!choice && isServedByAnother(request.service)) return 'served by another';
  const needs = await needsOf(lookup, request, choice?.balancer);
  const [obstacle] = choice ? [] : serviceProblems(request, needs);
  if (obstacle) throw obstacle;
  return { choice, needs };
}
