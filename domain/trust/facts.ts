import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { titleOf } from '../../operator/messages.ts';
import { hostsByAddress } from '../addresses/pool-reader.ts';
import { findServer, networkIDOf } from '../nodes/cloud-servers.ts';
import type { ClusterNode } from '../nodes/lookup.ts';
import type { AddressFacts, Facts } from './policy.ts';
import type { RequestedName } from './request.ts';
import { failoverIPsAmong, reservedAddresses, reservedNames } from './reserved.ts';
import { addressObjectsOf, cloudAddresses, readVSwitch, robotAddresses, type Sources } from './sources.ts';
import { vSwitchAddressFacts } from './vswitch-address.ts';

/** What is known of a node and of the names that it asks for. Each of the `failures` also shows as a gap. */
export async function gatherFacts(
  sources: Sources,
  { machine, host }: ClusterNode,
  requested: RequestedName[],
): Promise<{ facts: Facts; failures: unknown[] }> {
  const failures: unknown[] = [];
  const asGap = (error: unknown): Partial<Facts> => {
    failures.push(error);
    return { gap: (error as Error).message };
  };
  const own = host ? [fromRobot(sources, host), fromVSwitch(sources, host)] : [fromCloud(sources, machine)];
  const reserved = reservedAddresses(sources, requested).then((ranges) => ({ reserved: ranges }));
  const parts: Partial<Facts>[] = await Promise.all([...own, reserved].map((part) => part.catch(asGap)));
  const facts = {
    machine: titleOf(machine),
    trusted: parts.flatMap((part) => part.trusted ?? []),
    reserved: parts.flatMap((part) => part.reserved ?? []),
    reservedNames: reservedNames(sources, requested),
    failoverIPs: failoverIPsAmong(sources, requested),
    gap: parts.find(({ gap }) => gap)?.gap,
  };
  return { facts, failures };
}

async function fromCloud(sources: Sources, machine: HCloudMachine): Promise<AddressFacts> {
  const { cloud, reader, hetznerCluster: cluster, freshness } = sources;
  const server = await findServer(reader, await cloud(), cluster, machine, freshness);
  if (!server) return { trusted: [], gap: "The Cloud API does not list the machine's server" };
  const isNetworkAwaited = cluster.spec.hcloudNetwork?.enabled && networkIDOf(cluster) === undefined;
  return {
    trusted: cloudAddresses(`the Cloud API lists it for server ${server.id}`, server, cluster),
    gap: isNetworkAwaited ? "The cluster's network is not known yet" : undefined,
  };
}

/** Robot's listing alone counts: CAPH stored `hardwareDetails` without checking who reported them. */
async function fromRobot({ robot, reader, freshness }: Sources, host: HetznerBareMetalHost): Promise<AddressFacts> {
  const { serverID } = host.spec;
  const server = await (await robot()).servers.get(reader, serverID, freshness);
  if (!server) return { trusted: [], gap: `Robot does not list server ${serverID}` };
  return { trusted: robotAddresses(`Robot lists it for server ${serverID}`, server) };
}

async function fromVSwitch(sources: Sources, host: HetznerBareMetalHost): Promise<AddressFacts> {
  const vSwitch = await readVSwitch(sources);
  if (sources.hetznerCluster.spec.vSwitch && !vSwitch) {
    return { trusted: [], gap: "Robot does not list the cluster's vSwitch" };
  }
  const pin = host.spec.vSwitchIP;
  const hosts = sources.reader.list(HetznerBareMetalHost, hostsByAddress(pin));
  return vSwitchAddressFacts(host, vSwitch, hosts, addressObjectsOf(sources, pin));
}
