import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import type { Written } from '../kubernetes/kube.ts';
import { infrastructure } from '../manifests.ts';
import { FLAVOUR_VARIABLES, objectsIn } from '../release.ts';

/** The objects of our kinds that a checkout's cluster templates give, each spec once. */
export function manifestsOf(checkout: string): Written[] {
  const folder = join(checkout, 'config/templates');
  const objects = readdirSync(folder).flatMap((file) => {
    const variables: Record<string, string> = { ...FLAVOUR_VARIABLES, CLUSTER_NAME: file.replace('.yaml', '') };
    const fill = (all: string, name: string, fallback?: string): string => variables[name] ?? fallback ?? all;
    return objectsIn(readFileSync(join(folder, file), 'utf8').replaceAll(/\$\{(\w+)(?::=(.*?))?\}/g, fill));
  });
  const ours = objects.filter(({ apiVersion }) => apiVersion === HetznerCluster.apiVersion);
  return [...new Map(ours.map((object) => [JSON.stringify([object.kind, object.spec]), object])).values()];
}

/** What Cluster API makes of the templates. Some rules hold only for these. */
export function copiesOf(manifests: Written[]): Written[] {
  return manifests
    .filter(({ kind }) => kind.endsWith('Template'))
    .map(({ kind, metadata, spec }) =>
      infrastructure(
        kind.replace('Template', ''),
        metadata.name,
        (spec as { template: { spec: object } }).template.spec,
      ),
    );
}
