import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { withName } from '../../hetzner/cloud/collection.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { controlPlanesOf } from '../clusters/control-planes.ts';
import { planLoadBalancer, planRelease } from '../load-balancers/api-plan.ts';
import { apiService, type LoadBalancerSpec } from '../load-balancers/api-services.ts';
import { isPublicEndpoint } from '../load-balancers/endpoint.ts';
import { serverIDsOfMembers } from '../nodes/cloud-servers.ts';
import { converge } from '../ownership/converge.ts';
import { BORROWED_LABEL, claimOf, hasOthersLabels } from '../ownership/labels.ts';
import { ledgerUpdate } from '../ownership/ledger.ts';
import type { Removal } from '../ownership/lifecycle.ts';
import { backendsOf, isLeaving } from './api-backends.ts';
import {
  type ClusterKind,
  createOwned,
  listOwned,
  missingLabels,
  namesFor,
  removeOwned,
  soleOf,
} from './cluster-owner.ts';
import type { ClusterOwner, Infrastructure } from './kind.ts';
import { waitForNetwork } from './network.ts';

type LoadBalancerStatus = NonNullable<NonNullable<HetznerCluster['status']>['controlPlaneLoadBalancer']>;

const UNFINISHED_POLL_MS = 5000;

/** The load balancer in front of the API servers. */
export const API_LOAD_BALANCER: ClusterKind<LoadBalancer> = {
  noun: 'load balancer',
  collection: ({ loadBalancers }) => loadBalancers,
  topic: 'balancer',
  events: {
    created: 'CreateLoadBalancer',
    adopted: 'LoadBalancerLabelled',
    released: 'LoadBalancerOwnedLabelRemoved',
    deleted: 'DeleteLoadBalancer',
  },
  reportedIDs: ({ status }) => [status?.controlPlaneLoadBalancer?.id],
  isTied: ({ scope }, balancer) =>
    isPublicEndpoint(scope.object, balancer) ||
    serverIDsOfMembers(scope).some((id) => balancer.targets.some(({ server }) => server?.id === id)),
  isUsedBy: ({ spec }) => Boolean(spec.controlPlaneLoadBalancer?.enabled),
  // Fixing a problem of the load balancer may take a new machine, so machines do not wait for it.
  step: { condition: 'LoadBalancerReady', isPrerequisite: false, reconcile },
  onClusterDeletion: (owner) => removeOwned(owner, API_LOAD_BALANCER, (balancer) => removalOf(owner, balancer)),
};

export function listenPortOf({ spec }: HetznerCluster): number | undefined {
  return spec.controlPlaneEndpoint?.port || spec.controlPlaneLoadBalancer?.port;
}

/** CAPH does not say whether it created a named load balancer, so one from CAPH counts as borrowed. */
function isBorrowed(cluster: HetznerCluster, balancer: LoadBalancer): boolean {
  const isNamed = Boolean(cluster.spec.controlPlaneLoadBalancer?.name?.trim());
  return BORROWED_LABEL in balancer.labels || (isNamed && claimOf(cluster, balancer) !== 'ours');
}

async function reconcile(owner: ClusterOwner, infrastructure: Infrastructure): Promise<void> {
  const { scope, project } = owner;
  const network = scope.object.spec.hcloudNetwork?.enabled ? waitForNetwork(infrastructure) : undefined;
  const given = scope.object.spec.controlPlaneLoadBalancer;
  if (!given) return;
  const spec = { ...given, name: given.name?.trim() };
  const listenPort = listenPortOf(scope.object) ?? spec.port;
  const listed =
    soleOf(scope.object, API_LOAD_BALANCER, await listOwned(owner, API_LOAD_BALANCER)) ??
    (spec.name ? await borrow(owner, spec.name) : await create(owner, spec, listenPort, network));
  if (listed.public_net.enabled && !listed.public_net.ipv4.ip) await waitForAddress(owner, listed);
  const machines = controlPlanesOf(scope);
  const controlPlanes = [...machines.cloud, ...machines.dedicated].filter((machine) => !isLeaving(machine));
  const backends = await backendsOf(owner, machines, listed);
  await converge(
    owner,
    project.loadBalancers,
    listed,
    (balancer, ledger) => {
      const cluster = scope.object;
      if (claimOf(cluster, balancer) === 'foreign' && hasOthersLabels(cluster, balancer)) throw inUse(balancer);
      const input = { cluster, spec, listenPort, controlPlanes, backends, network };
      const borrowed = isBorrowed(cluster, balancer);
      // A deletion finds it by its labels, so nothing is added before them.
      const changes = missingLabels(owner, API_LOAD_BALANCER, balancer, borrowed ? { [BORROWED_LABEL]: 'true' } : {});
      return changes.length > 0 ? { changes } : planLoadBalancer({ ...input, isBorrowed: borrowed }, balancer, ledger);
    },
    (balancer) => {
      scope.status.controlPlaneLoadBalancer = statusOf(balancer, listenPort, network);
      infrastructure.loadBalancer = balancer;
    },
  );
}

/** A load balancer whose creation we did not wait for may still be getting its address, or may never get one. */
async function waitForAddress(
  { scope, project, syncPeriodMs }: ClusterOwner,
  { id, created }: LoadBalancer,
): Promise<void> {
  const leftMs = syncPeriodMs - scope.clock.since(created);
  if (leftMs <= 0) {
    const remedy = 'delete it at Hetzner, to have it created again';
    throw new Stalled('LoadBalancerUnfinished', `Hetzner has not given load balancer ${id} its address: ${remedy}`);
  }
  await project.loadBalancers.get(scope, id, { pollMs: UNFINISHED_POLL_MS });
  scope.requeueAfter(leftMs);
}

function statusOf(balancer: LoadBalancer, listenPort: number, network?: Network): LoadBalancerStatus {
  const { id, public_net, private_net, protection, services } = balancer;
  const targets = balancer.targets.flatMap(({ server, ip }): NonNullable<LoadBalancerStatus['targets']> => {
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

async function borrow({ scope, project: { loadBalancers } }: ClusterOwner, name: string): Promise<LoadBalancer> {
  const [listed] = await loadBalancers.read(scope, [withName(name)]);
  const balancer = listed ?? (await loadBalancers.search({ name }))[0];
  if (!balancer) {
    const remedy = 'create it, or remove spec.controlPlaneLoadBalancer.name to have one created';
    throw new Stalled('LoadBalancerNotFound', `The project has no load balancer named "${name}": ${remedy}`);
  }
  if (hasOthersLabels(scope.object, balancer)) throw inUse(balancer);
  await scope.update(ledgerUpdate([API_LOAD_BALANCER.topic]));
  return balancer;
}

function create(
  owner: ClusterOwner,
  spec: LoadBalancerSpec,
  listenPort: number,
  network?: Network,
): Promise<LoadBalancer> {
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
  // The name has CAPH's form, but a fixed suffix, so that Hetzner would refuse to create a second load balancer.
  const [, name] = namesFor(owner.scope.object, '-kube-apiserver');
  return createOwned(owner, API_LOAD_BALANCER, [name], (identity) =>
    owner.project.loadBalancers.create({ ...identity, ...request }),
  );
}

function removalOf(owner: ClusterOwner, balancer: LoadBalancer): Removal {
  const cluster = owner.scope.object;
  // As under CAPH, giving the load balancer a name is a way to keep it.
  const isNamed = balancer.name === cluster.spec.controlPlaneLoadBalancer?.name?.trim();
  return {
    mustStay: isNamed || isBorrowed(cluster, balancer),
    beforeRelease: () => converge(owner, owner.project.loadBalancers, balancer, planRelease),
  };
}
