import { isDeepStrictEqual } from 'node:util';
import type { Annotations } from '../../domain/load-balancers/annotations.ts';
import { backendPartOf, backendsOf, lookUpMachines, type Machines } from '../../domain/load-balancers/backends.ts';
import type { Backend } from '../../domain/load-balancers/targets.ts';
import { Node } from '../../domain/nodes/node.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { Memo } from '../../operator/memo.ts';
import type { ServiceScope } from './service-scope.ts';

const ofCluster = new Memo<Machines>();
const ofSelector = new Memo<Backend[]>();

/** A Service's backends. All Services with its node selector share them, and only a change to them wakes it. */
export function backendsFor(
  { owner, workload, cluster }: ServiceScope,
  project: CloudProject,
  annotations: Annotations,
): Promise<Backend[]> {
  const nodes = workload.liveCache(owner, Node);
  const key = `${workload.id} ${cluster.metadata.uid} ${project.tokenDigest}`;
  return ofSelector.use(owner, `${key} ${JSON.stringify(annotations['node-selector'])}`, async (reader) => {
    const machines = await ofCluster.use(reader, key, (inner) => lookUpMachines(inner, project, cluster));
    const partOf = (node?: Node): unknown => backendPartOf(machines, node, annotations);
    reader.watch((wake) =>
      nodes.onNews((_key, before, after) => isDeepStrictEqual(partOf(before), partOf(after)) || wake()),
    );
    return backendsOf(machines, nodes.list(), annotations);
  });
}
