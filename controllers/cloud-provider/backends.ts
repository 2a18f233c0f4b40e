import { isDeepStrictEqual } from 'node:util';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Annotations } from '../../domain/balancers/annotations.ts';
import type { Backend } from '../../domain/balancers/targets.ts';
import { selects } from '../../domain/hosts/selector.ts';
import { findServer, serverIDOf } from '../../domain/nodes/cloud-servers.ts';
import { nodesNamed } from '../../domain/nodes/lookup.ts';
import { hasTaint, Node } from '../../domain/nodes/node.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Cache } from '../../operator/cache.ts';
import { Memo } from '../../operator/memo.ts';
import type { Reader } from '../../operator/scope.ts';
import type { ServiceScope } from './service-scope.ts';

// A Node says only whether it takes part in a balancer. Where the traffic goes comes from its machine.

const EXCLUDED_LABEL = 'node.kubernetes.io/exclude-from-external-load-balancers';
const LEAVING_TAINT = 'ToBeDeletedByClusterAutoscaler';

/** By Node, in the order of their names. Undefined for one with no machine; one whose machine is leaving is absent. */
type Backends = Map<string, Backend | undefined>;

const ofCluster = new Memo<Backends>();

function isTarget(node: Node, annotations: Annotations): boolean {
  const { labels = {}, deletionTimestamp } = node.metadata;
  const isLeaving = deletionTimestamp || hasTaint(node, LEAVING_TAINT);
  return !isLeaving && !(EXCLUDED_LABEL in labels) && selects(annotations['node-selector'] ?? {}, labels);
}

export async function backendsFor(
  { owner, workload, cluster }: ServiceScope,
  project: CloudProject,
  annotations: Annotations,
): Promise<Backend[]> {
  const nodes = workload.liveCache(owner, Node);
  const takesPart = (node?: Node): node is Node => node !== undefined && isTarget(node, annotations);
  owner.watch((wake) => nodes.onNews((_key, before, after) => takesPart(before) === takesPart(after) || wake()));
  const key = `${workload.id} ${cluster.metadata.uid} ${project.tokenDigest}`;
  const backends = await ofCluster.use(owner, key, (reader) => lookUpAll(reader, project, cluster, nodes));
  const claimsOf = (node?: Node): Backend | undefined =>
    node && !backends.get(node.metadata.name) ? withNoMachine(node) : undefined;
  owner.watch((wake) =>
    nodes.onNews((_key, before, after) => isDeepStrictEqual(claimsOf(before), claimsOf(after)) || wake()),
  );
  return [...backends].flatMap(([name, backend]) => {
    const node = nodes.get(name);
    return takesPart(node) ? (backend ?? withNoMachine(node)) : [];
  });
}

function withNoMachine(node: Node): Backend {
  const claimedAddresses = node.status?.addresses?.map(({ address }) => address);
  return { name: node.metadata.name, isLeaving: false, serverID: serverIDOf(node), claimedAddresses };
}

async function lookUpAll(
  reader: Reader,
  project: CloudProject,
  cluster: HetznerCluster,
  nodes: Cache<Node>,
): Promise<Backends> {
  reader.watch((wake) => nodes.onNews((_key, before, after) => (before && after) || wake()));
  const names = nodes.list().map(({ metadata }) => metadata.name);
  const backends: Backends = new Map();
  for (const name of names.sort((a, b) => a.localeCompare(b))) {
    const [known, twin] = nodesNamed(reader, cluster, name);
    if (!known || twin) backends.set(name, undefined);
    else if (known.machine.metadata.deletionTimestamp) continue;
    else if (known.host) backends.set(name, { name, isLeaving: false, host: known.host.spec.status });
    else {
      const server = await findServer(reader, project, cluster, known.machine);
      backends.set(name, { name, isLeaving: false, server, serverID: server?.id ?? serverIDOf(known.machine) });
    }
  }
  return backends;
}
