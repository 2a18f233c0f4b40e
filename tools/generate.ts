// Writes the files that follow from the source. With --check, only fails if one of them is out of date.
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { stringify } from 'yaml';
import { crdOf } from '../api/crd.ts';
import { KINDS } from '../api/kinds.ts';
import { DASHBOARD } from './dashboard.ts';
import { annotationReference } from './reference/annotations.ts';
import { apiReference } from './reference/api.ts';
import { commandLineReference } from './reference/command-line.ts';
import { eventReference } from './reference/events.ts';
import { metricReference } from './reference/metrics.ts';
import { reasonReference } from './reference/reasons.ts';
import { TEMPLATE_FILES } from './templates/files.ts';

const HEADER = '# Generated from api/ by `make generate`.\n';

const files = new Map<string, string>(
  KINDS.map((kind) => [`crds/${kind.plural}.yaml`, HEADER + stringify(crdOf(kind), { lineWidth: 0, version: '1.1' })]),
);
// With no extension, `kubectl apply -f crds/` skips it.
files.set('crds/Kustomization', HEADER + stringify({ resources: KINDS.map(({ plural }) => `${plural}.yaml`) }));
files.set('docs/reference/api.md', apiReference(KINDS));
files.set('docs/reference/annotations.md', annotationReference());
files.set('docs/reference/command-line.md', commandLineReference());
files.set('docs/reference/events.md', eventReference());
files.set('docs/reference/metrics.md', metricReference());
files.set('docs/reference/reasons.md', reasonReference());
files.set('config/monitoring/dashboard.json', `${JSON.stringify(DASHBOARD, null, 2)}\n`);
for (const [path, text] of TEMPLATE_FILES) files.set(path, text);

const outdated = [...files].filter(([path, text]) => !existsSync(path) || readFileSync(path, 'utf8') !== text);
const strays = ['crds', 'config/templates']
  .flatMap((folder) => readdirSync(folder).map((name) => `${folder}/${name}`))
  .filter((path) => !files.has(path));

if (!process.argv.includes('--check')) {
  for (const [path, text] of outdated) writeFileSync(path, text);
  for (const path of strays) rmSync(path);
} else if (outdated.length + strays.length > 0) {
  console.error(`Out of date; run make generate: ${[...outdated.map(([path]) => path), ...strays].join(' ')}`);
  process.exitCode = 1;
}
