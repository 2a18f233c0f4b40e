import { ClusterClass } from '../../api/cluster-api.ts';
import { hasCode, type KubeClient } from '../../operator/client.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { Resource } from '../../operator/objects.ts';
import { clock } from '../clock.ts';
import { classObjects } from './bundled-class.ts';
import { CLASS_NAME, type Topology, type Written } from './manifests.ts';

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
export async function provideClass(client: KubeClient, namespace: string, { variables }: Topology): Promise<void> {
  const at = { namespace, name: CLASS_NAME };
  const existing = await client.get(ClusterClass, at);
  const lacking =
    existing && variables.find(({ name }) => !existing.spec?.variables?.some((each) => each.name === name));
  if (lacking) {
    const remedy = 'update the class, which may replace the machines of its clusters, or choose another --namespace';
    throw new Error(`the ClusterClass ${namespace}/${CLASS_NAME} lacks the variable ${lacking.name}: ${remedy}`);
  }
  for (const object of existing ? [] : classObjects()) {
    await write(client, namespace, object, 'keep').catch((error: Error) => {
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
