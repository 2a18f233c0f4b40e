import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { parse, stringify } from 'yaml';
import { Child, freePort } from '../child.ts';
import type { ControlPlane } from '../kubernetes/control-plane.ts';
import type { Kube } from '../kubernetes/kube.ts';
import { writeRelease } from '../release.ts';
import type { Sandbox } from '../sandbox.ts';
import { until } from '../until.ts';
import { schemalessCrd } from './crds.ts';

// The real Cluster API, from CAPI_BIN_DIR. Its webhook servers listen on every interface, so start it only in a
// network namespace that has nothing but loopback.

/** The one that the manual pins. clusterctl reads it from a folder's name. */
export const CAPI_VERSION = 'v1.13.4';

export const PROVIDERS = [
  {
    name: 'cluster-api',
    type: 'CoreProvider',
    label: 'cluster-api',
    components: 'core',
    program: 'manager',
    image: 'cluster-api-controller',
    gates: 'ClusterTopology=true',
  },
  {
    name: 'kubeadm',
    type: 'BootstrapProvider',
    label: 'bootstrap-kubeadm',
    components: 'bootstrap',
    program: 'kubeadm-bootstrap-manager',
    image: 'kubeadm-bootstrap-controller',
    gates: 'KubeadmBootstrapFormatIgnition=true',
  },
  {
    name: 'kubeadm',
    type: 'ControlPlaneProvider',
    label: 'control-plane-kubeadm',
    components: 'control-plane',
    program: 'kubeadm-control-plane-manager',
    image: 'kubeadm-control-plane-controller',
    gates: 'ClusterTopology=true,KubeadmBootstrapFormatIgnition=true',
  },
];
type Provider = (typeof PROVIDERS)[number];

export const CAPI_BIN_DIR = process.env.CAPI_BIN_DIR && resolve(process.env.CAPI_BIN_DIR);

export function fromBinDir(name: string): string {
  const path = join(CAPI_BIN_DIR ?? '', name);
  if (!CAPI_BIN_DIR || !existsSync(path)) throw new Error(`CAPI_BIN_DIR must hold ${name}`);
  return path;
}

/** Writes our release into `folder`, and adds Cluster API's providers to its configuration, so that it works offline. */
export async function writeRepositories(folder: string, imageRepository?: string): Promise<void> {
  await writeRelease(folder);
  const path = join(folder, 'clusterctl.yaml');
  const { providers } = parse(readFileSync(path, 'utf8'));
  for (const { name, type, label, components } of PROVIDERS) {
    const url = join(folder, label, CAPI_VERSION, `${components}-components.yaml`);
    cpSync(fromBinDir(`${components}-components.yaml`), url);
    cpSync(fromBinDir('metadata.yaml'), join(dirname(url), 'metadata.yaml'));
    providers.push({ name, type, url });
  }
  writeFileSync(path, stringify({ providers, images: imageRepository && { all: { repository: imageRepository } } }));
}

/** `clusterctl init` takes cert-manager for installed once it can create these kinds. */
export async function pretendCertManager({ admin }: { admin: Kube }): Promise<void> {
  const crds = ['Issuer', 'Certificate'].map((kind) => schemalessCrd('cert-manager.io/v1', kind));
  await admin.kubectl(['create', '--filename=-'], crds.map((crd) => JSON.stringify(crd)).join('\n'));
  await admin.untilCrdsEstablished();
}

/** Does the work of the kubelet and cert-manager for the controllers that `clusterctl init` has installed. */
export async function startClusterApi(sandbox: Sandbox, plane: ControlPlane): Promise<void> {
  const start = (provider: Provider): Promise<void> =>
    startController(sandbox, plane, provider, [fromBinDir(provider.program), `--feature-gates=${provider.gates}`]);
  await Promise.all(PROVIDERS.map(start));
}

interface Installed {
  label: string;
  /** Of its CRDs and webhook configurations. Default: that of the provider with this label. */
  selector?: string;
}

/** Runs a program that takes the flags of Cluster API's controllers, and sends its webhooks' calls to it. */
export async function startController(
  sandbox: Sandbox,
  plane: ControlPlane,
  installed: Installed,
  command: string[],
): Promise<void> {
  const { label } = installed;
  const { address } = sandbox.surroundings;
  const folder = dirname(plane.admin.kubeconfigPath);
  const { cert, key } = await plane.authority.issue('CN=webhook', [address]);
  mkdirSync(join(folder, label));
  plane.writeFile(`${label}/tls.crt`, cert);
  plane.writeFile(`${label}/tls.key`, key);

  const [webhookPort, healthPort] = await Promise.all([freePort('0.0.0.0'), freePort(address)]);
  const url = `https://${address}:${webhookPort}`;
  await configureWebhooks(plane.admin, installed, plane.authority.identity.cert, ({ path }) => ({ url: url + path }));
  const flags = [
    `--webhook-port=${webhookPort}`,
    `--webhook-cert-dir=${join(folder, label)}`,
    `--health-addr=${address}:${healthPort}`,
    '--diagnostics-address=0',
  ];
  const env = { KUBECONFIG: plane.admin.kubeconfigPath };
  const child = new Child([...command, ...flags], join(folder, `${label}.log`), env).start();
  sandbox.onStop(() => child.stop());
  await until(
    `${label} (see ${child.logPath})`,
    async () => (await fetch(`http://${address}:${healthPort}/readyz`)).ok,
  );
}

/** Has the API server trust `authority` for a provider's webhooks, and call them where `locate` says. */
export async function configureWebhooks(
  admin: Kube,
  { label, selector = `cluster.x-k8s.io/provider=${label}` }: Installed,
  authority: string,
  locate: (service: { path: string }) => object = (service) => ({ service }),
): Promise<void> {
  const kinds = 'crd,mutatingwebhookconfigurations,validatingwebhookconfigurations';
  const listed = await admin.kubectl(['get', kinds, `--selector=${selector}`, '--output=json']);
  const caBundle = Buffer.from(authority).toString('base64');
  const configured = JSON.parse(listed, (field, value) => {
    if (field === 'resourceVersion' && typeof value === 'string') return undefined;
    return field === 'clientConfig' && value.service ? { ...locate(value.service), caBundle } : value;
  });
  await admin.kubectl(['replace', '--validate=false', '--filename=-'], JSON.stringify(configured));
}
