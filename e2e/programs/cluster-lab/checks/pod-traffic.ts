import assert from 'node:assert/strict';
import { HetznerCluster } from '../../../../api/hetzner-cluster.ts';
import { conditionOf } from '../../../../operator/conditions.ts';
import { CLUSTER } from '../../../harness/manifests.ts';
import { addressOf, type LabCluster } from '../cluster.ts';
import { NETWORK_MTU, VSWITCH_MTU } from '../hetzner/networks.ts';
import { inPod, podOnEachNode } from '../workloads.ts';

/** Of IPv4 and ICMP. */
const HEADER_BYTES = 28;

/** From each pod to each other: packets as large as the pods' interfaces allow, and TCP with no address translated. */
async function joinsAllPods(cluster: LabCluster, mtu: number): Promise<void> {
  const pods = await podOnEachNode(cluster);
  for (const from of pods) {
    assert.equal(Number(await inPod(cluster, from, 'cat /sys/class/net/eth0/mtu')), mtu);
    for (const { metadata, status } of pods.filter((pod) => pod !== from)) {
      const script = `ping -q -c 3 -A -W 10 -s ${mtu - HEADER_BYTES} ${status.podIP}
        busybox timeout 10 wget -q -O - http://${status.podIP}:8080/large | busybox wc -c
        busybox timeout 10 wget -q -O - http://${status.podIP}:8080/`;
      const output = await inPod(cluster, from, script);
      assert.match(output, / 0% packet loss/);
      assert(output.endsWith(`\n12000\n${metadata.name} ${from.status.podIP}`), output);
    }
  }
  cluster.found(`Packets of ${mtu} bytes pass both ways between the pods of ${pods.length} Nodes`);
}

/** Check 6. */
export async function crossesVSwitch(cluster: LabCluster): Promise<void> {
  await joinsAllPods(cluster, VSWITCH_MTU - 50);
  const nodes = await cluster.nodes();
  const hosts = [...cluster.servers.dedicated.values()];
  const dedicated = nodes.find((node) => hosts.includes(cluster.containerOf(node)));
  const cloud = nodes.find((node) => !hosts.includes(cluster.containerOf(node)));
  assert(dedicated && cloud);
  const ping = (bytes: number): Promise<string> =>
    cluster
      .containerOf(cloud)
      .run(`ping -c 1 -W 3 -M do -s ${bytes - HEADER_BYTES} ${addressOf(dedicated, 'InternalIP')}`);
  await ping(VSWITCH_MTU);
  await assert.rejects(ping(VSWITCH_MTU + 1));
  await askApiFromHosts(cluster);
  cluster.found(`The vSwitch carries ${VSWITCH_MTU} bytes, and drops ${VSWITCH_MTU + 1}`);
}

/** As a pod on the host's network does. The server's certificate alone fills a packet. */
async function askApiFromHosts(cluster: LabCluster): Promise<void> {
  const address = await cluster.kubectl('get', 'service', 'kubernetes', '--output=jsonpath={.spec.clusterIP}');
  for (const host of cluster.servers.dedicated.values()) {
    const ask = 'curl --silent --max-time 20 --cacert /etc/kubernetes/pki/ca.crt "https://$1/version"';
    assert.match(await host.run(ask, address), /gitVersion/);
  }
  cluster.found("A dedicated server reaches the API server at its Service's address");
}

/** Check 7. The stand-in CNI has set no route of its own, so only the network's can carry this. */
export async function routesPods(cluster: LabCluster): Promise<void> {
  const { kube, cloud } = cluster.tenant;
  const areReady = async (): Promise<boolean> =>
    conditionOf(await kube.get(HetznerCluster, CLUSTER), 'PodRoutesReady')?.status === 'True';
  await cluster.until('PodRoutesReady', areReady, 3);
  const nodes = await cluster.nodes();
  const wanted = nodes.map((node) => ({ destination: node.spec.podCIDR, gateway: addressOf(node, 'InternalIP') }));
  const podRoutes = cloud.networks.list[0]?.routes.filter(({ destination }) => destination !== '0.0.0.0/0');
  assert.deepEqual(new Set(podRoutes), new Set(wanted));
  for (const node of nodes) assert.equal(await cluster.containerOf(node).run('ip link show type vxlan'), '');
  await joinsAllPods(cluster, NETWORK_MTU);
}
