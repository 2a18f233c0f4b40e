import { parseAllDocuments } from 'yaml';
import classText from '../../config/templates/clusterclass-hetzner.yaml';
import { hasCode, type KubeClient } from '../../operator/client.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { Resource } from '../../operator/objects.ts';
import type { Reconciled } from '../../operator/scope.ts';
import { clock } from '../clock.ts';
import { CLASS_NAME, type Written } from './manifests.ts';

const ClusterClass: Resource<Reconciled> = {
  apiVersion: 'cluster.x-k8s.io/v1beta2',
  kind: 'ClusterClass',
  plural: 'clusterclasses',
};
const CLASS_WAIT_MS = 120_000;

function resourceOf({ apiVersion, kind }: Written): Resource {
  return kind === ClusterClass.kind ? ClusterClass : { apiVersion, kind, plural: `${kind.toLowerCase()}s` };
}

/** An object that exists, as after an interrupted run, is patched or kept. */
export async function write(
  client: KubeClient,
  namespace: string,
  object: Written,
  ifPresent: 'patch' | 'keep',
): Promise<void> {
  const [resource, metadata] = [resourceOf(object), { ...object.metadata, namespace }];
  await client.create(resource, { ...object, metadata }).catch(async (error: unknown) => {
    if (!hasCode(error, 409)) throw error;
    if (ifPresent === 'patch') await client.patch(resource, metadata, object);
  });
}

/** A class that is there stays as it is: an update could replace the machines of its other clusters. */
export async function provideClass(client: KubeClient, namespace: string): Promise<void> {
  const at = { namespace, name: CLASS_NAME };
  const objects = (await client.get(ClusterClass, at)) ? [] : parseAllDocuments(classText, { version: '1.1' });
  for (const document of objects) {
    await write(client, namespace, document.toJS(), 'keep').catch((error: Error) => {
      if (!error.message.includes('ClusterTopology')) throw error;
      throw new Error("Cluster API's ClusterTopology feature is off: install it with CLUSTER_TOPOLOGY=true");
    });
  }
  // Until then, Cluster API would accept a Cluster without checking its variables.
  for (const deadline = clock.now() + CLASS_WAIT_MS; ; await clock.sleep(1000)) {
    const ready = conditionOf((await client.get(ClusterClass, at)) ?? {}, 'VariablesReady');
    if (ready?.status === 'True') return;
    if (clock.now() < deadline) continue;
    throw new Error(`the ClusterClass ${CLASS_NAME} is not ready: ${ready?.message ?? 'check that Cluster API runs'}`);
  }
}
