import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { type Annotations, annotationsOf, defaultsOf } from '../../domain/balancers/annotations.ts';
import {
  KubeService,
  mayHaveBalancer,
  SERVICE_FINALIZER,
  wantsBalancer,
} from '../../domain/balancers/kubernetes-service.ts';
import { isToBePublic, planServiceBalancer } from '../../domain/balancers/service-plan.ts';
import { removeServiceResources } from '../../domain/balancers/service-removal.ts';
import { ignoredAnnotations, ingressOf, servicesFor, warningsAbout } from '../../domain/balancers/service-spec.ts';
import { watchCluster } from '../../domain/nodes/lookup.ts';
import { converge } from '../../domain/ownership/converge.ts';
import { isOfServices, SERVICE_UID_LABEL } from '../../domain/ownership/labels.ts';
import type { Services } from '../../domain/services.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import { hasCode } from '../../operator/client.ts';
import { type ConditionState, conditionOf, mergeConditions } from '../../operator/conditions.ts';
import { addFinalizer, keyOf, removeFinalizers } from '../../operator/objects.ts';
import { NotReady, Stalled, Waiting } from '../../operator/outcomes.ts';
import type { WorkloadController } from '../../operator/workload-runner.ts';
import { backendsFor } from './backends.ts';
import { managedCertificate, uploadedCertificates } from './certificates.ts';
import {
  adopt,
  assertBelowLimit,
  createBalancer,
  findBalancer,
  networkFor,
  searchInherited,
} from './service-balancer.ts';
import { clusterLimitsOf, ServiceScope } from './service-scope.ts';

const CONDITION = 'LoadBalancerReady';

/** Gives each Service of type LoadBalancer its balancer. What goes wrong shows on the Service, not on the cluster. */
export function serviceController(services: Services): WorkloadController<HetznerCluster, KubeService> {
  return {
    name: 'service',
    resource: KubeService,
    concurrency: 4,
    keyOf: (service) => (wantsBalancer(service) || mayHaveBalancer(service) ? keyOf(service.metadata) : undefined),
    async reconcile(owner, [service], workload) {
      watchCluster(owner);
      const scope = new ServiceScope(owner, workload, service, services);
      try {
        if (!wantsBalancer(service)) return await remove(scope);
        await ensure(scope);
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

async function ensure(scope: ServiceScope): Promise<void> {
  const { service, cluster, warnings } = scope;
  const { own, unknown } = await readAnnotations(scope);
  const annotations = { ...defaultsOf(cluster), ...(own['network-zone'] && { location: undefined }), ...own };
  warnings.push(...ignoredAnnotations(unknown, 'not supported'), ...warningsAbout(service, own, annotations));
  const writer = await scope.openCloud();
  const found = await findBalancer(scope, writer, annotations);
  if (!found && servicesFor(service, annotations, []).length === 0) {
    throw new Stalled(
      'NoUsablePort',
      'No port can be served, so no balancer is created: add a TCP port with a node port',
    );
  }
  if (!found) await assertBelowLimit(scope, writer);
  const network = await networkFor(scope, writer, annotations, found);
  const uploaded = await uploadedCertificates(scope, writer, own, annotations, found);
  const listed = found ?? (await createBalancer(scope, writer, annotations, network));
  await scope.update((draft) => addFinalizer(draft, SERVICE_FINALIZER));
  const { location } = listed;
  const moved = (['location', 'network-zone'] as const).filter(
    (name) => own[name] && ![location.name, location.network_zone].includes(own[name]),
  );
  warnings.push(...ignoredAnnotations(moved, `the balancer is in ${location.name}, and cannot move`));

  // Targets are kept current while a certificate is awaited.
  const managed = uploaded ?? (await managedCertificate(scope, writer, annotations));
  const certificates = Array.isArray(managed) ? managed : undefined;
  const input = {
    annotations,
    network,
    services: certificates && servicesFor(service, annotations, certificates),
    backends: await backendsFor(scope, writer.project, annotations),
  };
  // It goes through every Node, and is asked for several times.
  const listedPlan = planServiceBalancer(input, listed);
  const plan = (balancer: LoadBalancer): typeof listedPlan =>
    balancer === listed ? listedPlan : planServiceBalancer(input, balancer);
  let balancer = listed;
  try {
    await converge(
      writer,
      writer.project.loadBalancers,
      listed,
      (current) => plan(stillOurs(scope, current)),
      (last) => (balancer = last),
    );
  } finally {
    warnings.push(...plan(balancer).warnings);
    await publishAddresses(scope, balancer, annotations);
  }
  if (managed instanceof NotReady) throw managed;
}

/** A balancer from Hetzner's cloud controller is adopted even if they cannot be read, or it would outlive the cluster. */
async function readAnnotations(scope: ServiceScope): Promise<ReturnType<typeof annotationsOf>> {
  try {
    return annotationsOf(scope.service);
  } catch (error) {
    await findBalancer(scope, await scope.openCloud(), {});
    throw error;
  }
}

/** A direct read may show labels that the list did not. */
function stillOurs({ cluster, service }: ServiceScope, balancer: LoadBalancer): LoadBalancer {
  if (isOfServices(cluster, balancer) && balancer.labels[SERVICE_UID_LABEL] === service.metadata.uid) return balancer;
  throw new Waiting('WaitingForHetzner', `Balancer ${balancer.id} has changed; looking again`, 0);
}

function publishAddresses(scope: ServiceScope, balancer: LoadBalancer, annotations: Annotations): Promise<void> {
  const isExposed = balancer.public_net.enabled && !isToBePublic(annotations, balancer);
  const ingress = ingressOf(balancer, annotations);
  return scope.update((draft) => {
    if (!isExposed && ingress.length > 0) draft.status = { ...draft.status, loadBalancer: { ingress } };
  }, 'status');
}

async function remove(scope: ServiceScope): Promise<void> {
  const writer = await scope.openCloud();
  scope.spend(writer.project);
  // Hetzner's cloud controller may have left it, or made it since we last looked.
  const inherited = await searchInherited(scope, writer);
  if (inherited) await adopt(scope, writer, inherited);
  await removeServiceResources(writer, scope.cluster, scope.labels);
  clusterLimitsOf(scope.owner).room.notify();
  await scope.update((draft) => {
    draft.status = { ...draft.status, conditions: draft.status?.conditions?.filter(({ type }) => type !== CONDITION) };
  }, 'status');
  await scope.update((draft) => removeFinalizers(draft, [SERVICE_FINALIZER]));
}

/** The condition holds all that has been said, so each Warning is sent once. */
async function report(scope: ServiceScope, state: ConditionState, isPassing = false): Promise<void> {
  const said = conditionOf(scope.service, CONDITION)?.message ?? '';
  const all = [...(state.isTrue ? [] : [{ reason: state.reason, message: state.message ?? '' }]), ...scope.warnings];
  const message = all.map((each) => each.message).join('. ');
  await scope.update((draft) => {
    const conditions = mergeConditions(
      draft.status?.conditions ?? [],
      new Map([[CONDITION, { ...state, message }]]),
      undefined,
    );
    draft.status = { ...draft.status, conditions };
  }, 'status');
  if (conditionOf(scope.service, CONDITION)?.message === said) return;
  const news = all.slice(isPassing ? 1 : 0).filter((each) => !said.includes(each.message));
  for (const each of news) scope.event('Warning', each.reason, each.message);
}
