// Usage: release.ts FOLDER IMAGE. Writes a clusterctl repository, and a configuration that points at it.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseAllDocuments, stringify } from 'yaml';
import { version } from '../package.json';

const [folder = '', image = ''] = process.argv.slice(2);
const QUALIFIED_IMAGE = /^(localhost|[\w-]+[.:][\w.:-]+)\/[a-z0-9][a-z0-9._/-]*:\w[\w.-]*(@sha256:[0-9a-f]{64})?$/;
if (!QUALIFIED_IMAGE.test(image)) {
  console.error(
    `IMAGE is "${image}", but clusterctl needs a host and a tag, as in example.com/capi-hetzner:v${version}`,
  );
  process.exit(1);
}

const components = parseAllDocuments(execFileSync('kubectl', ['kustomize', 'config/default'], { encoding: 'utf8' }));
components
  .find((component) => component.get('kind') === 'Deployment')
  ?.setIn(['spec', 'template', 'spec', 'containers', 0, 'image'], image);

const release = resolve(folder, 'infrastructure-hetzner', `v${version}`);
const url = join(release, 'infrastructure-components.yaml');
rmSync(release, { recursive: true, force: true });
mkdirSync(release, { recursive: true });
writeFileSync(url, components.map((component) => component.toString({ lineWidth: 0 })).join(''));
cpSync('config/metadata.yaml', join(release, 'metadata.yaml'));
cpSync('config/templates', release, { recursive: true });

const configuration = join(folder, 'clusterctl.yaml');
writeFileSync(configuration, stringify({ providers: [{ name: 'hetzner', type: 'InfrastructureProvider', url }] }));
console.log(
  `Released ${image}. Install it with:\n  clusterctl init --config ${configuration} --infrastructure hetzner`,
);
