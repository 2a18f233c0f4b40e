import 'reflect-metadata';
import { randomUUID } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import { hasCode, type KubeClient } from '../../../operator/client.ts';
import type { KubeObject, Manifest, Resource } from '../../../operator/objects.ts';
import { until } from '../until.ts';
import { alternativeNames, ECDSA_P256, generateKeys } from './authority.ts';
import type { ControlPlane } from './control-plane.ts';

export const UNINITIALIZED_TAINT = 'node.cloudprovider.kubernetes.io/uninitialized';

export interface NodeObject extends KubeObject {
  spec?: { providerID?: string; podCIDR?: string; taints?: { key: string; value?: string; effect: string }[] };
  status?: {
    addresses?: { type: string; address: string }[];
    volumesInUse?: string[];
    volumesAttached?: { name: string }[];
  };
}
export const NodeObject: Resource<NodeObject> = {
  apiVersion: 'v1',
  kind: 'Node',
  plural: 'nodes',
  clusterScoped: true,
};

export interface SigningRequest extends KubeObject {
  spec: { request: string; signerName: string; usages: string[]; username?: string };
  status?: { certificate?: string; conditions?: { type: string; reason: string; message: string }[] };
}
export const SigningRequest: Resource<SigningRequest> = {
  apiVersion: 'certificates.k8s.io/v1',
  kind: 'CertificateSigningRequest',
  plural: 'certificatesigningrequests',
  clusterScoped: true,
};

/** The same request with line ends after its PEM block, which the API server lets pass. */
export function padded({ metadata, spec }: Manifest<SigningRequest>, bytes: number): Manifest<SigningRequest> {
  return { metadata, spec: spec && { ...spec, request: btoa(atob(spec.request).padEnd(bytes, '\n')) } };
}

/** What a kubelet does with the API server, under its own client certificate. */
export class Kubelet {
  readonly name: string;
  readonly client: KubeClient;

  static async connect(plane: ControlPlane, name: string): Promise<Kubelet> {
    return new Kubelet(name, plane.clientFor(await plane.authority.issue(`O=system:nodes, CN=system:node:${name}`)));
  }

  private constructor(name: string, client: KubeClient) {
    this.name = name;
    this.client = client;
  }

  /** Creates its Node if there is none, and reports it ready, freshly booted, with these addresses. */
  async register(addresses: string[], providerID?: string): Promise<void> {
    await this.client.create(NodeObject, { metadata: { name: this.name }, spec: { providerID } }).catch((error) => {
      if (!hasCode(error, 409)) throw error;
    });
    await this.#reportReady(addresses);
  }

  async #reportReady(addresses?: string[]): Promise<void> {
    const status = {
      addresses: addresses?.map((address) => ({ type: 'InternalIP', address })),
      conditions: [
        { type: 'Ready', status: 'True', lastHeartbeatTime: new Date().toISOString() },
        ...['MemoryPressure', 'DiskPressure', 'PIDPressure'].map((type) => ({ type, status: 'False' })),
      ],
      nodeInfo: { bootID: randomUUID() },
    };
    await this.client.patch(NodeObject, { name: this.name }, { status }, 'status');
  }

  /** As with `--cloud-provider=external`: it names no address, and waits to be initialised. */
  async registerUninitialized(nodeIP?: string, providerID?: string): Promise<void> {
    const annotations = nodeIP ? { 'alpha.kubernetes.io/provided-node-ip': nodeIP } : undefined;
    const taints = [{ key: UNINITIALIZED_TAINT, value: 'true', effect: 'NoSchedule' }];
    await this.client.create(NodeObject, { metadata: { name: this.name, annotations }, spec: { providerID, taints } });
    await this.#reportReady();
  }

  /** Registers uninitialised, and asks for a certificate for the addresses that the cloud provider then gives it. */
  async joinUninitialized(nodeIP?: string): Promise<void> {
    await this.registerUninitialized(nodeIP);
    const { status } = await until(`Node ${this.name} to be initialised`, async () => {
      const node = await this.client.get(NodeObject, { name: this.name });
      return !node?.spec?.taints?.some(({ key }) => key === UNINITIALIZED_TAINT) && node;
    });
    await this.requestCertificate(
      status?.addresses?.flatMap(({ type, address }) => (type === 'Hostname' ? [] : address)) ?? [],
    );
  }

  /** Files a request for its own name and for these addresses or further names. Resolves to the CSR's name. */
  async requestCertificate(names: string[], csrName = `csr-${randomUUID().slice(0, 8)}`): Promise<string> {
    await this.client.create(SigningRequest, await this.signingRequest(names, csrName));
    return csrName;
  }

  async signingRequest(names: string[], csrName: string): Promise<Manifest<SigningRequest>> {
    const request = await x509.Pkcs10CertificateRequestGenerator.create({
      name: `O=system:nodes, CN=system:node:${this.name}`,
      keys: await generateKeys(),
      signingAlgorithm: ECDSA_P256,
      extensions: [alternativeNames([this.name, ...names])],
    });
    return {
      metadata: { name: csrName },
      spec: {
        request: Buffer.from(request.toString('pem')).toString('base64'),
        signerName: 'kubernetes.io/kubelet-serving',
        usages: ['digital signature', 'server auth'],
      },
    };
  }
}

export interface BootedNode {
  name: string;
  /** Those that its system really has, the private one last. */
  addresses: string[];
}

/** What a kubelet does when its server has booted. */
export async function joinCluster(
  plane: ControlPlane,
  { name, addresses }: BootedNode,
  isUninitialized = false,
): Promise<void> {
  const kubelet = await Kubelet.connect(plane, name);
  try {
    if (isUninitialized) return await kubelet.joinUninitialized(addresses.at(-1));
    await kubelet.register(addresses);
    await kubelet.requestCertificate(addresses);
  } finally {
    kubelet.client.close();
  }
}
