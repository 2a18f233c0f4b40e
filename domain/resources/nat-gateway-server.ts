import type { Network } from '../../hetzner/cloud/networks.ts';
import type { PrimaryIP } from '../../hetzner/cloud/primary-ips.ts';
import { type Server, type ServerRequest, SOLD_OUT } from '../../hetzner/cloud/servers.ts';
import { isRefusal } from '../../hetzner/errors.ts';
import { GATEWAY_IMAGE, gatewayUserData } from '../../hetzner/nat-gateway.ts';
import { Waiting } from '../../operator/outcomes.ts';
import { chooseFrom, chooseSshKeys } from '../catalogue/choices.ts';
import { chooseImage } from '../catalogue/images.ts';
import { type Choice, chooseTypes } from '../nat/server-types.ts';
import { GATEWAY_ROLE, GATEWAY_TOPIC, type GatewaySpec } from '../nat/spec.ts';
import { clusterTerms, ROLE_LABEL } from '../ownership/labels.ts';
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
  events: { created: 'NATGatewayCreated', released: 'NATGatewayOwnedLabelRemoved', deleted: 'NATGatewayDeleted' },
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

export function typesFor(owner: ClusterOwner, spec: GatewaySpec, { location }: PrimaryIP): Promise<Choice> {
  const { scope, project, syncPeriodMs } = owner;
  return chooseFrom(scope, project.serverTypes, syncPeriodMs, (types) =>
    chooseTypes(types, spec, [location.name], scope.clock),
  );
}

export async function createGateway(owner: ClusterOwner, order: Order): Promise<void> {
  const { scope, project, syncPeriodMs } = owner;
  const { spec, network, address, failures } = order;
  const cluster = scope.object;
  const firewalls = await project.firewalls.read(scope, clusterTerms(cluster));
  if (!firewalls.some((firewall) => appliesToGateways(cluster, firewall))) {
    throw new Waiting('NATGatewayStarting', "Waiting for the NAT gateways' firewall");
  }
  const { types, location } = await typesFor(owner, spec, address);
  // With no key, Hetzner would set a root password and send it by mail.
  const keys = await chooseFrom(scope, project.sshKeys, syncPeriodMs, (stored) =>
    chooseSshKeys(stored, cluster.spec.sshKeys.hcloud ?? []),
  );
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
  await waitUntilUnassigned(owner, address);
  await createOwned(
    owner,
    GATEWAY_SERVER,
    namesFor(cluster, `-nat-${address.ip.replaceAll('.', '-')}`),
    (identity) =>
      createFirstInStock(
        owner,
        variants.map((variant) => ({ ...identity, ...request, ...variant })),
      ),
    // Hetzner gives the address to one server alone, so a repeated request makes no second.
    { labels: { [ROLE_LABEL]: GATEWAY_ROLE, [REBOOT_HOUR_LABEL]: `${hour}` }, duplicates: [] },
  );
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
  const addressID = server.public_net.ipv4?.id;
  const beforeDelete = async (): Promise<void> => {
    if (addressID) await keepAddress(owner, await owner.project.primaryIPs.reread(addressID));
  };
  await remove(owner, GATEWAY_SERVER, server, { beforeDelete });
}
