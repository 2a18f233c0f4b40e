import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { parseAllDocuments, stringify } from 'yaml';
import { CLUSTER_NAME_LABEL } from '../../api/names.ts';
import type { Resource } from '../../operator/objects.ts';
import type { Written } from './manifests.ts';
import type { Settings } from './settings.ts';

// The CNI and the CSI node plugin. Helm renders their makers' charts here, and a ClusterResourceSet delivers the result.

export const ClusterResourceSet: Resource = {
  apiVersion: 'addons.cluster.x-k8s.io/v1beta2',
  kind: 'ClusterResourceSet',
  plural: 'clusterresourcesets',
};

interface AddOn {
  setting: 'cniChart' | 'csiChart';
  /** Of its ConfigMap. */
  suffix: string;
  chart: string;
  repository: string;
  version: string;
  values: object;
}

const ADD_ONS: AddOn[] = [
  {
    setting: 'cniChart',
    suffix: 'cni',
    chart: 'cilium',
    repository: 'https://helm.cilium.io',
    version: '1.19.8',
    values: {
      ipam: { mode: 'kubernetes' },
      // What a vSwitch needs, so that dedicated servers can join later.
      routingMode: 'tunnel',
      MTU: 1400,
      // Its certificates would be rendered as Secrets.
      hubble: { enabled: false },
    },
  },
  {
    setting: 'csiChart',
    suffix: 'csi',
    chart: 'hcloud-csi',
    repository: 'https://charts.hetzner.cloud',
    version: '2.22.1',
    // docs/how-to/use-volumes.md gives the reason for each.
    values: {
      controller: { replicaCount: 0 },
      node: {
        hostNetwork: true,
        nodeSelector: { 'instance.hetzner.cloud/provided-by': 'cloud' },
        priorityClassName: 'system-node-critical',
      },
      global: { enableProvidedByTopology: true },
    },
  },
];

/** A ConfigMap holds 1 MiB. */
const MAX_BYTES = 1_000_000;

async function render({ setting, chart, repository, version, values }: AddOn, settings: Settings): Promise<string> {
  const own = settings[setting];
  const source = own ? ['--', chart, own] : [`--repo=${repository}`, `--version=${version}`, '--', chart, chart];
  const flags = [
    '--namespace=kube-system',
    `--kube-version=${settings.kubernetesVersion}`,
    '--include-crds',
    '--no-hooks',
  ];
  const running = promisify(execFile)('helm', ['template', ...flags, '--values=-', ...source], {
    maxBuffer: MAX_BYTES,
  });
  running.child.stdin?.on('error', () => {}).end(stringify(values));
  const { stdout } = await running.catch((error: NodeJS.ErrnoException & { stderr?: string }) => {
    const cause = error.code === 'ENOENT' ? 'helm is not installed' : error.stderr?.trim() || error.message;
    throw new Error(
      `cannot render the chart ${own ?? chart}: ${cause}. Fix that, or set ${setting} to a copy or to none`,
    );
  });
  if (parseAllDocuments(stdout).some((document) => document.get('kind') === 'Secret')) {
    throw new Error(`the chart ${own ?? chart} renders a Secret: set ${setting} to none, and install it yourself`);
  }
  return stdout;
}

/** A ConfigMap for each add-on, and then their ClusterResourceSet. It applies a ConfigMap again when that changes. */
export async function addOnsOf(settings: Settings): Promise<Written[]> {
  const { name } = settings;
  const labels = { [CLUSTER_NAME_LABEL]: name };
  const configMaps = await Promise.all(
    ADD_ONS.filter(({ setting }) => settings[setting] !== 'none').map(async (addOn) => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: `${name}-${addOn.suffix}` },
      data: { 'manifests.yaml': await render(addOn, settings) },
    })),
  );
  if (configMaps.length === 0) return [];
  const resources = configMaps.map(({ kind, metadata }) => ({ kind, name: metadata.name }));
  const { apiVersion, kind } = ClusterResourceSet;
  const spec = { clusterSelector: { matchLabels: labels }, strategy: 'Reconcile', resources };
  return [...configMaps, { apiVersion, kind, metadata: { name: `${name}-add-ons` }, spec }];
}
