import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type TSchema, Type } from 'typebox';
import { Document, isCollection, stringify, type YAMLMap } from 'yaml';
import { description, name, version } from '../../package.json';
import { CONTAINER, kustomized, NAMESPACE, POD, textOf } from './components.ts';

type Path = (string | number)[];

/** A value of the chart, and the field of the Deployment that it sets. */
interface Value {
  path: Path;
  schema: TSchema;
  help: string;
  /** It is added to the list that the Deployment has. Otherwise that field is its default. */
  isExtra?: boolean;
}

const objects = Type.Array(Type.Object({}));
const texts = Type.Record(Type.String(), Type.String());

const VALUES: Record<string, Value> = {
  image: { path: [...CONTAINER, 'image'], schema: Type.String({ minLength: 1 }), help: 'With its host and tag' },
  imagePullSecrets: { path: [...POD, 'imagePullSecrets'], schema: objects, help: 'Such as [{name: registry}]' },
  replicas: {
    path: ['spec', 'replicas'],
    schema: Type.Integer({ minimum: 0 }),
    help: 'One works, and the others stand by',
  },
  extraArgs: {
    path: [...CONTAINER, 'args'],
    schema: Type.Array(Type.String()),
    isExtra: true,
    help: 'Flags of "capi-hetzner run", such as [--sync-period=5m]',
  },
  env: { path: [...CONTAINER, 'env'], schema: objects, help: 'Such as OCI_REGISTRY_HOSTS' },
  resources: { path: [...CONTAINER, 'resources'], schema: Type.Object({}), help: "The operator's requests and limits" },
  nodeSelector: { path: [...POD, 'nodeSelector'], schema: texts, help: 'The labels of the nodes that may run it' },
  extraTolerations: {
    path: [...POD, 'tolerations'],
    schema: objects,
    isExtra: true,
    help: 'Control planes and uninitialized nodes are tolerated already',
  },
  podAnnotations: {
    path: ['spec', 'template', 'metadata', 'annotations'],
    schema: texts,
    help: 'For a Prometheus that goes by them: metrics are on port 8080',
  },
  volumes: { path: [...POD, 'volumes'], schema: objects, help: 'For your own programs' },
  volumeMounts: {
    path: [...CONTAINER, 'volumeMounts'],
    schema: objects,
    help: 'The operator looks for those in /shared',
  },
  initContainers: { path: [...POD, 'initContainers'], schema: objects, help: 'To copy them there' },
};

const CLOSED = { additionalProperties: false };
/** A misspelt value is refused. Helm itself gives `global` to a chart that is part of another. */
const SCHEMA = Type.Object(
  {
    ...Object.fromEntries(Object.entries(VALUES).map(([key, { schema }]) => [key, schema])),
    monitoring: Type.Object({ enabled: Type.Boolean(), labels: texts }, CLOSED),
    global: Type.Optional(Type.Object({})),
  },
  CLOSED,
);

/** Stands for a template action until the object is text, since an action is no YAML. */
function action(pipeline: string): string {
  return `ACTION_${Buffer.from(pipeline).toString('hex')}`;
}

/** Values go in as JSON, so that any text in them stays text. */
function templateOf(manifests: Document[]): string {
  return textOf(manifests)
    .replaceAll('{{', '{{ "{{" }}')
    .replaceAll(new RegExp(`(?<=^ +namespace: )${NAMESPACE}$`, 'gm'), action('.Release.Namespace'))
    .replaceAll(/ACTION_([0-9a-f]+)/g, (_all, hex: string) => `{{ ${Buffer.from(hex, 'hex').toString()} | toJson }}`);
}

/** A field's value, as an expression of Helm's. */
function literal(value: unknown): string {
  return JSON.stringify(JSON.stringify(value));
}

/** Puts the values into the Deployment, and gives values.yaml. */
function parameterize(deployment: Document): string {
  const defaults = Object.entries(VALUES).map(([key, { path, schema, help, isExtra }]) => {
    const field = deployment.getIn(path);
    const empty = Type.IsArray(schema) ? [] : {};
    const shipped: unknown = isCollection(field) ? field.toJSON() : (field ?? empty);
    const pipeline = isExtra ? `concat (fromJsonArray ${literal(shipped)}) .Values.${key}` : `.Values.${key}`;
    deployment.setIn(path, action(pipeline));
    return `# ${help}.\n${stringify({ [key]: isExtra ? empty : shipped })}`;
  });
  const monitoring = `monitoring:
  # A PodMonitor and alert rules for the Prometheus Operator, and a dashboard for Grafana's sidecar.
  enabled: false
  # For those objects, if your Prometheus selects them by label.
  labels: {}
`;
  return [...defaults, monitoring].join('\n');
}

function monitoringTemplate(): string {
  const manifests = kustomized('config/monitoring');
  for (const manifest of manifests) {
    const own: unknown = (manifest.getIn(['metadata', 'labels']) as YAMLMap | undefined)?.toJSON() ?? {};
    manifest.setIn(['metadata', 'labels'], action(`merge (dict) .Values.monitoring.labels (fromJson ${literal(own)})`));
  }
  return `{{- if .Values.monitoring.enabled }}\n${templateOf(manifests)}{{- end }}\n`;
}

/** Packs the components as a Helm chart. */
export function writeChart(path: string, components: Document[]): void {
  const among = (matches: (kind: unknown) => boolean): Document[] =>
    components.filter((component) => matches(component.get('kind'))).map((component) => component.clone());
  // Helm never upgrades what is in a chart's crds/. As templates they are upgraded, and this keeps them at an uninstall.
  const crds = among((kind) => kind === 'CustomResourceDefinition');
  for (const crd of crds) crd.setIn(['metadata', 'annotations', 'helm.sh/resource-policy'], 'keep');
  const [deployment = new Document()] = among((kind) => kind === 'Deployment');
  // Helm needs the namespace before it can install anything.
  const others = among((kind) => !['CustomResourceDefinition', 'Deployment', 'Namespace'].includes(kind as string));
  const chart = { apiVersion: 'v2', name, description, version, appVersion: version, kubeVersion: '>=1.32.0-0' };
  const values = parameterize(deployment);
  const files = {
    'Chart.yaml': stringify(chart),
    'values.yaml': values,
    'values.schema.json': JSON.stringify(SCHEMA, null, 2),
    'templates/crds.yaml': templateOf(crds),
    'templates/components.yaml': templateOf(others),
    'templates/deployment.yaml': templateOf([deployment]),
    'templates/monitoring.yaml': monitoringTemplate(),
  };

  const folder = mkdtempSync(join(tmpdir(), 'capi-hetzner-chart-'));
  try {
    mkdirSync(join(folder, name, 'templates'), { recursive: true });
    for (const [file, text] of Object.entries(files)) writeFileSync(join(folder, name, file), text);
    // Without the variable, the tar of macOS adds files of its own, which Helm would take for templates.
    execFileSync('tar', ['-czf', path, '-C', folder, name], { env: { ...process.env, COPYFILE_DISABLE: '1' } });
  } finally {
    rmSync(folder, { recursive: true });
  }
}
