import type { LoadBalancer, Target } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import { NotReady, Stalled, Waiting } from '../../operator/outcomes.ts';
import { canonical, isPrivate } from '../addresses/ip.ts';
import type { Remedy } from '../failures/cloud-refusals.ts';
import { isForService } from '../ownership/labels.ts';
import type { Change, Plan } from '../ownership/plan.ts';
import { hasNameLabel, nameLabelOf } from './adoption.ts';
import { type Annotations, annotationInvalid } from './annotations.ts';
import { ANNOTATION_PREFIX, type Ingress, type KubeService } from './kubernetes-service.ts';
import { NEEDING_NETWORK, type Needs } from './service-needs.ts';
import { isToBePublic, planServiceLoadBalancer } from './service-plan.ts';
import type { ServiceRequest } from './service-request.ts';
import { ignoredAnnotations, ingressOf, listenersFor, usablePorts, type Warning } from './service-spec.ts';
import { rangesNotEnforced } from './source-ranges.ts';
import { type Backend, backendsAt } from './targets.ts';

// How much of its request a Service gets. Whatever is wrong with it, its targets follow the nodes.

export interface ServiceFacts extends Needs {
  backends: Backend[];
  nameTaken?: Stalled;
}

export interface ServiceDecision extends Plan<LoadBalancer> {
  problems: NotReady[];
  warnings: Warning[];
  /** For the Service's status. */
  ingress: Ingress[];
  /** Every setting is as the Service asks. */
  isSettled: boolean;
}

/** What to do when Hetzner refuses a change, by the change's reason. */
const REMEDIES: Record<string, string> = {
  ChangeLoadBalancerType: `Set ${ANNOTATION_PREFIX}type to one that exists and has room for its ports and targets, such as lb21`,
  ChangeLoadBalancerName: `Choose another ${ANNOTATION_PREFIX}name`,
  ChangeLoadBalancerReverseDNS: `Correct or remove ${ANNOTATION_PREFIX}ipv4-rdns or ipv6-rdns`,
  ChangeLoadBalancerPublicInterface: `Give every target a private address, or remove ${ANNOTATION_PREFIX}disable-public-network`,
  LoadBalancerAttachedToNetwork: `Choose a free ${ANNOTATION_PREFIX}private-ipv4 or private-subnet-ip-range in the load balancer's zone, or remove it`,
  LoadBalancerServiceAdded: `Correct the Service's ${ANNOTATION_PREFIX}http-* or health-check-* annotations`,
  LoadBalancerServiceUpdated: `Correct the Service's ${ANNOTATION_PREFIX}http-* or health-check-* annotations`,
};

function withRemedy<T>(change: Change<T>): Change<T> {
  const text = REMEDIES[change.reason ?? ''];
  return text ? { ...change, remedy: ['HCloudChangeRefused', text] satisfies Remedy } : change;
}

/** A timeout above the interval is an error only if both are annotated, and Hetzner does not have them already. */
function timesProblem({ annotations }: ServiceRequest, balancer?: LoadBalancer): Stalled | undefined {
  const { 'health-check-interval': interval, 'health-check-timeout': timeout } = annotations;
  if (!interval || !timeout || timeout <= interval) return undefined;
  if (balancer?.services.some(({ health_check: has }) => has.interval === interval && has.timeout === timeout))
    return undefined;
  return annotationInvalid('health-check-timeout', `must be at most health-check-interval, which is ${interval}s`);
}

/** Why the listeners cannot be worked out. */
function listenerProblems(request: ServiceRequest, needs: Needs, balancer?: LoadBalancer): NotReady[] {
  const all = [request.problem, needs.network, timesProblem(request, balancer), needs.certificates];
  return all.filter((each) => each instanceof NotReady);
}

/** Why the Service would serve nothing. A new one then gets no load balancer. */
export function serviceProblems(request: ServiceRequest, needs: Needs, balancer?: LoadBalancer): NotReady[] {
  const { service, annotations, isRestricted } = request;
  const isPublic = isToBePublic(annotations, balancer);
  const problems = listenerProblems(request, needs, balancer);
  if (isRestricted && (isPublic || balancer?.public_net.enabled)) {
    // While the public interface is only waiting to go off, what holds that up comes first.
    problems.splice(isPublic ? 0 : problems.length, 0, rangesNotEnforced(service));
  }
  if (usablePorts(service).length === 0) {
    const remedy = 'add a TCP port, and leave spec.allocateLoadBalancerNodePorts true';
    problems.push(new Stalled('NoUsablePort', `The Service has no TCP port with a node port: ${remedy}`));
  }
  if (!isPublic && annotations['disable-private-ingress'] && !annotations.hostname) {
    const cause = `The load balancer is private, and ${ANNOTATION_PREFIX}disable-private-ingress hides its only address`;
    problems.push(new Stalled('NoAddress', `${cause}: set that or disable-public-network to "false"`));
  }
  if (!balancer && !annotations.location && !annotations['network-zone'])
    problems.push(annotationInvalid('location', 'is needed, or network-zone: set one'));
  return problems;
}

function isPrivateTarget({ ip, use_private_ip }: Target): boolean {
  return ip ? isPrivate(ip.ip) : Boolean(use_private_ip);
}

/** Whether the nodes that could be public targets are private ones. */
function hasPrivateTargets({ targets }: LoadBalancer, backends: Backend[]): boolean {
  const byChoice = targets.filter((target) =>
    backendsAt(backends, target).some(({ server, host }) => server?.public_net.ipv4 || host?.ipv4),
  );
  const servers = byChoice.filter(({ server }) => server);
  return servers.length > 0 ? servers.every(isPrivateTarget) : byChoice.some(isPrivateTarget);
}

/** The annotations that the plan may act on. */
function annotationsInForce(request: ServiceRequest, facts: ServiceFacts, balancer: LoadBalancer): Annotations {
  const { annotations, dropped, isRestricted, problem } = request;
  const isClosing = annotations['disable-public-network'];
  const isAttached = balancer.private_net.length > 0;
  const isHeld = Boolean(problem) || facts.network instanceof NotReady;
  // The public interface is not turned on while an annotation cannot be read, and turning it off needs a network.
  const mayToggle = isClosing ? isAttached || !isHeld : !isHeld && !isRestricted;
  const staysPrivate = !dropped.includes('use-private-ip') && hasPrivateTargets(balancer, facts.backends);
  return {
    ...(!problem && annotations),
    ...(facts.nameTaken && { name: undefined }),
    'disable-public-network': mayToggle ? isClosing : undefined,
    'use-private-ip': annotations['use-private-ip'] ?? (staysPrivate || undefined),
  };
}

/** A load balancer that serves from outside the network stays outside, until something needs it inside. */
function networkInUse(request: ServiceRequest, facts: ServiceFacts, balancer: LoadBalancer): Network | undefined {
  const { network, backends } = facts;
  if (!network || network instanceof NotReady) return undefined;
  if (balancer.private_net.length > 0) return network;
  // An address in the network cannot be changed, so none is taken on a guess.
  if (request.problem) return undefined;
  const isNeeded =
    NEEDING_NETWORK.some((name) => request.annotations[name]) ||
    backends.some(({ server, host }) => (server && !server.public_net.ipv4) || (host && !host.ipv4));
  return isNeeded || balancer.services.length === 0 ? network : undefined;
}

/** A private target that cannot be worked out, for lack of its network, is kept as if its Node were missing. */
function keepingPrivateTargets(backends: Backend[], { targets }: LoadBalancer): Backend[] {
  const held = new Set(targets.filter(isPrivateTarget).flatMap((target) => backendsAt(backends, target)));
  return backends.map((backend) => (held.has(backend) ? { ...backend, node: backend.node ?? 'unknown' } : backend));
}

/** While the annotations are in doubt nothing is added, but an address that the load balancer has lost still goes. */
function ingressFor({ service, annotations, problem }: ServiceRequest, balancer: LoadBalancer): Ingress[] {
  const isExposed = balancer.public_net.enabled && !isToBePublic(annotations, balancer);
  if (!problem && !isExposed) return ingressOf(balancer, annotations);
  const held = ingressOf(balancer, {}).map(({ ip }) => ip);
  return (service.status?.loadBalancer?.ingress ?? []).filter(({ ip }) => !ip || held.includes(canonical(ip)));
}

/** For a load balancer that has the cluster's labels and lacks this one. */
function nameLabelChanges(service: KubeService, balancer: LoadBalancer): Change<LoadBalancer>[] {
  if (!isForService(balancer) || hasNameLabel(balancer, service)) return [];
  const labels = { ...balancer.labels, ...nameLabelOf(service) };
  return [
    {
      reason: 'LoadBalancerLabeled',
      what: `label load balancer ${balancer.id} with its Service's name`,
      apply: ({ loadBalancers }) => loadBalancers.update(balancer.id, { labels }),
    },
  ];
}

export function decideService(request: ServiceRequest, facts: ServiceFacts, balancer: LoadBalancer): ServiceDecision {
  const { service, own, isRestricted } = request;
  const { certificates, backends } = facts;
  const isKnown = Array.isArray(certificates) && listenerProblems(request, facts, balancer).length === 0;
  const wanted = isKnown ? listenersFor(request, certificates, balancer.services) : undefined;
  const mustClose = isRestricted && balancer.public_net.enabled;
  const [annotations, network] = [annotationsInForce(request, facts, balancer), networkInUse(request, facts, balancer)];
  const lacksNetwork = annotations['use-private-ip'] && network?.id !== balancer.private_net[0]?.network;
  const plan = planServiceLoadBalancer(
    {
      annotations,
      network,
      services: mustClose ? [] : wanted?.listeners,
      backends: lacksNetwork ? keepingPrivateTargets(backends, balancer) : backends,
    },
    balancer,
  );

  const { name: location, network_zone } = balancer.location;
  const asked = own.location ? 'location' : !request.annotations.location && 'network-zone';
  const moved = asked && own[asked] && ![location, network_zone].includes(own[asked]) ? [asked] : [];
  const ingress = ingressFor(request, balancer);
  const unfiltered = "Ignored the source ranges: the load balancer is private, and serves all of the cluster's network";
  // Removing public listeners does not wait for the request budget. A tenant cannot drain the budget by repeating that,
  // since adding them back does wait.
  const withPriority = (change: Change<LoadBalancer>): Change<LoadBalancer> =>
    mustClose && change.reason === 'LoadBalancerServiceDeleted' ? { ...change, priority: 'restore' } : change;
  return {
    changes: [...plan.changes.map(withRemedy).map(withPriority), ...nameLabelChanges(service, balancer)],
    problems: [
      ...serviceProblems(request, facts, balancer),
      ...(facts.nameTaken ? [facts.nameTaken] : []),
      ...(plan.problems ?? []),
      ...(ingress.length === 0 ? [new Waiting('WaitingForHetzner', "Waiting for the load balancer's addresses")] : []),
    ],
    warnings: [
      ...ignoredAnnotations(moved, `the load balancer is in ${location}, and cannot move`),
      ...(wanted?.warnings ?? []),
      ...(isRestricted && !mustClose ? [{ reason: 'FieldIgnored', message: unfiltered } as const] : []),
      ...plan.warnings,
    ],
    ingress,
    isSettled: isKnown && plan.changes.length === 0,
  };
}
