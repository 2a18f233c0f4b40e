import { isIPv4 } from 'node:net';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { contains } from '../addresses/ip.ts';
import type { Change, Plan } from '../ownership/plan.ts';
import type { CloudRecord } from '../ownership/record.ts';
import { derivedHostOf, isPublicEndpoint } from './endpoint.ts';
import { type BalancerSpec, planServices, type ServiceInput, serviceRemovals } from './services.ts';
import { type Backend, planTargets, targetRemovals } from './targets.ts';

// Decisions about the balancer as a whole.

interface BalancerInput extends ServiceInput {
  cluster: HetznerCluster;
  backends: Backend[];
  network?: Network;
}
type BalancerPlan = Required<Plan<LoadBalancer>>;

function propertyChanges({ type, algorithm, name }: BalancerSpec, balancer: LoadBalancer): Change<LoadBalancer>[] {
  const { id } = balancer;
  const changes: Change<LoadBalancer>[] = [];
  const change = (property: string, value: string, apply: Change<LoadBalancer>['apply']): void => {
    const what = `change the ${property.toLowerCase()} of balancer ${id} to ${value}`;
    changes.push({ reason: `ChangeLoadBalancer${property}`, what, apply });
  };
  if (type !== balancer.load_balancer_type.name) change('Type', type, (api) => api.loadBalancers.changeType(id, type));
  if (algorithm !== balancer.algorithm.type) {
    change('Algorithm', algorithm, (api) => api.loadBalancers.changeAlgorithm(id, algorithm));
  }
  if (name && name !== balancer.name) change('Name', name, (api) => api.loadBalancers.update(id, { name }));
  return changes;
}

function planAttachment(
  { cluster, network }: BalancerInput,
  balancer: LoadBalancer,
  record: CloudRecord,
): BalancerPlan {
  const { id, private_net } = balancer;
  const plan: BalancerPlan = { changes: [], problems: [], record: { topics: ['attachment'], entries: [] } };
  const attachedTo = private_net[0]?.network;
  if (!network) return plan;
  if (attachedTo === undefined || record.has(`attachment ${attachedTo}`)) {
    plan.record.entries.push(`attachment ${attachedTo ?? network.id}`);
  }
  if (attachedTo === undefined) {
    // A private endpoint has to come back at the same address.
    const host = derivedHostOf(cluster);
    const ip = host && isIPv4(host) && contains(network.ip_range, host) ? host : undefined;
    plan.changes.push({
      reason: 'LoadBalancerAttachedToNetwork',
      what: `attach balancer ${id} to network ${network.id}`,
      apply: ({ loadBalancers }) => loadBalancers.attachToNetwork(id, network.id, ip),
    });
  } else if (attachedTo !== network.id) {
    const message = `Balancer ${id} is in network ${attachedTo}, and can be in only one: detach it there`;
    plan.problems.push(new Stalled('LoadBalancerInOtherNetwork', message));
  }
  return plan;
}

/** A public interface that someone has turned off is turned on only if the spec or the endpoint asks for it. */
function planInterface(
  { cluster, spec }: BalancerInput,
  balancer: LoadBalancer,
): Plan<LoadBalancer> & { isPublic: boolean } {
  const { id, public_net } = balancer;
  const isNeeded = isPublicEndpoint(cluster, balancer);
  const isPublic = isNeeded || (spec.publicInterface ?? public_net.enabled);
  const change: Change<LoadBalancer> = {
    reason: 'ChangeLoadBalancerPublicInterface',
    what: `turn the public interface of balancer ${id} ${isPublic ? 'on' : 'off'}`,
    apply: ({ loadBalancers }) => loadBalancers.setPublicInterface(id, isPublic),
  };
  const cause =
    "spec.controlPlaneLoadBalancer.publicInterface is false, but the endpoint is the balancer's public address";
  const problem = new Stalled('PublicInterfaceInUse', `${cause}: move the endpoint first, or remove the field`);
  return {
    isPublic,
    changes: isPublic === public_net.enabled ? [] : [change],
    problems: isNeeded && spec.publicInterface === false ? [problem] : [],
  };
}

export function planBalancer(input: BalancerInput, balancer: LoadBalancer, record: CloudRecord): BalancerPlan {
  const { spec, backends, network } = input;
  const publicInterface = planInterface(input, balancer);
  const { isPublic } = publicInterface;
  const targets = planTargets({ backends, network, family: spec.targetAddressFamily, isPublic }, balancer, record);
  const parts: Plan<LoadBalancer>[] = [
    planAttachment(input, balancer, record),
    { changes: propertyChanges(spec, balancer) },
    // Hetzner allows a public target only while the public interface is on.
    ...(isPublic ? [publicInterface, targets] : [targets, publicInterface]),
    planServices(input, balancer, record),
  ];
  return {
    changes: parts.flatMap(({ changes }) => changes),
    problems: parts.flatMap(({ problems = [] }) => problems),
    record: {
      topics: parts.flatMap((part) => part.record?.topics ?? []),
      entries: parts.flatMap((part) => part.record?.entries ?? []),
    },
  };
}

/** Takes what we added off a balancer that outlives the cluster. */
export function planRelease(balancer: LoadBalancer, record: CloudRecord): Plan<LoadBalancer> {
  const { id, private_net, public_net, targets } = balancer;
  const changes = [...targetRemovals(balancer, record), ...serviceRemovals(balancer, record)];
  const network = private_net[0]?.network;
  // Others' targets may have come to rely on the network, and a private balancer cannot be without one.
  const isNeeded = !public_net.enabled || targets.some(({ use_private_ip }) => use_private_ip);
  if (network && record.has(`attachment ${network}`) && !isNeeded) {
    changes.push({
      reason: 'LoadBalancerDetachedFromNetwork',
      effect: 'removes',
      what: `detach balancer ${id} from network ${network}`,
      apply: ({ loadBalancers }) => loadBalancers.detachFromNetwork(id, network),
    });
  }
  return { changes };
}
