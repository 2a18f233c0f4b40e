import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { isLoadBalancerOf } from '../../domain/load-balancers/adoption.ts';
import {
  APPLIED_ANNOTATION,
  concernsUs,
  type Ingress,
  KubeService,
  SERVICE_CONDITION,
  SERVICE_FINALIZER,
  wantsLoadBalancer,
} from '../../domain/load-balancers/kubernetes-service.ts';
import {
  decideService,
  type ServiceDecision,
  type ServiceFacts,
} from '../../domain/load-balancers/service-decision.ts';
import { wantsManagedCertificate } from '../../domain/load-balancers/service-needs.ts';
import { appliedText, appliedTo, requestOf, type ServiceRequest } from '../../domain/load-balancers/service-request.ts';
import { hasLoadBalancer, triage } from '../../domain/load-balancers/service-triage.ts';
import { watchCluster } from '../../domain/nodes/lookup.ts';
import { type CloudWriter, converge } from '../../domain/ownership/converge.ts';
import { isInLedger } from '../../domain/ownership/ledger.ts';
import {
  removeCertificates,
  removeLoadBalancers,
  SERVICE_TOPIC,
} from '../../domain/resources/service-load-balancer.ts';
import type { Services } from '../../domain/services.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import { hasCode } from '../../operator/client.ts';
import { type ConditionState, conditionOf } from '../../operator/conditions.ts';
import { addFinalizer, keyOf, removeFinalizers, setEntry } from '../../operator/objects.ts';
import { NotReady, Waiting } from '../../operator/outcomes.ts';
import type { WorkloadController } from '../../operator/workload-clusters.ts';
import { backendsFor } from './backends.ts';
import { managedCertificate } from './certificates.ts';
import {
  adopt,
  createLoadBalancer,
  findLoadBalancer,
  findLoadBalancerAfresh,
  searchInherited,
} from './service-load-balancer.ts';
import { roomOf, ServiceScope } from './service-scope.ts';

/** Gives each Service of type LoadBalancer its load balancer. Errors show on the Service, not on the cluster. */
export function serviceController(services: Services): WorkloadController<HetznerCluster, KubeService> {
  return {
    name: 'service',
    resource: KubeService,
    concurrency: 4,
    keyOf: (service) => (concernsUs(service) ? keyOf(service.metadata) : undefined),
    async reconcile(owner, [service], workload) {
      watchCluster(owner);
      const scope = new ServiceScope({ owner, workload, services }, service);
      try {
        if (!wantsLoadBalancer(service)) return await remove(scope);
        if ((await ensure(scope)) === 'left alone') return await removeCondition(scope);
      } catch (error) {
        if (hasCode(error, 409) || hasCode(error, 404)) throw error;
        await report(scope, owner.conditionFor(error), owner.explain(error) instanceof Waiting);
        if (owner.explain(error)) return;
        throw error;
      }
      await report(scope, { isTrue: true, reason: 'Ready' });
    },
  };
}

async function ensure(scope: ServiceScope): Promise<'served' | 'left alone'> {
  const { cluster, owner } = scope;
  // A cluster that has never had a load balancer for a Service may have no token.
  if (cluster.spec.cloudProvider?.loadBalancers === false && !isInLedger(cluster, SERVICE_TOPIC)) return 'left alone';
  const writer = await scope.openCloud();
  const explain = (error: unknown): NotReady | undefined => owner.explain(error);
  const lookup = { watcher: owner, project: writer.project, cluster, explain };
  if (!(await hasLoadBalancer(lookup, scope.service))) await forgetLostLoadBalancer(scope, writer);
  const request = requestOf(cluster, scope.service);
  const verdict = await triage(lookup, request, async () => {
    const choice =
      (await findLoadBalancer(scope, writer, request)) ?? (await findLoadBalancerAfresh(scope, writer, request));
    scope.warnings.push(...request.warnings);
    return choice;
  });
  if (verdict === 'turned off') return 'left alone';
  if (verdict === 'served by another') return leaveToAnother(scope);

  const { choice, needs } = verdict;
  const network = needs.network instanceof NotReady ? undefined : needs.network;
  const listed = choice?.balancer ?? (await createLoadBalancer(scope, writer, request, network));
  await noteApplied(scope, request, listed, false);
  if (wantsManagedCertificate(request) && Array.isArray(needs.certificates)) {
    needs.certificates = await managedCertificate(scope, writer, request.annotations).catch(
      (error: unknown) => explain(error) ?? Promise.reject(error),
    );
  }
  const backends = await backendsFor(scope, writer.project, request.annotations);
  await apply(scope, writer, request, listed, { ...needs, backends, nameTaken: choice?.nameTaken });
  return 'served';
}

async function apply(
  scope: ServiceScope,
  writer: CloudWriter,
  request: ServiceRequest,
  listed: LoadBalancer,
  facts: ServiceFacts,
): Promise<void> {
  // Computed once: the decision goes through every Node, and is needed several times.
  const first = decideService(request, facts, listed);
  const decide = (balancer: LoadBalancer): ServiceDecision =>
    balancer === listed ? first : decideService(request, facts, balancer);
  let balancer = listed;
  try {
    await converge(
      writer,
      writer.project.loadBalancers,
      listed,
      (current) => decide(stillOurs(scope, current)),
      (last) => (balancer = last),
    );
  } finally {
    const { warnings, ingress, isSettled } = decide(balancer);
    scope.warnings.push(...warnings);
    await publishAddresses(scope, ingress);
    await noteApplied(scope, request, balancer, isSettled);
  }
}

function noteApplied(
  scope: ServiceScope,
  request: ServiceRequest,
  { id }: LoadBalancer,
  isSettled: boolean,
): Promise<void> {
  return scope.update((draft) => {
    addFinalizer(draft, SERVICE_FINALIZER);
    setEntry(draft, 'annotations', APPLIED_ANNOTATION, appliedText(request, id, isSettled));
  });
}

function publishAddresses(scope: ServiceScope, ingress: Ingress[]): Promise<void> {
  return scope.update((draft) => {
    draft.status = { ...draft.status, loadBalancer: ingress.length > 0 ? { ingress } : {} };
  }, 'status');
}

/**
 * Unpublishes the addresses of a load balancer that was deleted at Hetzner, since they go to other customers. A cached
 * list cannot prove the deletion, so the load balancer is read directly.
 */
async function forgetLostLoadBalancer(scope: ServiceScope, { project }: CloudWriter): Promise<void> {
  const { id } = appliedTo(scope.service);
  if (!id || !scope.service.status?.loadBalancer?.ingress?.length) return;
  scope.spend(project);
  const balancer = await project.loadBalancers.reread(id);
  if (balancer && isLoadBalancerOf(scope.cluster, scope.service, balancer)) return;
  await publishAddresses(scope, []);
  await scope.update((draft) => setEntry(draft, 'annotations', APPLIED_ANNOTATION, undefined));
}

/** With Kubernetes' finalizer, the address may also be left over from a cloud controller's deleted load balancer. */
function leaveToAnother(scope: ServiceScope): 'left alone' {
  const { finalizers, name, namespace } = scope.service.metadata;
  if (finalizers?.includes(SERVICE_FINALIZER)) {
    const clear = `kubectl patch service ${name} -n ${namespace} --subresource status --type merge -p '{"status":{"loadBalancer":null}}'`;
    const message = `The Service has an address from another controller, so it gets no load balancer. If that address is stale, run: ${clear}`;
    scope.event('Warning', 'ServedByAnotherController', message);
  }
  return 'left alone';
}

/** A direct read may show labels that the list did not. */
function stillOurs({ cluster, service }: ServiceScope, balancer: LoadBalancer): LoadBalancer {
  if (isLoadBalancerOf(cluster, service, balancer)) return balancer;
  throw new Waiting('WaitingForHetzner', `Load balancer ${balancer.id} has changed; looking again`, 0);
}

async function remove(scope: ServiceScope): Promise<void> {
  const writer = await scope.openCloud();
  scope.spend(writer.project);
  // Hetzner's cloud controller may have left it, or made it since we last looked.
  const inherited = await searchInherited(scope, writer);
  if (inherited) await adopt(scope, writer, inherited);
  const { id } = appliedTo(scope.service);
  await removeLoadBalancers(writer, scope.cluster, id ? [id] : []);
  await removeCertificates(writer);
  roomOf(scope.owner).notify();
  await removeCondition(scope);
  await scope.update((draft) => {
    setEntry(draft, 'annotations', APPLIED_ANNOTATION, undefined);
    removeFinalizers(draft, [SERVICE_FINALIZER]);
  });
}

async function removeCondition(scope: ServiceScope): Promise<void> {
  if (!conditionOf(scope.service, SERVICE_CONDITION)) return;
  await scope.update((draft) => {
    const conditions = draft.status?.conditions?.filter(({ type }) => type !== SERVICE_CONDITION);
    draft.status = { ...draft.status, conditions };
  }, 'status');
}

/** The condition's message holds every Warning that has been sent, so each is sent only once. */
async function report(scope: ServiceScope, state: ConditionState, isPassing = false): Promise<void> {
  const said = conditionOf(scope.service, SERVICE_CONDITION)?.message ?? '';
  const all = [...(state.isTrue ? [] : [{ reason: state.reason, message: state.message ?? '' }]), ...scope.warnings];
  const message = all.map((each) => each.message).join('. ');
  await scope.setCondition({ ...state, message });
  if (conditionOf(scope.service, SERVICE_CONDITION)?.message === said) return;
  const news = all.slice(isPassing ? 1 : 0).filter((each) => !said.includes(each.message));
  for (const each of news) scope.event('Warning', each.reason, each.message);
}
