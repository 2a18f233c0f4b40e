import { KubeService } from '../../domain/load-balancers/kubernetes-service.ts';
import { Node } from '../../domain/nodes/node.ts';
import { KUBELET_SERVING, SigningRequest } from '../../domain/trust/signing-request.ts';
import { Claim, PersistentVolume, StorageClass } from '../../domain/volumes/objects.ts';
import type { Snapshot } from '../snapshot.ts';
import type { Examination } from './examination.ts';

/** A workload cluster's objects, read once for all checks. */
export interface Workload {
  /** The name of its Cluster. */
  name: string;
  nodes: Node[];
  services: KubeService[];
  persistentVolumes: PersistentVolume[];
  claims: Claim[];
  storageClasses: StorageClass[];
  signingRequests: SigningRequest[];
}

/** Undefined if it has never been up, or cannot be read. The latter is noted as a problem. */
export async function readWorkloadCluster(exam: Examination, snapshot: Snapshot): Promise<Workload | undefined> {
  const { cluster } = exam.objects;
  if (!cluster?.status?.initialization?.controlPlaneInitialized) return undefined;
  const { name } = cluster.metadata;
  return read(snapshot, name).catch((error: Error) => {
    const remedy = `check that this machine reaches the API server in Secret ${name}-kubeconfig`;
    exam.note('Workload cluster', 'problem', `It cannot be read. ${error.message}`, remedy);
    return undefined;
  });
}

async function read(snapshot: Snapshot, name: string): Promise<Workload> {
  const client = await snapshot.connectToWorkload(name);
  try {
    const [nodes, services, persistentVolumes, claims, storageClasses, signingRequests] = await Promise.all([
      client.list(Node),
      client.list(KubeService),
      client.list(PersistentVolume),
      client.list(Claim),
      client.list(StorageClass),
      client.list(SigningRequest, { fieldSelector: `spec.signerName=${KUBELET_SERVING}` }),
    ]);
    return { name, nodes, services, persistentVolumes, claims, storageClasses, signingRequests };
  } finally {
    client.close();
  }
}
