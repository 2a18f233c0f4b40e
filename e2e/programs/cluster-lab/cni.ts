import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Cluster } from '../../../api/cluster-api.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import { addressOf, type LabCluster, mainAddressOf } from './cluster.ts';
import type { Container } from './hetzner/containers.ts';

/** The same script in a DaemonSet, for `create` to deliver. */
export const CNI_CHART = resolve('e2e/programs/cluster-lab/cni-chart');

export interface Cni {
  mode: 'tunnel' | 'routes';
  /** Of the network between the nodes. */
  mtu: number;
}

/** What the manual tells Cilium. */
export const TUNNEL: Cni = { mode: 'tunnel', mtu: 1400 };

/** Stands for a CNI's agents: a bridge on each Node's pod range, and perhaps VXLAN between their InternalIPs. */
export async function addCni(cluster: LabCluster, { mode, mtu }: Cni): Promise<void> {
  const script = readFileSync(join(CNI_CHART, 'cni.sh'), 'utf8');
  const [allPods = ''] = (await cluster.tenant.kube.get(Cluster, CLUSTER)).spec?.clusterNetwork?.pods?.cidrBlocks ?? [];
  const done = new WeakMap<Container, string>();
  cluster.keepDoing(async () => {
    const peers = (await cluster.nodes()).flatMap((node) => {
      const [pods, address] = [node.spec.podCIDR, addressOf(node, 'InternalIP')];
      const container = cluster.servers.at(mainAddressOf(node));
      return pods && address && container ? { pods, address, container } : [];
    });
    for (const peer of peers) {
      const others = peers.filter((other) => other !== peer).map(({ pods, address }) => `${pods}=${address}`);
      if (done.get(peer.container) === others.join()) continue;
      await peer.container.run(script, mode, String(mtu), allPods, peer.pods, peer.address, ...others);
      done.set(peer.container, others.join());
    }
  });
}
