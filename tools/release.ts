// Usage: release.ts FOLDER IMAGE. Writes a clusterctl repository, and a configuration that points at it. The release in
// it also has the Helm chart, and the objects for the Cluster API Operator.
import { cpSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { stringify } from 'yaml';
import { version } from '../package.json';
import { writeChart } from './release/chart.ts';
import { operatorObjects } from './release/cluster-api-operator.ts';
import { CONTAINER, kustomized, textOf } from './release/components.ts';

const [folder = '', image = ''] = process.argv.slice(2);
const QUALIFIED_IMAGE = /^(localhost|[\w-]+[.:][\w.:-]+)\/[a-z0-9][a-z0-9._/-]*:\w[\w.-]*(@sha256:[0-9a-f]{64})?$/;
if (!QUALIFIED_IMAGE.test(image)) {
  console.error(
    `IMAGE is "${image}", but clusterctl needs a host and a tag, as in example.com/capi-hetzner:v${version}`,
  );
  process.exit(1);
}

const components = kustomized('config/default');
components.find((component) => component.get('kind') === 'Deployment')?.setIn([...CONTAINER, 'image'], image);

const release = resolve(folder, 'infrastructure-hetzner', `v${version}`);
const url = join(release, 'infrastructure-components.yaml');
rmSync(release, { recursive: true, force: true });
mkdirSync(release, { recursive: true });
writeFileSync(url, textOf(components));
writeFileSync(join(release, 'cluster-api-operator.yaml'), operatorObjects(components));
writeChart(join(release, 'capi-hetzner-chart.tgz'), components);
cpSync('config/metadata.yaml', join(release, 'metadata.yaml'));
cpSync('config/templates', release, { recursive: true });

const configuration = join(folder, 'clusterctl.yaml');
writeFileSync(configuration, stringify({ providers: [{ name: 'hetzner', type: 'InfrastructureProvider', url }] }));
console.log(
  `Released ${image}. Install it with:\n  clusterctl init --config ${configuration} --infrastructure hetzner`,
);
