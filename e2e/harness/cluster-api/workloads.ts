import { type Cluster, Machine } from '../../../api/cluster-api.ts';
import { CLUSTER_NAME_LABEL } from '../../../api/names.ts';
import type { ControlPlane } from '../kubernetes/control-plane.ts';
import { secret } from '../manifests.ts';
import type { Sandbox } from '../sandbox.ts';

interface Workload {
  plane: ControlPlane;
  /** Of the Cluster that it serves. One that is lent has none until its Cluster comes. */
  uid?: string;
  isLent?: boolean;
}

/** Of an infrastructure machine. With no namespace, the name must be unique among all. */
export interface MachineName {
  name?: string;
  namespace?: string;
}

/** What `kubeadm init` leaves: an API server for each Cluster, and a new, empty one for a Cluster that is made again. */
export class Workloads {
  /** By namespace. Each is told of a new API server there. */
  readonly listeners = new Map<string, (clusterName: string, plane: ControlPlane) => void>();
  readonly #all = new Map<string, Workload>();
  readonly #sandbox: Sandbox;
  #startCount = 0;

  constructor(sandbox: Sandbox) {
    this.#sandbox = sandbox;
  }

  /** The first Cluster of this name gets an API server that runs already, and whose kubeconfig Secret exists. */
  lend(namespace: string, clusterName: string, plane: ControlPlane): void {
    this.#all.set(`${namespace}/${clusterName}`, { plane, isLent: true });
  }

  of(namespace: string | undefined, clusterName: string): ControlPlane | undefined {
    return this.#all.get(`${namespace}/${clusterName}`)?.plane;
  }

  /** The one that this machine joins. */
  async ofMachine({ name, namespace }: MachineName): Promise<ControlPlane | undefined> {
    const machines = await this.#sandbox.management.admin.client.list(Machine, { namespace });
    const machine = machines.find(({ spec }) => spec.infrastructureRef.name === name);
    return machine && this.of(machine.metadata.namespace, machine.spec.clusterName);
  }

  /** Stops the API server of each Cluster that has gone. One that is lent stays. */
  async keepOnly(clusters: Cluster[]): Promise<void> {
    for (const [key, { plane, uid, isLent }] of this.#all) {
      if (isLent || clusters.some(({ metadata }) => metadata.uid === uid)) continue;
      this.#all.delete(key);
      await plane.stop();
    }
  }

  /** Call it before a Cluster's first control plane is made. */
  async initialise({ metadata: { namespace, name, uid } }: Cluster): Promise<void> {
    const key = `${namespace}/${name}`;
    const former = this.#all.get(key);
    if (former && (former.uid ??= uid) === uid) return;

    const plane = await this.#sandbox.startControlPlane('workload', `workload-${name}-${this.#startCount++}`);
    plane.controllerManager.start();
    if (this.#sandbox.workload.podPrograms.some(({ isRunning }) => isRunning))
      for (const program of plane.podPrograms) program.start();
    const metadata = { labels: { [CLUSTER_NAME_LABEL]: name } };
    const kubeconfig = secret(`${name}-kubeconfig`, { value: plane.adminKubeconfig }, metadata);
    await this.#sandbox.management.admin.in(namespace).apply(kubeconfig);
    this.#all.set(key, { plane, uid });
    this.listeners.get(namespace)?.(name, plane);
  }
}
