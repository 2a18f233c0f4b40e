import assert from 'node:assert/strict';
import { Resolver } from 'node:dns/promises';
import { isIPv6 } from 'node:net';
import { gatewaysIn } from '../../../harness/fixtures/nat.ts';
import { GATEWAY, METADATA } from '../addresses.ts';
import { addressOf, isControlPlane, type LabCluster } from '../cluster.ts';
import { STRANGER_NAMESPACE } from '../hetzner/links.ts';
import { inNamespace, run } from '../programs.ts';
import { inPod, podOnEachNode, service } from '../workloads.ts';

/** The TCP ports that a flavour promises to have open. A kind that it leaves out has none. */
export type Promised = Partial<Record<Kind, number[]>>;

type Kind =
  | `${'cloud' | 'dedicated'} ${'control plane' | 'worker'}${'' | ', IPv6'}`
  | `${'API' | 'Service'} load balancer${'' | ', IPv6'}`
  | 'failover address'
  | 'NAT gateway';

const DNS_NODE_PORT = 30_053;

/** Every public address that the cluster has. They come from the simulators, so they are all the lab's own. */
async function addressesOf(cluster: LabCluster): Promise<Map<string, Kind>> {
  const { cloud, robot } = cluster.tenant;
  const kinds = new Map<string, Kind>();
  for (const node of await cluster.nodes()) {
    const address = addressOf(node, 'ExternalIP');
    if (!address && cloud.servers.list.some(({ name, ipv4 }) => name === node.metadata.name && !ipv4)) continue;
    const role = isControlPlane(node) ? 'control plane' : 'worker';
    const server = cloud.servers.list.find(({ ipv4 }) => ipv4 === address);
    const host = [...robot.servers.values()].find(({ ipv4 }) => ipv4 === address);
    assert(address && (server ?? host), `${node.metadata.name} has no server`);
    const kind = `${server ? 'cloud' : 'dedicated'} ${role}` as const;
    kinds.set(address, kind).set(server ? `${server.ipv6Net}1` : `${host?.ipv6Net}2`, `${kind}, IPv6`);
  }
  const endpoint = new URL(cluster.workload.client.connection.server).hostname;
  for (const { enabled, ipv4, ipv6 } of cloud.loadBalancers.list.map(({ public_net }) => public_net)) {
    const kind = `${ipv4.ip === endpoint ? 'API' : 'Service'} load balancer` as const;
    if (enabled) kinds.set(ipv4.ip, kind).set(ipv6.ip, `${kind}, IPv6`);
  }
  for (const address of robot.failoverIPs.all.keys()) kinds.set(address, 'failover address');
  for (const { ipv4 = '' } of gatewaysIn(cloud)) kinds.set(ipv4, 'NAT gateway');
  return kinds;
}

/** Every TCP port of one address, at most twice each. */
async function openPortsOf(address: string): Promise<number[]> {
  const limits = ['--min-rate=40000', '--max-retries=1', '--max-rtt-timeout=300ms', '--host-timeout=5m'];
  const flags = ['-n', '-Pn', '-sS', '-p-', '--send-ip', ...limits, ...(isIPv6(address) ? ['-6'] : [])];
  const output = await run(inNamespace(STRANGER_NAMESPACE, 'nmap', ...flags, '-oG', '-', address));
  assert.match(output, /Ignored State/, `The scan of ${address} did not end:\n${output}`);
  return [...output.matchAll(/(\d+)\/open\/tcp/g)].map(([, port]) => Number(port));
}

async function scan(cluster: LabCluster, promised: Promised): Promise<void> {
  const lines = new Map<string, number>();
  const broken: string[] = [];
  for (const [address, kind] of await addressesOf(cluster)) {
    const [ports, expected] = [(await openPortsOf(address)).join(', '), promised[kind]?.join(', ') ?? ''];
    const line = `  ${kind}: ${ports || 'none'}`;
    lines.set(line, (lines.get(line) ?? 0) + 1);
    if (ports !== expected) broken.push(`${address} (${kind}) has [${ports}] open, and should have [${expected}]`);
  }
  const counted = [...lines].map(([line, count]) => `${line} (${count} scanned)`).sort();
  cluster.found(['Open TCP ports, of all 65535:', ...counted].join('\n'));
  if (broken.length > 0) throw new Error(broken.join('\n'));
}

/** Silence says nothing about a UDP port, so this one has a server behind it that answers from inside. */
async function hidesUdpNodePort(cluster: LabCluster): Promise<void> {
  const ports = [{ protocol: 'UDP', port: 53, nodePort: DNS_NODE_PORT }];
  const nodePort = service('dns', '', { type: 'NodePort', selector: { 'k8s-app': 'kube-dns' }, ports });
  await cluster.workload.in('kube-system').apply(nodePort);
  const [pod] = await podOnEachNode(cluster);
  assert(pod);
  const name = 'kubernetes.default.svc.cluster.local';
  for (const node of await cluster.nodes()) {
    const fromInside = `nslookup -type=a ${name} ${addressOf(node, 'InternalIP')}:${DNS_NODE_PORT}`;
    await cluster.until('a UDP NodePort to answer a pod', () => inPod(cluster, pod, fromInside), 2);
    if (!addressOf(node, 'ExternalIP')) continue;
    const resolver = new Resolver({ timeout: 1000, tries: 1 });
    resolver.setServers([`${addressOf(node, 'ExternalIP')}:${DNS_NODE_PORT}`]);
    await assert.rejects(resolver.resolve4(name), `A UDP NodePort answers on ${node.metadata.name}'s public address`);
  }
  cluster.found('A UDP NodePort answers on the private addresses alone');
}

/** The mock answers the node itself, and a pod reaches the rest of the internet. */
async function hidesMetadata(cluster: LabCluster): Promise<void> {
  const nodes = await cluster.nodes();
  for (const node of nodes) {
    assert.equal(await cluster.containerOf(node).run(`curl --silent --max-time 20 http://${METADATA}/`), 'metadata');
  }
  for (const pod of await podOnEachNode(cluster)) {
    await inPod(cluster, pod, `ping -c 1 -W 10 ${GATEWAY}`);
    const answer = await inPod(cluster, pod, `busybox timeout 3 wget -q -O - http://${METADATA}/ || echo blocked`);
    assert.equal(answer.trim(), 'blocked', `A pod on ${pod.spec.nodeName} reaches the metadata service`);
  }
  cluster.found(`The metadata service answers each of ${nodes.length} Nodes, and no pod on them`);
}

/** Check 3. */
export async function exposesOnly(cluster: LabCluster, promised: Promised): Promise<void> {
  await hidesMetadata(cluster);
  await hidesUdpNodePort(cluster);
  await scan(cluster, promised);
}
