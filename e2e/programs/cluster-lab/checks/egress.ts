import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { HetznerCluster } from '../../../../api/hetzner-cluster.ts';
import { PROBE_PORTS } from '../../../../hetzner/nat-gateway.ts';
import type { SimulatedServer } from '../../../harness/cloud/model.ts';
import { activeIn, gatewaysIn } from '../../../harness/fixtures/nat.ts';
import { CLUSTER } from '../../../harness/manifests.ts';
import { GATEWAY, MIRROR_NAME } from '../addresses.ts';
import { isControlPlane, type LabCluster } from '../cluster.ts';
import type { Container } from '../hetzner/containers.ts';
import { inPod, podOnEachNode } from '../workloads.ts';

/** Half an hour's worth, at two a second. */
const MAX_REQUESTS = 3600;

/** A server on the lab's internet that notes where each request comes from. */
class Partner {
  readonly #visits: { at: number; from?: string }[] = [];
  readonly server = createServer(({ socket }, response) => {
    this.#visits.push({ at: Date.now(), from: socket.remoteAddress });
    response.end();
  });

  get sources(): (string | undefined)[] {
    return [...new Set(this.#visits.map(({ from }) => from))];
  }

  /** Waits until `gateway` carries the requests. Gives the longest silence since `start`, in seconds. */
  async untilThrough(cluster: LabCluster, gateway: SimulatedServer, start: number): Promise<number> {
    const since = (): { at: number; from?: string }[] => this.#visits.filter(({ at }) => at >= start);
    const isThrough = (): boolean => since().filter(({ from }) => from === gateway.ipv4).length >= 10;
    await cluster.until(`requests from ${gateway.ipv4}`, isThrough, 3);
    const times = [start, ...since().map(({ at }) => at)];
    return Math.round(Math.max(...times.map((at, index) => at - (times[index - 1] ?? at))) / 100) / 10;
  }
}

function containerOf({ servers }: LabCluster, server: SimulatedServer): Container {
  return servers.cloud.get(server) ?? assert.fail(`${server.name} does not run`);
}

/** Until the status shows two healthy gateways. The first is the one with the route. */
function untilPair(cluster: LabCluster): Promise<[SimulatedServer, SimulatedServer]> {
  const { kube, cloud } = cluster.tenant;
  const pair = async (): Promise<[SimulatedServer, SimulatedServer] | undefined> => {
    const reported = (await kube.get(HetznerCluster, CLUSTER)).status?.natGateways ?? [];
    const isHealthy = ({ id }: SimulatedServer): boolean =>
      reported.some((each) => each.serverID === id && each.healthy);
    const healthy = gatewaysIn(cloud).filter((server) => isHealthy(server) && cluster.servers.cloud.has(server));
    const [active, standby] = [activeIn(cloud), healthy.find((server) => server !== activeIn(cloud))];
    return healthy.length === 2 && active && standby ? [active, standby] : undefined;
  };
  return cluster.until('two healthy gateways', pair, 12);
}

async function hasNoPublicAddress(cluster: LabCluster): Promise<void> {
  const nodes = await cluster.nodes();
  for (const node of nodes) {
    const server = cluster.tenant.cloud.servers.named(node.metadata.name);
    assert(server && !server.ipv4 && !server.ipv6Net, `${node.metadata.name} has a public address`);
    assert(!node.status.addresses?.some(({ type }) => type === 'ExternalIP'));
  }
  cluster.found(`None of ${nodes.length} Nodes has a public address`);
}

/** By that an operator in the cluster knows not to move the route. curl's 7 is a refusal, and its 28 a timeout. */
async function answersFromInside(cluster: LabCluster, node: Container, { ipv4 }: SimulatedServer): Promise<void> {
  const tries = [PROBE_PORTS.outside, PROBE_PORTS.inside, 22].map((port) => `curl -sm 3 ${ipv4}:${port} || echo $?`);
  assert.equal(await node.run(tries.join('\n')), '28\n7\n28\n');
  cluster.found("To its own network, a gateway gives the probe's other answer, and no SSH");
}

async function keepsRouteOverReboot(cluster: LabCluster, name: string): Promise<void> {
  const server = cluster.tenant.cloud.servers.named(name) ?? assert.fail(`${name} has no server`);
  const before = containerOf(cluster, server);
  await before.run('systemctl --no-block reboot');
  await cluster.until(`${name} to download after its reboot`, async () => {
    const after = containerOf(cluster, server);
    return after !== before && after.run(`curl --silent --max-time 10 https://${MIRROR_NAME}/ && echo reached`);
  });
  cluster.found('A node has its route and name servers after a reboot');
}

/** Check 11. */
export async function leavesByGateways(cluster: LabCluster): Promise<void> {
  await hasNoPublicAddress(cluster);
  const worker = (await cluster.nodes()).find((node) => !isControlPlane(node)) ?? assert.fail('No worker');
  const pod = (await podOnEachNode(cluster)).find(({ spec }) => spec.nodeName === worker.metadata.name);
  const [first, second] = await untilPair(cluster);
  const allowList = (await cluster.follow('how-to/run-private-nodes', 'Read the egress addresses')).match(/[\d.]{7,}/g);
  await answersFromInside(cluster, cluster.containerOf(worker), first);

  const partner = new Partner();
  await once(partner.server.listen(0, GATEWAY), 'listening');
  try {
    const url = `http://${GATEWAY}:${(partner.server.address() as AddressInfo).port}/`;
    const loop = `for i in $(busybox seq ${MAX_REQUESTS}); do busybox timeout 2 wget -q -O - ${url} & sleep 0.5; done`;
    await inPod(cluster, pod ?? assert.fail('No pod'), `(${loop}) </dev/null >/dev/null 2>&1 &`);
    await partner.untilThrough(cluster, first, Date.now());

    const killedAt = Date.now();
    await cluster.servers.breakDown(first);
    const outage = await partner.untilThrough(cluster, second, killedAt);
    cluster.found(`With the active gateway killed, a pod's requests went on through the other after ${outage} s`);
    assert(outage < 60);
    const [, successor] = await untilPair(cluster);
    assert(successor !== first && successor.ipv4 === first.ipv4);
    cluster.found(
      `The dead one was replaced at the same address after ${Math.round((Date.now() - killedAt) / 1000)} s`,
    );

    const [updatedAt, updated] = [Date.now(), containerOf(cluster, second)];
    await updated.run('touch /run/reboot-required; systemctl --no-block start nat-gateway-reboot.service');
    await updated.ended;
    await untilPair(cluster);
    const pause = await partner.untilThrough(cluster, successor, updatedAt);
    cluster.found(`The active gateway rebooted for an update. The longest pause between requests was ${pause} s`);
    assert(pause < 5);
    assert.deepEqual(new Set(partner.sources), new Set(allowList));
    cluster.found(`Every request came from a reported egress address: ${allowList?.join(', ')}`);
  } finally {
    partner.server.close().closeAllConnections();
  }
  await keepsRouteOverReboot(cluster, worker.metadata.name);
}
