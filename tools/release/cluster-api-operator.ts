import { readFileSync } from 'node:fs';
import { Document } from 'yaml';
import { version } from '../../package.json';
import { NAMESPACE, textOf } from './components.ts';

/**
 * The release as a ConfigMap, and the provider that selects it. Without `fetchConfig`, the Cluster API Operator would
 * take the name `hetzner` to mean CAPH.
 */
export function operatorObjects(components: Document[]): string {
  // An upgrade leaves the earlier release's ConfigMap, and the Operator fails if more than one matches.
  const matchLabels = { 'provider-components': 'capi-hetzner', 'provider.cluster.x-k8s.io/version': `v${version}` };
  const release = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: `capi-hetzner-v${version}`, namespace: NAMESPACE, labels: matchLabels },
    data: { metadata: readFileSync('config/metadata.yaml', 'utf8'), components: textOf(components) },
  };
  const provider = {
    apiVersion: 'operator.cluster.x-k8s.io/v1alpha2',
    kind: 'InfrastructureProvider',
    metadata: { name: 'hetzner', namespace: NAMESPACE },
    spec: { version: `v${version}`, fetchConfig: { selector: { matchLabels } } },
  };
  // The Cluster API Operator leaves the components' own Namespace out.
  const namespace = components.filter((component) => component.get('kind') === 'Namespace');
  return textOf([...namespace, new Document(release), new Document(provider)]);
}
