import { HOST_ANNOTATION } from '../../api/names.ts';
import type { Written } from './kubernetes/kube.ts';
import type { ListedServer } from './robot/servers.ts';

// Objects as users write them. `spec` arguments replace whole top-level fields.

const CORE = 'cluster.x-k8s.io/v1beta2';
const GROUP = 'infrastructure.cluster.x-k8s.io';

export const CLUSTER = 'demo';
export const IMAGE_PATH = '/root/.oldroot/nfs/images/Ubuntu-2404-noble-amd64-base.tar.zst';
const SSH_SECRET_KEYS = { name: 'sshkey-name', publicKey: 'ssh-publickey', privateKey: 'ssh-privatekey' };

export const INSTALL_IMAGE = {
  image: { path: IMAGE_PATH },
  postInstallScript: 'apt-get install --yes cloud-init',
  partitions: [
    { mount: '/boot/efi', fileSystem: 'esp', size: '512M' },
    { mount: '/', fileSystem: 'ext4', size: 'all' },
  ],
};
export const SSH_SPEC = { secretRef: { name: 'os-ssh', key: SSH_SECRET_KEYS } };

export function infrastructure(kind: string, name: string, spec: object, metadata: object = {}): Written {
  return { apiVersion: `${GROUP}/v1beta1`, kind, metadata: { name, ...metadata }, spec };
}

export function secret(name: string, values: Record<string, string>, metadata: object = {}): Written {
  const data = Object.entries(values).map(([key, value]) => [key, Buffer.from(value).toString('base64')]);
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name, ...metadata }, data: Object.fromEntries(data) };
}

/** A Cluster and its HetznerCluster, of the same name. */
export function cluster(spec: object = {}, name: string = CLUSTER): Written[] {
  const infrastructureRef = { apiGroup: GROUP, kind: 'HetznerCluster', name };
  return [
    infrastructure('HetznerCluster', name, {
      controlPlaneRegions: ['fsn1'],
      controlPlaneEndpoint: { host: 'api.example.com', port: 6443 },
      hetznerSecretRef: { name: 'hetzner', key: { hcloudToken: 'hcloud' } },
      sshKeys: { robotRescueSecretRef: { name: 'rescue-ssh', key: SSH_SECRET_KEYS } },
      ...spec,
    }),
    { apiVersion: CORE, kind: 'Cluster', metadata: { name }, spec: { infrastructureRef } },
  ];
}

/** Tenants that share a workload cluster would replace each other's Secret there, and ask Hetzner before each time. */
export function sharingCluster(spec: object = {}, name?: string): Written[] {
  return cluster({ skipCreatingHetznerSecretInWorkloadCluster: true, ...spec }, name);
}

export interface MachineOptions {
  clusterName?: string;
  isControlPlane?: boolean;
  /** Its MachineDeployment. */
  deployment?: string;
  failureDomain?: string;
  version?: string;
  bootstrapData?: string;
}

/** In every sandbox's bootstrap data, so that a leak can be searched for. */
export const JOIN_TOKEN = 'abcdef.sandboxjointoken';

/** An infrastructure machine with its Machine and bootstrap Secret. */
export function withMachine(machine: Written, options: MachineOptions = {}): Written[] {
  const { clusterName = CLUSTER, isControlPlane, deployment, failureDomain, version } = options;
  const { bootstrapData = `#cloud-config\nruncmd:\n  - kubeadm join --token ${JOIN_TOKEN}\n` } = options;
  const { name } = machine.metadata;
  const labels = isControlPlane
    ? { 'cluster.x-k8s.io/control-plane': '' }
    : { 'cluster.x-k8s.io/deployment-name': deployment };
  const infrastructureRef = { apiGroup: GROUP, kind: machine.kind, name };
  const bootstrap = { dataSecretName: `${name}-bootstrap` };
  return [
    secret(bootstrap.dataSecretName, { value: bootstrapData }),
    machine,
    {
      apiVersion: CORE,
      kind: 'Machine',
      metadata: { name, labels },
      spec: { clusterName, bootstrap, infrastructureRef, failureDomain, version },
    },
  ];
}

/** The stand-in for Cluster API makes no Machines for it. */
export function machineDeployment(name: string, replicas: number, spec: object = {}): Written {
  return {
    apiVersion: CORE,
    kind: 'MachineDeployment',
    metadata: { name },
    spec: { clusterName: CLUSTER, replicas, ...spec },
  };
}

export function hostName({ number }: ListedServer): string {
  return `host-${number}`;
}

/** The world wide name of a simulated server's disk. */
export function wwnOf({ number }: ListedServer, index = 0): string {
  return `0x5000c5${String(number).padStart(8, '0')}0${index}`;
}

export function host(server: ListedServer, spec: object = {}, labels: object = {}): Written {
  const defaults = { serverID: server.number, rootDeviceHints: { wwn: wwnOf(server) } };
  return infrastructure('HetznerBareMetalHost', hostName(server), { ...defaults, ...spec }, { labels });
}

/** A host and its machine as CAPH 1.1.8 leaves them once provisioned. The node is called `bm-<name>`. */
export function provisionedByCaph(
  namespace: string,
  name: string,
  server: ListedServer,
  hostSpec: object = {},
): Written[] {
  const labels = { 'cluster.x-k8s.io/cluster-name': CLUSTER };
  const consumerRef = { apiVersion: `${GROUP}/v1beta1`, kind: 'HetznerBareMetalMachine', name, namespace };
  const status = {
    provisioningState: 'provisioned',
    hetznerClusterRef: CLUSTER,
    installImage: INSTALL_IMAGE,
    sshSpec: SSH_SPEC,
    userData: { name: `${name}-bootstrap`, namespace },
    ipv4: server.ipv4,
    ipv6: `${server.ipv6Net}1`,
    rebootTypes: server.resetTypes,
    hardwareDetails: { ramGB: 64, nics: [{ name: 'eth0', mac: '02:00:00:00:00:01', ip: `${server.ipv4}/26` }] },
  };
  const claimedHost = host(server, { consumerRef, status, ...hostSpec }, labels);
  claimedHost.metadata.finalizers = [`${GROUP}/hetznerbaremetalhost`];
  const spec = { installImage: INSTALL_IMAGE, sshSpec: SSH_SPEC, providerID: `hcloud://bm-${server.number}` };
  const metadata = {
    labels,
    annotations: { [HOST_ANNOTATION]: `${namespace}/${hostName(server)}` },
    finalizers: [`${GROUP}/hetznerbaremetalmachine`],
  };
  return [claimedHost, ...withMachine(infrastructure('HetznerBareMetalMachine', name, spec, metadata))];
}

/** An HCloudMachine with its Machine and bootstrap Secret. */
export function cloudMachine(name: string, spec: object = {}, options?: MachineOptions): Written[] {
  return withMachine(
    infrastructure('HCloudMachine', name, { type: 'cx23', imageName: 'ubuntu-24.04', ...spec }),
    options,
  );
}
