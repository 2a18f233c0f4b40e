import { isDeepStrictEqual } from 'node:util';
import type { Annotations } from '../../domain/balancers/annotations.ts';
import { backendsOf, lookUpMachines, type Machines, wishOf, withNoMachine } from '../../domain/balancers/backends.ts';
import type { Backend } from '../../domain/balancers/targets.ts';
import { Node } from '../../domain/nodes/node.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { Memo } from '../../operator/memo.ts';
import type { ServiceScope } from './service-scope.ts';

const ofCluster = new Memo<Machines>();

/** A Service's backends. Only a change that matters to them wakes it. */
export async function backendsFor(
  { owner, workload, cluster }: ServiceScope,
  project: CloudProject,
  annotations: Annotations,
): Promise<Backend[]> {
  const nodes = workload.liveCache(owner, Node);
  const key = `${workload.id} ${cluster.metadata.uid} ${project.tokenDigest}`;
  const machines = await ofCluster.use(owner, key, (reader) => lookUpMachines(reader, project, cluster));
  const saidBy = (node?: Node): unknown => [wishOf(node, annotations), withNoMachine(machines, node, annotations)];
  owner.watch((wake) =>
    nodes.onNews((_key, before, after) => isDeepStrictEqual(saidBy(before), saidBy(after)) || wake()),
  );
  return backendsOf(machines, nodes.list(), annotations);
}
