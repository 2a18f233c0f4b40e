import { Cluster, ClusterResourceSet } from '../../api/cluster-api.ts';
import { ADD_ON_LABEL, CLUSTER_NAME_LABEL } from '../../api/names.ts';
import { titleOf } from '../../operator/messages.ts';
import { ConfigMap, type KubeObject } from '../../operator/objects.ts';
import type { Snapshot } from '../snapshot.ts';
import { ADD_ONS, type AddOn, render } from './charts.ts';
import type { Written } from './manifests.ts';
import type { Settings } from './settings.ts';

// The objects that deliver the rendered charts: a ConfigMap for each, and one ClusterResourceSet.

const KEY = 'manifests.yaml';

export const setNameOf = ({ name }: Pick<Settings, 'name'>): string => `${name}-add-ons`;
const configMapNameOf = ({ name }: Settings, { suffix }: AddOn): string => `${name}-${suffix}`;
const wantedBy = (settings: Settings): AddOn[] => ADD_ONS.filter(({ setting }) => settings[setting] !== 'none');
const isOurs = ({ metadata }: KubeObject, { name }: Settings): boolean => metadata.labels?.[ADD_ON_LABEL] === name;
const hasOwner = ({ metadata }: KubeObject): boolean => Boolean(metadata.ownerReferences?.length);

/** The ConfigMaps, and then their set. It applies a ConfigMap again when that changes. */
export async function addOnsOf(settings: Settings): Promise<Written[]> {
  const { name } = settings;
  const labels = { [ADD_ON_LABEL]: name };
  const configMaps = await Promise.all(
    wantedBy(settings).map(async (addOn) => ({
      apiVersion: ConfigMap.apiVersion,
      kind: ConfigMap.kind,
      metadata: { name: configMapNameOf(settings, addOn), labels },
      data: { [KEY]: await render(addOn, settings) },
    })),
  );
  if (configMaps.length === 0) return [];
  const resources = configMaps.map(({ kind, metadata }) => ({ kind, name: metadata.name }));
  const { apiVersion, kind } = ClusterResourceSet;
  const spec = { clusterSelector: { matchLabels: { [CLUSTER_NAME_LABEL]: name } }, strategy: 'Reconcile', resources };
  return [...configMaps, { apiVersion, kind, metadata: { name: setNameOf(settings), labels }, spec }];
}

/** For a Cluster that does not exist yet. Only what an interrupted run has left may be written over. */
export async function assertNamesFree({ client, namespace }: Snapshot, settings: Settings): Promise<void> {
  const wanted = wantedBy(settings);
  const set = await client.get(ClusterResourceSet, { namespace, name: setNameOf(settings) });
  const configMaps = await Promise.all(
    wanted.map((addOn) => client.get(ConfigMap, { namespace, name: configMapNameOf(settings, addOn) })),
  );
  const isSetInTheWay = set && (wanted.length > 0 || isOurs(set, settings));
  for (const object of [...(isSetInTheWay ? [set] : []), ...configMaps.filter((each) => each !== undefined)]) {
    if (!isOurs(object, settings)) {
      throw new Error(
        `the ${titleOf(object)} exists, and create did not write it: choose another name for the cluster`,
      );
    }
    // The garbage collector would take it from the new cluster. A set that is not wanted would deliver all the same.
    const hasLostOwner = hasOwner(object) && (object === set || !set);
    if (hasLostOwner || object.metadata.deletionTimestamp || wanted.length === 0) {
      const command = `kubectl delete ${object.kind.toLowerCase()} ${object.metadata.name} -n ${namespace}`;
      throw new Error(`the ${titleOf(object)} is left from an earlier run: remove it with ${command}`);
    }
  }
}

/** The settings that an existing Cluster's add-ons do not follow. A chart is compared only if the user names one. */
export async function addOnDifferences({ client, namespace }: Snapshot, settings: Settings): Promise<string[]> {
  const set = await client.get(ClusterResourceSet, { namespace, name: setNameOf(settings) });
  const differs = async (addOn: AddOn): Promise<boolean> => {
    const [name, chart] = [configMapNameOf(settings, addOn), settings[addOn.setting]];
    if (!set?.spec.resources.some((resource) => resource.name === name)) return chart !== 'none';
    if (!chart || chart === 'none') return chart === 'none';
    return (await client.get(ConfigMap, { namespace, name }))?.data?.[KEY] !== (await render(addOn, settings));
  };
  const verdicts = await Promise.all(ADD_ONS.map(differs));
  return ADD_ONS.filter((_addOn, index) => verdicts[index]).map(({ setting }) => setting);
}

/** So that they are deleted with the Cluster. Cluster API makes the set the owner of its ConfigMaps. */
export async function tieAddOns({ client, namespace }: Snapshot, settings: Settings): Promise<void> {
  const { name } = settings;
  const set = await client.get(ClusterResourceSet, { namespace, name: setNameOf(settings) });
  const uid = (await client.get(Cluster, { namespace, name }))?.metadata.uid;
  if (!set || !uid || !isOurs(set, settings) || hasOwner(set)) return;
  const ownerReferences = [{ apiVersion: Cluster.apiVersion, kind: Cluster.kind, name, uid }];
  await client.patch(ClusterResourceSet, set.metadata, { metadata: { ownerReferences } });
}
