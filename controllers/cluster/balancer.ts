import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { planBalancer, planRelease } from '../../domain/balancers/api-plan.ts';
import { apiService, type BalancerSpec } from '../../domain/balancers/api-services.ts';
import { isPublicEndpoint } from '../../domain/balancers/endpoint.ts';
import { controlPlanesOf } from '../../domain/clusters/control-planes.ts';
import { serverIDsOfMembers } from '../../domain/nodes/cloud-servers.ts';
import { converge, perform } from '../../domain/ownership/converge.ts';
import { BORROWED_LABEL, claimOf, clusterLabels, hasOthersLabels } from '../../domain/ownership/labels.ts';
import { recording } from '../../domain/ownership/record.ts';
import { withName } from '../../hetzner/cloud/collection.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { backendsOf, isLeaving } from './backends.ts';
import type { Context } from './context.ts';
import { listenPortOf } from './endpoint.ts';
import {
  createOwned,
  deleting,
  findOwned,
  labelling,
  namesFor,
  type ResourceKind,
  searchOwned,
  soleOf,
  unlabelling,
} from './owned-resources.ts';

type BalancerStatus = NonNullable<NonNullable<HetznerCluster['status']>['controlPlaneLoadBalancer']>;

const UNFINISHED_POLL_MS = 5000;

const BALANCER: ResourceKind<LoadBalancer> = {
  noun: 'load balancer',
  title: 'LoadBalancer',
  topic: 'balancer',
  collection: ({ loadBalancers }) => loadBalancers,
  reportedIDs: ({ status }) => [status?.controlPlaneLoadBalancer?.id],
  isKnown: ({ status }, { id }) => id === status?.controlPlaneLoadBalancer?.id,
  isTied: ({ scope }, balancer) =>
    isPublicEndpoint(scope.object, balancer) ||
    serverIDsOfMembers(scope).some((id) => balancer.targets.some(({ server }) => server?.id === id)),
};

/** CAPH does not say whether it created a named load balancer, so one from CAPH counts as borrowed. */
function isBorrowed(cluster: HetznerCluster, balancer: LoadBalancer): boolean {
  const isNamed = Boolean(cluster.spec.controlPlaneLoadBalancer?.name?.trim());
  return BORROWED_LABEL in balancer.labels || (isNamed && claimOf(cluster, balancer) !== 'ours');
}

/** `found` gets the load balancer even if some part of it is wrong, so that the endpoint can be set. */
export async function reconcileBalancer(
  context: Context,
  given: BalancerSpec,
  network: Network | undefined,
  found: (balancer: LoadBalancer) => void,
): Promise<void> {
  const { scope, project } = context;
  const spec = { ...given, name: given.name?.trim() };
  const listenPort = listenPortOf(scope.object) ?? spec.port;
  const listed =
    soleOf(scope.object, BALANCER, await findOwned(context, BALANCER)) ??
    (spec.name ? await borrow(context, spec.name) : await create(context, spec, listenPort, network));
  if (listed.public_net.enabled && !listed.public_net.ipv4.ip) await waitForAddress(context, listed);
  const machines = controlPlanesOf(scope);
  const controlPlanes = [...machines.cloud, ...machines.dedicated].filter((machine) => !isLeaving(machine));
  const backends = await backendsOf(context, machines, listed);
  await converge(
    context,
    project.loadBalancers,
    listed,
    (balancer, record) => {
      const cluster = scope.object;
      if (claimOf(cluster, balancer) === 'foreign' && hasOthersLabels(cluster, balancer)) throw inUse(balancer);
      const input = { cluster, spec, listenPort, controlPlanes, backends, network };
      const borrowed = isBorrowed(cluster, balancer);
      const labels = { ...clusterLabels(cluster), ...(borrowed && { [BORROWED_LABEL]: 'true' }) };
      // A deletion finds it by its labels, so nothing is added before them.
      const changes = labelling(BALANCER, balancer, labels);
      return changes.length > 0 ? { changes } : planBalancer({ ...input, isBorrowed: borrowed }, balancer, record);
    },
    (balancer) => {
      scope.status.controlPlaneLoadBalancer = statusOf(balancer, listenPort, network);
      found(balancer);
    },
  );
}

/** A load balancer whose creation we did not wait for may still be getting its address, or may never get one. */
async function waitForAddress({ scope, project, syncPeriodMs }: Context, { id, created }: LoadBalancer): Promise<void> {
  const leftMs = Date.parse(created) + syncPeriodMs - Date.now();
  if (leftMs <= 0) {
    const remedy = 'delete it at Hetzner, to have it created again';
    throw new Stalled('LoadBalancerUnfinished', `Hetzner has not given load balancer ${id} its address: ${remedy}`);
  }
  await project.loadBalancers.get(scope, id, { pollMs: UNFINISHED_POLL_MS });
  scope.requeueAfter(leftMs);
}

function statusOf(balancer: LoadBalancer, listenPort: number, network?: Network): BalancerStatus {
  const { id, public_net, private_net, protection, services } = balancer;
  const targets = balancer.targets.flatMap(({ server, ip }): NonNullable<BalancerStatus['targets']> => {
    if (server) return [{ type: 'server', serverID: server.id }];
    return ip ? [{ type: 'ip', ip: ip.ip }] : [];
  });
  return {
    id,
    ipv4: (public_net.enabled && public_net.ipv4.ip) || undefined,
    ipv6: (public_net.enabled && public_net.ipv6.ip) || undefined,
    internalIP: private_net.find((attachment) => attachment.network === (network?.id ?? attachment.network))?.ip,
    protected: protection.delete,
    proxyProtocolEnabled: services.some((service) => service.listen_port === listenPort && service.proxyprotocol),
    targets,
  };
}

function inUse({ id, name }: LoadBalancer): Stalled {
  const remedy = 'name another in spec.controlPlaneLoadBalancer.name, or take the labels off if that cluster is gone';
  return new Stalled('LoadBalancerInUse', `Load balancer ${name} (${id}) has another cluster's labels: ${remedy}`);
}

async function borrow({ scope, project: { loadBalancers } }: Context, name: string): Promise<LoadBalancer> {
  const [listed] = await loadBalancers.read(scope, [withName(name)]);
  const balancer = listed ?? (await loadBalancers.search({ name }))[0];
  if (!balancer) {
    const remedy = 'create it, or remove spec.controlPlaneLoadBalancer.name to have one created';
    throw new Stalled('LoadBalancerNotFound', `The project has no load balancer named "${name}": ${remedy}`);
  }
  if (hasOthersLabels(scope.object, balancer)) throw inUse(balancer);
  await scope.update(recording([BALANCER.topic]));
  return balancer;
}

function create(context: Context, spec: BalancerSpec, listenPort: number, network?: Network): Promise<LoadBalancer> {
  const { region: location, type, algorithm, publicInterface = true } = spec;
  if (!location) {
    const remedy = 'name an existing load balancer in spec.controlPlaneLoadBalancer.name';
    throw new Stalled('LoadBalancerNotFound', `With no region, no load balancer can be created: ${remedy}`);
  }
  const request = {
    location,
    load_balancer_type: type,
    algorithm: { type: algorithm },
    network: network?.id,
    public_interface: publicInterface,
    services: [apiService(spec, listenPort)],
  };
  return createOwned(context, BALANCER, {
    // The name has CAPH's form, but a fixed suffix, so that Hetzner would refuse to create a second load balancer.
    names: [namesFor(context.scope.object, '-kube-apiserver')[1]],
    reason: 'CreateLoadBalancer',
    create: ({ loadBalancers }, identity) => loadBalancers.create({ ...identity, ...request }),
  });
}

export async function deleteBalancer(context: Context): Promise<void> {
  const { scope, project } = context;
  for (const balancer of await searchOwned(context, BALANCER)) {
    // As under CAPH, giving the load balancer a name is a way to keep it.
    const isNamed = balancer.name === scope.object.spec.controlPlaneLoadBalancer?.name?.trim();
    if (isNamed || balancer.protection.delete || isBorrowed(scope.object, balancer)) {
      await converge(context, project.loadBalancers, balancer, planRelease);
      await perform(context, unlabelling(BALANCER, scope.object, balancer));
    } else {
      await perform(context, deleting(BALANCER, balancer, 'DeleteLoadBalancer'));
    }
  }
}
