import { withName } from '../../hetzner/cloud/collection.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import type { PrimaryIP } from '../../hetzner/cloud/primary-ips.ts';
import { type Server, type ServerRequest, SOLD_OUT } from '../../hetzner/cloud/servers.ts';
import { isRefusal } from '../../hetzner/errors.ts';
import { GATEWAY_IMAGE, gatewayUserData } from '../../hetzner/nat-gateway.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { chooseFrom, MAX_AGE_MS } from '../catalogue/choices.ts';
import { chooseImage } from '../catalogue/images.ts';
import { chooseTypes } from '../nat/server-types.ts';
import { GATEWAY_LABELS, GATEWAY_ROLE, GATEWAY_TOPIC, type GatewaySpec } from '../nat/spec.ts';
import { clusterTerms } from '../ownership/labels.ts';
import { idsInLedger } from '../ownership/ledger.ts';
import { remove } from '../ownership/lifecycle.ts';
import { createOwned, listOwned, namesFor, type OwnedKind } from './cluster-owner.ts';
import { appliesToGateways } from './firewall-plan.ts';
import type { ClusterOwner } from './kind.ts';
import { keepAddress, waitUntilUnassigned } from './primary-ip.ts';

// Creates and removes one NAT gateway's server.

export const GATEWAY_SERVER: OwnedKind<Server> = {
  noun: 'NAT gateway',
  collection: ({ servers }) => servers,
  topic: GATEWAY_TOPIC,
  role: GATEWAY_ROLE,
  events: { created: 'NATGatewayCreated', adopted: 'NATGatewayLabelled', deleted: 'NATGatewayDeleted' },
  unlabelled: { names: () => [], isOurs: (cluster, { id }) => idsInLedger(cluster, GATEWAY_TOPIC).includes(id) },
};

/** Each gateway reboots for its updates in another hour than the cluster's others. */
const REBOOT_HOUR_LABEL = 'capi.syself.com/reboot-hour';
const REBOOT_HOURS = [2, 3, 4, 5];

export interface Order {
  spec: GatewaySpec;
  network: Network;
  address: PrimaryIP;
  /** How many servers in a row have not worked. Each starts at the next type, since a sell-out may show only late. */
  failures: number;
}

export interface GatewayPlan {
  address: PrimaryIP;
  /** In the order to try them. */
  requests: Omit<ServerRequest, 'name' | 'labels'>[];
  rebootHour: number;
  /** By Hetzner's listing, which is only a hint. */
  isInStock: boolean;
}

/** Whatever can be refused is refused here, so a caller can ask before it deletes the server that has the address. */
export async function planGateway(owner: ClusterOwner, order: Order): Promise<GatewayPlan> {
  const { scope, project, syncPeriodMs } = owner;
  const { spec, network, address, failures } = order;
  const cluster = scope.object;
  const firewalls = await project.firewalls.read(scope, clusterTerms(cluster));
  if (!firewalls.some((firewall) => appliesToGateways(cluster, firewall))) {
    throw new Waiting('NATGatewayStarting', "Waiting for the NAT gateways' firewall");
  }
  const { types, location, isInStock } = await chooseFrom(scope, project.serverTypes, syncPeriodMs, (all) =>
    chooseTypes(all, spec, [address.location.name], scope.clock),
  );
  // Nobody logs in, so a missing key is no obstacle. With none, Hetzner sets a root password and sends it by mail.
  const keyNames = cluster.spec.sshKeys.hcloud?.map(({ name }) => name) ?? [];
  const keys = await project.sshKeys.read(scope, keyNames.map(withName), { notBefore: scope.clock.now() - MAX_AGE_MS });
  const first = failures % types.length;
  const variants = await chooseFrom(scope, project.images, syncPeriodMs, (images) => {
    const stock = images.filter(({ type }) => type === 'system');
    return [...types.slice(first), ...types.slice(0, first)].map((type) => ({
      server_type: type.name,
      image: chooseImage(stock, GATEWAY_IMAGE, type).id,
    }));
  });
  const { ours: others } = await listOwned(owner, GATEWAY_SERVER);
  const hour = REBOOT_HOURS.find((each) => !others.some(({ labels }) => labels[REBOOT_HOUR_LABEL] === `${each}`)) ?? 1;
  const request = {
    location,
    ssh_keys: keys.map(({ id }) => id),
    networks: [network.id],
    public_net: { enable_ipv4: true, enable_ipv6: false, ipv4: address.id },
    user_data: gatewayUserData(hour),
  };
  return { address, requests: variants.map((variant) => ({ ...request, ...variant })), rebootHour: hour, isInStock };
}

export async function createGateway(
  owner: ClusterOwner,
  { address, requests, rebootHour }: GatewayPlan,
): Promise<void> {
  await keepAddress(owner, await waitUntilUnassigned(owner, address));
  const send = (identity: Pick<ServerRequest, 'name' | 'labels'>): Promise<Server> =>
    createFirstInStock(
      owner,
      requests.map((request) => ({ ...identity, ...request })),
    );
  const names = namesFor(owner.scope.object, `-nat-${address.ip.replaceAll('.', '-')}`);
  const labels = { ...GATEWAY_LABELS, [REBOOT_HOUR_LABEL]: `${rebootHour}` };
  // Hetzner gives the address to one server alone, so a repeated request makes no second.
  await createOwned(owner, GATEWAY_SERVER, names, send, { labels, duplicates: [] });
}

async function createFirstInStock({ project }: ClusterOwner, requests: ServerRequest[]): Promise<Server> {
  let refusal: unknown;
  for (const request of requests) {
    try {
      return (await project.servers.create(request)).server;
    } catch (error) {
      if (!isRefusal(error, ...SOLD_OUT)) throw error;
      refusal ??= error;
    }
  }
  throw refusal;
}

/** Pass a server from a direct read. Its address stays. */
export async function removeGateway(owner: ClusterOwner, server: Server): Promise<void> {
  // It would keep the address, and be of no use to anyone.
  if (server.protection.delete) {
    const cause = `NAT gateway ${server.name} is to be deleted, but is protected`;
    throw new Stalled('NATGatewayNotReplaced', `${cause}: take the protection off`, owner.syncPeriodMs);
  }
  const addressID = server.public_net.ipv4?.id;
  const beforeDelete = async (): Promise<void> => {
    if (addressID) await keepAddress(owner, await owner.project.primaryIPs.reread(addressID));
  };
  await remove(owner, GATEWAY_SERVER, server, { beforeDelete });
}
