import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { parseAllDocuments, stringify } from 'yaml';
import type { Settings } from './settings.ts';

// The makers' charts of the CNI and the CSI node plugin, and how Helm renders them.

export interface AddOn {
  setting: 'cniChart' | 'csiChart';
  /** Of its ConfigMap. */
  suffix: string;
  chart: string;
  repository: string;
  version: string;
  /** The first and the last minor version of Kubernetes that its maker supports. */
  minors: [number, number];
  values: object;
}

export const ADD_ONS: AddOn[] = [
  {
    setting: 'cniChart',
    suffix: 'cni',
    chart: 'cilium',
    repository: 'https://helm.cilium.io',
    version: '1.19.6',
    minors: [32, 35],
    values: {
      ipam: { mode: 'kubernetes' },
      // What a vSwitch needs, so that dedicated servers can join later.
      routingMode: 'tunnel',
      // The underlying network's. Cilium takes the tunnel's 50 bytes off for the pods.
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
    minors: [33, 36],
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
const WITH_TAG_OR_DIGEST = /^oci:\/\/.*\/[^/]*[:@][^/]*$/;

function sourceOf({ chart, repository, version }: AddOn, own: string | undefined): string[] {
  if (!own) return [`--repo=${repository}`, `--version=${version}`, '--', chart, chart];
  // Helm would take a mirror's newest version. For a path, it ignores the flag.
  return [...(WITH_TAG_OR_DIGEST.test(own) ? [] : [`--version=${version}`]), '--', chart, own];
}

export async function render(addOn: AddOn, settings: Settings): Promise<string> {
  const { setting, chart, values } = addOn;
  const own = settings[setting];
  const flags = [
    '--namespace=kube-system',
    `--kube-version=${settings.kubernetesVersion}`,
    '--include-crds',
    '--no-hooks',
  ];
  const running = promisify(execFile)('helm', ['template', ...flags, '--values=-', ...sourceOf(addOn, own)], {
    maxBuffer: MAX_BYTES,
    // Helm 3 prefers a folder with the chart's name to the repository.
    cwd: own ? undefined : '/',
  });
  running.child.stdin?.on('error', () => {}).end(stringify(values));
  const { stdout } = await running.catch((error: NodeJS.ErrnoException & { stderr?: string }) => {
    const cause = error.code === 'ENOENT' ? 'helm is not installed' : error.stderr?.trim() || error.message;
    throw new Error(
      `cannot render the chart ${own ?? chart}: ${cause}. Fix that, or set ${setting} to a copy or to none`,
    );
  });
  // Some versions of Helm first print what they have pulled from a registry.
  const manifests = stdout.replace(/^.*?(?=^---$)/ms, '');
  if (parseAllDocuments(manifests).some((document) => document.get('kind') === 'Secret')) {
    throw new Error(`the chart ${own ?? chart} renders a Secret: set ${setting} to none, and install it yourself`);
  }
  return manifests;
}
