import { execFile } from 'node:child_process';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { stringify } from 'yaml';
import type { KubeClient } from '../../../operator/client.ts';
import { type Condition, conditionOf } from '../../../operator/conditions.ts';
import { Event } from '../../../operator/events.ts';
import type { KubeObject, Resource } from '../../../operator/objects.ts';
import type { Reconciled } from '../../../operator/scope.ts';
import { until } from '../until.ts';

/** An object as a user writes it. */
export interface Written {
  apiVersion: string;
  kind: string;
  metadata: { name: string; [field: string]: unknown };
  [field: string]: unknown;
}

const CRD: Resource<Reconciled> = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
  clusterScoped: true,
};
const CLUSTER_SCOPED = ['Namespace', 'CSIDriver', 'CSINode', 'PersistentVolume', 'StorageClass', 'VolumeAttachment'];
const OFTEN_WRITTEN = ['HetznerCluster', 'HetznerBareMetalHost', 'HetznerBareMetalMachine'];

/** An administrator's hands on one namespace of one cluster. */
export class Kube {
  readonly client: KubeClient;
  readonly kubeconfigPath: string;
  readonly namespace: string;
  /** They cost the API server a third of each write. Without them, a later `apply` removes no field. */
  keepsManagedFields = false;

  constructor(client: KubeClient, kubeconfigPath: string, namespace = 'default') {
    this.client = client;
    this.kubeconfigPath = kubeconfigPath;
    this.namespace = namespace;
  }

  in(namespace: string): Kube {
    return new Kube(this.client, this.kubeconfigPath, namespace);
  }

  /** Real kubectl. Resolves to its output, and rejects with its error text. */
  async kubectl(args: string[], input?: string): Promise<string> {
    const scope = this.namespace === 'default' ? [] : [`--namespace=${this.namespace}`];
    const cache = `--cache-dir=${join(dirname(this.kubeconfigPath), 'kubectl-cache')}`;
    const env = { PATH: process.env.PATH, KUBECONFIG: this.kubeconfigPath };
    const running = promisify(execFile)('kubectl', [cache, ...scope, ...args], { env, maxBuffer: 2 ** 28 });
    running.child.stdin?.on('error', () => {}).end(input);
    return (await running).stdout;
  }

  /** Server-side apply with strict field checks, one object after another. Far cheaper than kubectl. */
  async apply(...objects: (Written | Written[])[]): Promise<void> {
    for (const object of objects.flat()) {
      const root = object.apiVersion.includes('/') ? 'apis' : 'api';
      const scope = CLUSTER_SCOPED.includes(object.kind) ? '' : `namespaces/${this.namespace}/`;
      const { apiVersion, kind, metadata } = object;
      const plural = `${kind.toLowerCase().replace(/s$/, 'se')}s`;
      await this.client.request({
        method: 'PATCH',
        url: `/${root}/${apiVersion}/${scope}${plural}/${metadata.name}`,
        params: { fieldManager: 'sandbox', force: true, fieldValidation: 'Strict' },
        headers: { 'Content-Type': 'application/apply-patch+yaml' },
        data: stringify(object, { version: '1.1', aliasDuplicateObjects: false }),
      });
      if (!this.keepsManagedFields && OFTEN_WRITTEN.includes(kind)) {
        await this.patch({ apiVersion, kind, plural }, metadata.name, { metadata: { managedFields: [{}] } });
      }
    }
  }

  find<T extends KubeObject>(resource: Resource<T>, name: string): Promise<T | undefined> {
    return this.client.get(resource, { namespace: this.namespace, name });
  }

  async get<T extends KubeObject>(resource: Resource<T>, name: string): Promise<T> {
    const object = await this.find(resource, name);
    if (!object) throw new Error(`${resource.kind} ${name} does not exist`);
    return object;
  }

  list<T extends KubeObject>(resource: Resource<T>): Promise<T[]> {
    return this.client.list(resource, { namespace: this.namespace });
  }

  /** A JSON merge patch. */
  patch<T extends KubeObject>(resource: Resource<T>, name: string, patch: object, subresource?: string): Promise<T> {
    return this.client.patch(resource, { namespace: this.namespace, name }, patch, subresource);
  }

  /** Null removes the annotation. */
  async annotate(resource: Resource, name: string, key: string, value: string | null = ''): Promise<void> {
    await this.patch(resource, name, { metadata: { annotations: { [key]: value } } });
  }

  /** Starts the deletion, and does not wait for it. */
  delete(resource: Resource, name: string): Promise<void> {
    return this.client.delete(resource, { namespace: this.namespace, name });
  }

  /** One entry for each time that an Event was sent, so a repeat that only raised its `count` shows too. */
  async events(reason?: string, objectName?: string): Promise<Event[]> {
    return (await this.list(Event))
      .filter(
        (event) => (!reason || event.reason === reason) && (!objectName || event.involvedObject.name === objectName),
      )
      .flatMap((event) => Array<Event>(event.count || 1).fill(event));
  }

  /** `kubectl wait` fails on a CRD that is so new that its conditions are null. */
  async untilCrdsEstablished(): Promise<void> {
    const isEstablished = (crd: Reconciled): boolean => conditionOf(crd, 'Established')?.status === 'True';
    await until('the CRDs', async () => (await this.client.list(CRD)).every(isEstablished));
  }

  untilEvent(reason: string, objectName?: string): Promise<Event> {
    return until(`an Event ${reason}`, async () => (await this.events(reason, objectName))[0]);
  }

  until<T extends KubeObject>(resource: Resource<T>, name: string, holds: (object: T) => unknown): Promise<T> {
    return until(`${resource.kind} ${this.namespace}/${name}`, async () => {
      const object = await this.get(resource, name);
      if (holds(object)) return object;
      throw new Error(`its status is ${JSON.stringify((object as Reconciled).status)}`);
    });
  }

  /** Waits for a condition to have this reason, for the object's current generation. */
  async untilReason(resource: Resource<Reconciled>, name: string, reason: string, type = 'Ready'): Promise<Condition> {
    const current = (object: Reconciled): Condition | undefined => {
      const condition = conditionOf(object, type);
      return condition?.observedGeneration === object.metadata.generation ? condition : undefined;
    };
    return current(await this.until(resource, name, (object) => current(object)?.reason === reason)) as Condition;
  }

  untilReady<T extends Reconciled>(resource: Resource<T>, name: string): Promise<T> {
    return this.until(resource, name, (object) => {
      const ready = conditionOf(object, 'Ready');
      return ready?.status === 'True' && ready.observedGeneration === object.metadata.generation;
    });
  }

  async untilGone(resource: Resource, name: string): Promise<void> {
    await until(`${resource.kind} ${this.namespace}/${name} to go`, async () => {
      const object: Reconciled | undefined = await this.find(resource, name);
      if (!object) return true;
      throw new Error(`it has ${JSON.stringify({ finalizers: object.metadata.finalizers, status: object.status })}`);
    });
  }
}
