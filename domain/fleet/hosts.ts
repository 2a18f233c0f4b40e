import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { MONTHLY_PRICE_ANNOTATION } from '../../api/names.ts';
import { type KubeObject, keyOf } from '../../operator/objects.ts';
import { hostStateOf } from '../hosts/state.ts';
import { clusterKeyOf, type Item, type Standing } from './items.ts';
import { parsePrice } from './prices.ts';

/** `machines` are the HetznerBareMetalMachines. Robot does not say what a server costs, so an annotation does. */
export function hostItems(hosts: HetznerBareMetalHost[], clusters: HetznerCluster[], machines: KubeObject[]): Item[] {
  const clusterKeys = new Map(clusters.map((cluster) => [keyOf(cluster.metadata), clusterKeyOf(cluster)]));
  const machineKeys = new Set(machines.map(({ metadata }) => keyOf(metadata)));
  return hosts.map((host) => {
    const { namespace, name, annotations, creationTimestamp } = host.metadata;
    const { note, ...standing } = standingOf(host, machineKeys);
    const clusterName = standing.state === 'free' ? undefined : hostStateOf(host).hetznerClusterRef;
    const cluster = clusterName ? keyOf({ namespace, name: clusterName }) : undefined;
    const text = annotations?.[MONTHLY_PRICE_ANNOTATION];
    const price = parsePrice(text ?? '');
    const badPrice = text !== undefined && !price && `Its ${MONTHLY_PRICE_ANNOTATION} is no price: write it as 49.00`;
    return {
      namespace,
      cluster: cluster && (clusterKeys.get(cluster) ?? cluster),
      kind: 'host',
      id: host.spec.serverID,
      name,
      type: host.status?.robot?.product,
      location: host.status?.robot?.location,
      created: creationTimestamp,
      ...price,
      ...standing,
      note: [note, badPrice].filter(Boolean).join('. ') || undefined,
    };
  });
}

function standingOf(host: HetznerBareMetalHost, machineKeys: Set<string>): Standing {
  const { heldFor } = hostStateOf(host);
  const name = host.spec.consumerRef?.name;
  if (!name) return heldFor ? { state: 'owned', owner: heldFor.replace('/', ' ') } : { state: 'free' };
  const owner = `HetznerBareMetalMachine ${name}`;
  if (machineKeys.has(keyOf({ namespace: host.metadata.namespace, name }))) return { state: 'owned', owner };
  return { state: 'unknown', note: `It waits for ${owner}, which is missing` };
}
