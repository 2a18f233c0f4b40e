import type { LoadBalancer, Service, Target } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import { MAX_NAMED, namesOf } from '../../operator/messages.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { contains } from '../addresses/ip.ts';
import { BORROWED_LABEL } from '../ownership/labels.ts';
import { ALL_OURS } from '../ownership/ledger.ts';
import type { Change, Plan } from '../ownership/plan.ts';
import type { AnnotationName, Annotations } from './annotations.ts';
import {
  attachment,
  inOtherNetwork,
  propertyChanges,
  serviceChanges,
  serviceRemovals,
  withInterface,
} from './changes.ts';
import { ANNOTATION_PREFIX } from './kubernetes-service.ts';
import { ignoredAnnotations, type Warning } from './service-spec.ts';
import { type Backend, backendsAt, EXCLUDED_LABEL, planTargets } from './targets.ts';

// Decisions about a Service's load balancer. The Service owns all of it, so whatever the Service does not ask for is
// removed.

export interface ServiceLoadBalancerInput {
  annotations: Annotations;
  /** Undefined while they cannot be known, as before a certificate is issued. Then those that are there stay. */
  services?: Service[];
  backends: Backend[];
  network?: Network;
}

export function isToBePublic(annotations: Annotations, balancer?: LoadBalancer): boolean {
  return !(annotations['disable-public-network'] ?? balancer?.public_net.enabled === false);
}

export function planServiceLoadBalancer(
  input: ServiceLoadBalancerInput,
  balancer: LoadBalancer,
): Plan<LoadBalancer> & { warnings: Warning[] } {
  const { annotations, network } = input;
  const { max_services } = balancer.load_balancer_type;
  const isPublic = isToBePublic(annotations, balancer);
  const [attached] = balancer.private_net;
  // A borrowed load balancer is never renamed: the administrator has allowed it by name, in `allowedLoadBalancers`.
  const isBorrowed = BORROWED_LABEL in balancer.labels;

  const targets = planServiceTargets(input, balancer);

  const isListening = ({ listen_port }: Service): boolean =>
    balancer.services.some((each) => each.listen_port === listen_port);
  const [services, spareServices] = fitting(input.services ?? [], max_services, isListening);
  // Nothing new listens on a public interface that is still to be switched off.
  const safe = isPublic || !balancer.public_net.enabled ? services : services.filter(isListening);

  const fixed = (name: AnnotationName, isMet: boolean): Warning[] =>
    ignoredAnnotations(annotations[name] && !isMet ? [name] : [], 'it cannot be changed; create the Service again');
  const [ip, range] = [annotations['private-ipv4'], annotations['private-subnet-ip-range']];
  return {
    changes: [
      ...(network && !attached ? [attachment(balancer, network.id, ip, range)] : []),
      ...(input.services
        ? serviceRemovals(
            balancer,
            ALL_OURS,
            services.map(({ listen_port }) => listen_port),
          )
        : []),
      ...propertyChanges(
        {
          type: annotations.type,
          algorithm: annotations['algorithm-type'],
          name: isBorrowed ? undefined : annotations.name,
        },
        balancer,
      ),
      ...withInterface(balancer, isPublic, targets.changes),
      ...safe.flatMap((service) => serviceChanges(balancer, service)),
      ...reverseDnsChanges(annotations, balancer),
    ],
    problems: [
      ...(network && attached && attached.network !== network.id ? [inOtherNetwork(balancer)] : []),
      ...targets.problems,
    ],
    warnings: [
      ...noRoomFor(
        balancer,
        'ports',
        spareServices.map(({ listen_port }) => String(listen_port)),
      ),
      ...targets.warnings,
      ...fixed('name', !isBorrowed || annotations.name === balancer.name),
      ...fixed('private-ipv4', !attached || attached.ip === ip),
      ...fixed('private-subnet-ip-range', !attached || !range || contains(range, attached.ip)),
    ],
  };
}

/** The part of the plan that follows the nodes. It reads `use-private-ip` and `disable-public-network` alone. */
function planServiceTargets(
  { annotations, backends, network }: Omit<ServiceLoadBalancerInput, 'services'>,
  balancer: LoadBalancer,
): Pick<Required<Plan<LoadBalancer>>, 'changes' | 'problems'> & { warnings: Warning[] } {
  // A load balancer that serves from outside the network goes on doing so, since Hetzner may refuse to attach it.
  const isOutside = balancer.services.length > 0 && !balancer.private_net.some((each) => each.network === network?.id);
  const isPublic = isOutside ? balancer.public_net.enabled : isToBePublic(annotations, balancer);
  const usesPrivateIP = annotations['use-private-ip'];
  const hasNoNode = ({ node }: Backend): boolean => node === 'unknown';
  const lostItsNode = (target: Target): boolean =>
    backendsAt(backends, target).some((backend) => hasNoNode(backend) && !backend.isLeaving);
  const input = {
    backends,
    network: (usesPrivateIP || !isPublic) && !isOutside ? network : undefined,
    fallbackNetwork: usesPrivateIP === false ? undefined : network,
    remedy:
      network && usesPrivateIP === false
        ? `Set ${ANNOTATION_PREFIX}use-private-ip to "true"`
        : `Replace it with a machine that has one, or leave its Node out with ${ANNOTATION_PREFIX}node-selector`,
    family: 'ipv4',
    isPublic,
    isExact: true,
    capacity: balancer.load_balancer_type.max_targets,
    // If a server has no machine, only its Node shows that its target is needed, and that Node may be missing too.
    isIncomplete: backends.every(hasNoNode) || balancer.targets.some(lostItsNode),
  } as const;
  const { changes, problems, leftOut } = planTargets(input, balancer, ALL_OURS);
  if (balancer.targets.length === 0) problems.push(noTargets(backends));
  return { changes, problems, warnings: noRoomFor(balancer, 'nodes', leftOut) };
}

function noTargets(backends: Backend[]): Stalled {
  const nodes = backends.filter(
    ({ isLeaving, claimedAddresses, node }) => !isLeaving && !claimedAddresses && node !== 'unknown',
  );
  const cause =
    nodes.length > 0 && nodes.every(({ node }) => node === 'excluded')
      ? `Every machine's Node has the label ${EXCLUDED_LABEL}, as control planes do, is being scaled down, or does not match ${ANNOTATION_PREFIX}node-selector. Add a worker, remove that label, or change the selector`
      : 'No machine of the cluster has both a Node and a server that it can reach. Add a worker, or wait for one to join';
  return new Stalled('NoTargets', `The load balancer has no target, so it serves nothing. ${cause}`);
}

/** The message has no count, or each Node that joins or leaves would write the status of every full Service. */
function noRoomFor({ load_balancer_type: { name } }: LoadBalancer, what: string, left: string[]): Warning[] {
  const names = namesOf(left.slice(0, MAX_NAMED)) + (left.length > MAX_NAMED ? ' and more' : '');
  const message = `An ${name} has no room for the ${what} ${names}: choose a larger type`;
  return left.length > 0 ? [{ reason: 'LoadBalancerFull', message }] : [];
}

/** Those that fit and the rest. What is there already comes first, so that a newcomer displaces nothing. */
function fitting<T>(items: T[], room: number, isPresent: (item: T) => boolean): [T[], T[]] {
  const ordered = [...new Set([...items.filter(isPresent), ...items])];
  return [ordered.slice(0, room), ordered.slice(room)];
}

function reverseDnsChanges(annotations: Annotations, { id, public_net }: LoadBalancer): Change<LoadBalancer>[] {
  return (['ipv4', 'ipv6'] as const).flatMap((family): Change<LoadBalancer>[] => {
    const [name, { ip, dns_ptr }] = [annotations[`${family}-rdns`], public_net[family]];
    if (!name || !ip || name === dns_ptr?.toLowerCase()) return [];
    const what = `set the reverse DNS of ${ip} to ${name}`;
    return [
      {
        reason: 'ChangeLoadBalancerReverseDNS',
        what,
        apply: ({ loadBalancers }) => loadBalancers.changeReverseDns(id, ip, name),
      },
    ];
  });
}
