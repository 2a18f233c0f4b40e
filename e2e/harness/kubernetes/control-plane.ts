import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { KubeClient } from '../../../operator/client.ts';
import type { Resource } from '../../../operator/objects.ts';
import { Clock } from '../../../time/clock.ts';
import { Child, freePort } from '../child.ts';
import { until } from '../until.ts';
import { Authority, type Identity } from './authority.ts';
import { Kube } from './kube.ts';

/** kube-controller-manager's controllers for each role. */
const CONTROLLERS = {
  management: 'garbagecollector,namespace',
  workload: 'csrsigning',
  /** A workload cluster that real nodes join. Kubernetes approves their client certificates, never their serving ones. */
  joinable: 'csrsigning,csrapproving,bootstrapsigner,serviceaccount',
};

/** Those that pods with volumes need. */
const POD_CONTROLLERS = [
  'statefulset',
  'podgc',
  'garbagecollector',
  'serviceaccount',
  'persistentvolume-binder',
  'attachdetach',
  'persistentvolume-expander',
  'pv-protection',
  'pvc-protection',
];

/** `make test` sets GOMAXPROCS: with several sandboxes at once, further threads only spin. */
const GO_RUNTIME = { GOGC: '300', GOMAXPROCS: process.env.GOMAXPROCS };

export interface ControlPlaneOptions {
  role: keyof typeof CONTROLLERS;
  folder: string;
  /** A loopback address, but in the lab's own network. */
  address: string;
}

/** All that makes one control plane, as plain data. */
export interface Blueprint extends ControlPlaneOptions {
  ca: Pick<Authority, 'identity' | 'keys'>;
  admin: Identity;
  ports: [api: number, etcd: number, peer: number];
}

/** Writes the certificates too, once: a running API server reloads them when they are touched. */
export async function blueprintFor(options: ControlPlaneOptions): Promise<Blueprint> {
  const authority = await Authority.create();
  const [serving, admin] = await Promise.all([
    authority.issue('CN=kube-apiserver', [options.address]),
    authority.issue('O=system:masters, CN=admin'),
  ]);
  mkdirSync(options.folder, { recursive: true });
  for (const [name, { cert, key }] of Object.entries({ ca: authority.identity, serving, admin })) {
    writeFileSync(join(options.folder, `${name}.crt`), cert);
    writeFileSync(join(options.folder, `${name}.key`), key, { mode: 0o600 });
  }
  const ports = await Promise.all([freePort(options.address), freePort(options.address), freePort(options.address)]);
  return { ...options, ca: { identity: authority.identity, keys: authority.keys }, admin, ports };
}

function flags(values: Record<string, string | number | boolean>): string[] {
  return Object.entries(values).map(([name, value]) => `--${name}=${value}`);
}

/** Real etcd, kube-apiserver and kube-controller-manager. */
export class ControlPlane {
  readonly url: string;
  readonly etcdUrl: string;
  readonly authority: Authority;
  readonly admin: Kube;
  readonly etcd: Child;
  readonly apiServer: Child;
  readonly controllerManager: Child;
  /** kube-scheduler, and a second controller manager. Few tests start them. */
  readonly podPrograms: Child[];
  readonly #folder: string;

  /** Starts all but the controller manager, which must start after the CRDs to collect their garbage at once. */
  static async start(options: ControlPlaneOptions): Promise<ControlPlane> {
    const plane = new ControlPlane(await blueprintFor(options));
    plane.etcd.start();
    await plane.startApiServer();
    return plane;
  }

  /** Starts no program. */
  constructor({ role, folder, address, ca, admin, ports: [apiPort, etcdPort, peerPort] }: Blueprint) {
    this.#folder = folder;
    this.url = `https://${address}:${apiPort}`;
    this.etcdUrl = `http://${address}:${etcdPort}`;
    this.authority = new Authority(ca.identity, ca.keys);
    this.admin = new Kube(this.clientFor(admin), this.writeFile('kubeconfig', this.kubeconfigFor(admin)));
    const caCert = join(folder, 'ca.crt');
    const caKey = join(folder, 'ca.key');
    const [etcdUrl, peerUrl] = [this.etcdUrl, `http://${address}:${peerPort}`];
    const child = (program: string, values: Parameters<typeof flags>[0], logName = program): Child =>
      new Child([program, ...flags(values)], join(folder, `${logName}.log`), GO_RUNTIME);

    this.etcd = child('etcd', {
      'data-dir': join(folder, 'etcd'),
      'listen-client-urls': etcdUrl,
      'advertise-client-urls': etcdUrl,
      'listen-peer-urls': peerUrl,
      'unsafe-no-fsync': true,
    });
    this.apiServer = child('kube-apiserver', {
      'etcd-servers': etcdUrl,
      'bind-address': address,
      'advertise-address': address,
      'secure-port': apiPort,
      'endpoint-reconciler-type': 'none',
      'tls-cert-file': join(folder, 'serving.crt'),
      'tls-private-key-file': join(folder, 'serving.key'),
      'client-ca-file': caCert,
      'allow-privileged': true,
      'authorization-mode': 'Node,RBAC',
      'enable-admission-plugins': 'NodeRestriction',
      'service-account-issuer': this.url,
      'service-account-key-file': caKey,
      'service-account-signing-key-file': caKey,
      'service-cluster-ip-range': '10.96.0.0/12',
      'enable-priority-and-fairness': false,
      // The watch cache needs progress requests, which etcd 3.4 lacks.
      'watch-cache': false,
      ...(role === 'joinable' && {
        'enable-bootstrap-token-auth': true,
        'kubelet-certificate-authority': caCert,
        'kubelet-client-certificate': join(folder, 'admin.crt'),
        'kubelet-client-key': join(folder, 'admin.key'),
        'kubelet-preferred-address-types': 'InternalIP',
      }),
    });
    const asClient = {
      kubeconfig: this.admin.kubeconfigPath,
      'leader-elect': false,
      'secure-port': 0,
      'kube-api-qps': 500,
      'kube-api-burst': 500,
    };
    this.controllerManager = child('kube-controller-manager', {
      ...asClient,
      controllers: CONTROLLERS[role],
      'cluster-signing-cert-file': caCert,
      'cluster-signing-key-file': caKey,
    });
    const forPods = {
      ...asClient,
      controllers: POD_CONTROLLERS.join(),
      // It creates this folder, by default under /usr.
      'flex-volume-plugin-dir': join(folder, 'volume-plugins'),
      // The binder tries again only this often, by default every 15 s.
      'pvclaimbinder-sync-period': '3s',
    };
    this.podPrograms = [
      child('kube-scheduler', asClient),
      child('kube-controller-manager', forPods, 'pod-controllers'),
    ];
  }

  async startApiServer(): Promise<void> {
    this.apiServer.start();
    await this.untilReady();
  }

  async untilReady(): Promise<void> {
    await until(`the API server (see ${this.apiServer.logPath})`, () => this.admin.client.request({ url: '/readyz' }));
  }

  get adminKubeconfig(): string {
    return readFileSync(this.admin.kubeconfigPath, 'utf8');
  }

  /** Patches and updates since the API server started, perhaps in an earlier test file. `apply` is not among them. */
  writesTo({ plural }: Resource): Promise<number> {
    return this.#sumOf(`apiserver_request_total{code="200".*,resource="${plural}".*verb="(?:PATCH|PUT)"`);
  }

  /** Those that are open now. */
  watchesOf(plural: string): Promise<number> {
    return this.#sumOf(`apiserver_longrunning_requests{.*,resource="${plural}".*verb="WATCH"`);
  }

  async #sumOf(series: string): Promise<number> {
    const metrics = await this.admin.client.request<string>({ url: '/metrics', headers: { Accept: 'text/plain' } });
    const samples = metrics.matchAll(new RegExp(`^${series}.* (\\d+)$`, 'gm'));
    return [...samples].reduce((sum, [, count]) => sum + Number(count), 0);
  }

  clientFor(identity: Identity): KubeClient {
    return new KubeClient({ server: this.url, tls: { ca: this.authority.identity.cert, ...identity } }, new Clock());
  }

  kubeconfigFor(credential: Identity | { token: string }, namespace?: string): string {
    const base64 = (text: string): string => Buffer.from(text).toString('base64');
    const cluster = { server: this.url, 'certificate-authority-data': base64(this.authority.identity.cert) };
    const user =
      'token' in credential
        ? credential
        : { 'client-certificate-data': base64(credential.cert), 'client-key-data': base64(credential.key) };
    return stringify({
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'sandbox',
      clusters: [{ name: 'sandbox', cluster }],
      users: [{ name: 'sandbox', user }],
      contexts: [{ name: 'sandbox', context: { cluster: 'sandbox', user: 'sandbox', namespace } }],
    });
  }

  writeFile(name: string, content: string): string {
    const path = join(this.#folder, name);
    writeFileSync(path, content, { mode: 0o600 });
    return path;
  }

  async stop(): Promise<void> {
    this.admin.client.close();
    const programs = [...this.podPrograms, this.controllerManager, this.apiServer, this.etcd];
    await Promise.all(programs.map((program) => program.stop()));
  }
}
