import { REGIONS, ZONES } from '../../api/fields.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { withName } from '../../hetzner/cloud/collection.ts';
import type { PrimaryIP } from '../../hetzner/cloud/primary-ips.ts';
import { withIPv4 } from '../../hetzner/cloud/servers.ts';
import { withID } from '../../hetzner/inventory.ts';
import { defineIndex } from '../../operator/indexes.ts';
import { keyOf } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { chooseFrom } from '../catalogue/choices.ts';
import { chooseTypes } from '../nat/server-types.ts';
import { GATEWAY_LABELS, GATEWAY_ROLE, type GatewaySpec, gatewaySpecOf, hasNetwork } from '../nat/spec.ts';
import { hasChanged, perform } from '../ownership/converge.ts';
import { hasOthersLabels, ROLE_LABEL } from '../ownership/labels.ts';
import { idsInLedger, isInLedger } from '../ownership/ledger.ts';
import { type ClusterKind, createOwned, listOwned, missingLabels, namesFor, removeOwned } from './cluster-owner.ts';
import type { ClusterOwner } from './kind.ts';

// The NAT gateways' public addresses. Partners allow-list them, so one is deleted only with its cluster: not with its
// server, and not when an old manifest asks for fewer gateways.

const FIELD = 'spec.hcloudNetwork.natGateway.primaryIPs';

export const PRIMARY_IP: ClusterKind<PrimaryIP> = {
  noun: 'primary IP',
  collection: ({ primaryIPs }) => primaryIPs,
  topic: 'primary-ips',
  role: GATEWAY_ROLE,
  events: {
    created: 'PrimaryIPCreated',
    adopted: 'PrimaryIPLabelled',
    released: 'PrimaryIPOwnedLabelRemoved',
    deleted: 'PrimaryIPDeleted',
  },
  unlabelled: { names: () => [], isOurs: (cluster, { id }) => idsInLedger(cluster, PRIMARY_IP.topic).includes(id) },
  isUsedBy: (cluster) => Boolean(gatewaySpecOf(cluster)) || isInLedger(cluster, PRIMARY_IP.topic),
  mayBeLeftBy: hasNetwork,
  onClusterDeletion: (owner) =>
    removeOwned(owner, PRIMARY_IP, (address) => ({
      mustStay: namesIn(owner.scope.object).some((name) => isNamed(address, name)),
      beforeDelete: () => waitUntilUnassigned(owner, address),
    })),
};

function namesIn({ spec }: HetznerCluster): string[] {
  return spec.hcloudNetwork?.natGateway?.primaryIPs?.map((name) => name.trim()) ?? [];
}

function isNamed({ id, ip, name }: PrimaryIP, wanted: string): boolean {
  return [String(id), ip, name].includes(wanted);
}

function unusable({ syncPeriodMs }: ClusterOwner, cause: string, remedy: string): Stalled {
  return new Stalled('PrimaryIPUnusable', `${cause}: ${remedy}`, syncPeriodMs);
}

/** The addresses that the gateways are to have: those that the spec names, then our oldest. There may be too few. */
export async function findAddresses(
  owner: ClusterOwner,
  { replicas }: GatewaySpec,
  zone: string,
  inUse: number[],
): Promise<PrimaryIP[]> {
  const { scope, project } = owner;
  const names = namesIn(scope.object);
  const terms = names.flatMap((name) => [withID(name), withName(name), withIPv4(name)]);
  const cached = await project.primaryIPs.readConfirmed(scope, inUse, terms);
  // The user may have created it a moment ago.
  const listed = names.every((name) => cached.some((each) => isNamed(each, name)))
    ? cached
    : await project.primaryIPs.readConfirmed(scope, inUse, terms, { notBefore: scope.clock.now() });
  const named = names.map((name) => usableAddress(owner, listed, name, zone));
  if (new Set(named).size < named.length) throw unusable(owner, `${FIELD} names one address twice`, 'remove one');
  for (const address of named.filter(({ id }) => !inUse.includes(id))) await assertFree(owner, address);
  const { ours } = await listOwned(owner, PRIMARY_IP);
  for (const address of ours)
    for (const change of missingLabels(owner, PRIMARY_IP, address, GATEWAY_LABELS)) await perform(owner, change);
  const others = ours.filter(({ id }) => !named.some((address) => address.id === id)).sort((a, b) => a.id - b.id);
  return [...named, ...others].slice(0, replicas);
}

function usableAddress(owner: ClusterOwner, listed: PrimaryIP[], name: string, zone: string): PrimaryIP {
  const address = listed.find((each) => isNamed(each, name));
  const refuse = (problem: string): Error => unusable(owner, `"${name}" in ${FIELD} ${problem}`, 'name another');
  if (!address) throw refuse('is no primary IP of the project');
  if (address.type !== 'ipv4') throw refuse('is not IPv4');
  if (address.location.network_zone !== zone) throw refuse(`is in ${address.location.name}, outside the zone ${zone}`);
  if (hasOthersLabels(owner.scope.object, address)) throw refuse("has another cluster's labels");
  return address;
}

const byEgressIP = defineIndex<HetznerCluster>(({ status }) => status?.egressIPs);

/** A named address has no labels, and is unassigned while its gateway is replaced. Only its cluster's status claims it. */
async function assertFree(owner: ClusterOwner, address: PrimaryIP): Promise<void> {
  const { scope, accounts } = owner;
  if (scope.object.status?.egressIPs?.includes(address.ip)) return;
  if (address.assignee_id !== null) await waitUntilUnassigned(owner, address);
  const claimants = scope.listUntrusted(HetznerCluster, byEgressIP(address.ip));
  const [rival] = await accounts.withAccessTo(scope, claimants, PRIMARY_IP.collection, address.id);
  if (!rival) return;
  const cause = `The primary IP ${address.ip} is an egress address of HetznerCluster ${keyOf(rival.metadata)}`;
  throw unusable(owner, cause, `name another in ${FIELD}`);
}

/** In one of the cluster's locations: by preference one that has no gateway yet, and has a server in stock. */
export async function createAddress(
  owner: ClusterOwner,
  spec: GatewaySpec,
  zone: string,
  existing: PrimaryIP[],
): Promise<PrimaryIP> {
  const { scope, project, syncPeriodMs } = owner;
  const { controlPlaneRegions } = scope.object.spec;
  const isTaken = (region: string): number => Number(existing.some(({ location }) => location.name === region));
  const locations = (controlPlaneRegions.length > 0 ? controlPlaneRegions : REGIONS)
    .filter((region) => ZONES[region] === zone)
    .sort((a, b) => isTaken(a) - isTaken(b));
  const { location } = await chooseFrom(scope, project.serverTypes, syncPeriodMs, (types) =>
    chooseTypes(types, spec, locations, scope.clock),
  );
  // Two have the same labels, so it is the name that keeps a repeated request from making a third.
  const names = [1, 2, 3, 4].map((number) => namesFor(scope.object, `-nat-${number}`)[1]);
  const send = async (identity: Pick<PrimaryIP, 'name' | 'labels'>): Promise<PrimaryIP> => {
    // The result of an unanswered request may have been listed since `existing` was, and have taken the first name.
    const { ours } = await listOwned(owner, PRIMARY_IP);
    const unknown = ours.find(({ id }) => !existing.some((address) => address.id === id));
    if (unknown) throw hasChanged(PRIMARY_IP.noun, unknown.id);
    return project.primaryIPs.create({ ...identity, location });
  };
  return createOwned(owner, PRIMARY_IP, names, send, { labels: GATEWAY_LABELS, duplicates: [] });
}

/** Otherwise Hetzner would delete the address with its server. */
export async function keepAddress(owner: ClusterOwner, address: PrimaryIP | undefined): Promise<void> {
  if (!address?.auto_delete) return;
  await perform(owner, {
    reason: 'PrimaryIPAutoDeleteTurnedOff',
    what: `turn off auto-delete for the primary IP ${address.ip}`,
    apply: ({ primaryIPs }) => primaryIPs.update(address.id, { auto_delete: false }),
  });
}

/** Hetzner frees an address a moment after it has deleted the server. */
export async function waitUntilUnassigned(owner: ClusterOwner, { id, ip }: PrimaryIP): Promise<PrimaryIP> {
  const { primaryIPs, servers } = owner.project;
  const address = await primaryIPs.reread(id);
  if (!address) throw hasChanged(PRIMARY_IP.noun, id);
  if (address.assignee_id === null) return address;
  const server = await servers.reread(address.assignee_id);
  if (!server || server.status === 'deleting') {
    throw new Waiting('WaitingForHetzner', `Waiting for Hetzner to unassign the primary IP ${ip}`, 3000);
  }
  if (server.labels[ROLE_LABEL] === GATEWAY_ROLE && !hasOthersLabels(owner.scope.object, server)) {
    throw new Waiting('WaitingForHetzner', `The last list is out of date on server ${server.id}; looking again`, 3000);
  }
  const cause = `The primary IP ${ip} is assigned to server ${server.name} (${server.id}), which is no gateway of this cluster`;
  throw unusable(owner, cause, 'unassign it there. To keep it there while the cluster is deleted, protect the address');
}

export function assertNotBlocked(owner: ClusterOwner, { blocked, ip }: PrimaryIP): void {
  if (blocked) throw unusable(owner, `Hetzner has blocked the primary IP ${ip}`, "answer Hetzner's abuse report");
}
