import { isIPv4 } from 'node:net';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { contains } from '../addresses/ip.ts';
import type { Ledger } from '../ownership/ledger.ts';
import type { Plan } from '../ownership/plan.ts';
import { planServices, type ServiceInput } from './api-services.ts';
import { attachment, detachment, inOtherNetwork, propertyChanges, serviceRemovals, withInterface } from './changes.ts';
import { derivedHostOf, isPublicEndpoint } from './endpoint.ts';
import { type Backend, planTargets, targetRemovals } from './targets.ts';

// Decisions about the load balancer as a whole.

interface LoadBalancerInput extends ServiceInput {
  cluster: HetznerCluster;
  backends: Backend[];
  network?: Network;
}
type LoadBalancerPlan = Required<Plan<LoadBalancer>>;

function planAttachment(
  { cluster, network }: LoadBalancerInput,
  balancer: LoadBalancer,
  ledger: Ledger,
): LoadBalancerPlan {
  const plan: LoadBalancerPlan = { changes: [], problems: [], ledger: { topics: ['attachment'], entries: [] } };
  const attachedTo = balancer.private_net[0]?.network;
  if (!network) return plan;
  if (attachedTo === undefined || ledger.has(`attachment ${attachedTo}`)) {
    plan.ledger.entries.push(`attachment ${attachedTo ?? network.id}`);
  }
  if (attachedTo === undefined) {
    // A private endpoint has to come back at the same address.
    const host = derivedHostOf(cluster);
    const ip = host && isIPv4(host) && contains(network.ip_range, host) ? host : undefined;
    plan.changes.push(attachment(balancer, network.id, ip));
  } else if (attachedTo !== network.id) plan.problems.push(inOtherNetwork(balancer));
  return plan;
}

export function planLoadBalancer(input: LoadBalancerInput, balancer: LoadBalancer, ledger: Ledger): LoadBalancerPlan {
  const { cluster, spec, backends, network } = input;
  // A public interface that someone has turned off is turned on only if the spec or the endpoint asks for it.
  const isNeeded = isPublicEndpoint(cluster, balancer);
  const isPublic = isNeeded || (spec.publicInterface ?? balancer.public_net.enabled);
  const cause =
    "spec.controlPlaneLoadBalancer.publicInterface is false, but the control plane endpoint is the load balancer's public address";
  const inUse = new Stalled('PublicInterfaceInUse', `${cause}: move the endpoint first, or remove the field`);
  const targets = planTargets({ backends, network, family: spec.targetAddressFamily, isPublic }, balancer, ledger);
  const parts: Plan<LoadBalancer>[] = [
    planAttachment(input, balancer, ledger),
    { changes: propertyChanges(spec, balancer), problems: isNeeded && spec.publicInterface === false ? [inUse] : [] },
    { ...targets, changes: withInterface(balancer, isPublic, targets.changes) },
    planServices(input, balancer, ledger),
  ];
  return {
    changes: parts.flatMap(({ changes }) => changes),
    problems: parts.flatMap(({ problems = [] }) => problems),
    ledger: {
      topics: parts.flatMap((part) => part.ledger?.topics ?? []),
      entries: parts.flatMap((part) => part.ledger?.entries ?? []),
    },
  };
}

/** Takes what we added off a load balancer that outlives the cluster. */
export function planRelease(balancer: LoadBalancer, ledger: Ledger): Plan<LoadBalancer> {
  const { private_net, public_net, targets } = balancer;
  const changes = [...targetRemovals(balancer, ledger), ...serviceRemovals(balancer, ledger)];
  const network = private_net[0]?.network;
  // Others' targets may have come to rely on the network, and a private load balancer cannot be without one.
  const isNeeded = !public_net.enabled || targets.some(({ use_private_ip }) => use_private_ip);
  if (network && ledger.has(`attachment ${network}`) && !isNeeded) changes.push(detachment(balancer, network));
  return { changes };
}
