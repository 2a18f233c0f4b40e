import { afterAll, beforeAll } from '@jest/globals';
import { type Logger, pino } from 'pino';
import { type Connection, KubeClient } from '../../../operator/client.ts';
import type { Resource } from '../../../operator/objects.ts';
import type { Reconciled } from '../../../operator/scope.ts';
import { Clock } from '../../../time/clock.ts';
import type { ControlPlane } from '../../harness/kubernetes/control-plane.ts';
import type { Kube } from '../../harness/kubernetes/kube.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import { until } from '../../harness/until.ts';

export type Widget = Reconciled & { spec: Record<string, unknown>; status?: Record<string, unknown> };
export const Widget: Resource<Widget> = { apiVersion: 'example.com/v1', kind: 'Widget', plural: 'widgets' };

const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
const CRD = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'widgets.example.com' },
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind: Widget.kind, plural: Widget.plural },
    versions: [{ name: 'v1', served: true, storage: true, subresources: { status: {} }, schema }],
  },
};

/** A real API server with one made-up kind, for trying the runtime with no Hetzner in it. */
export class Workshop {
  readonly sandbox = new Sandbox();
  plane!: ControlPlane;
  #namespaces = 0;

  async start(): Promise<void> {
    this.plane = await this.sandbox.startControlPlane('management');
    const url = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
    await this.plane.admin.client.request({ method: 'POST', url, data: CRD });
    await until('Widgets', () => this.plane.admin.list(Widget));
  }

  async addNamespace(): Promise<Kube> {
    const name = `test-${++this.#namespaces}`;
    await this.plane.admin.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
    return this.plane.admin.in(name);
  }

  async connect(changes: Partial<Connection> = {}): Promise<KubeClient> {
    const { authority, url } = this.plane;
    const tls = { ca: authority.identity.cert, ...(await authority.issue('O=system:masters, CN=runtime')) };
    const client = new KubeClient({ server: url, tls, ...changes }, new Clock());
    this.sandbox.onStop(() => client.close());
    return client;
  }
}

export function useWorkshop(): Workshop {
  const workshop = new Workshop();
  beforeAll(() => workshop.start());
  afterAll(() => workshop.sandbox.stop());
  return workshop;
}

export function addWidget(kube: Kube, name: string, spec: Widget['spec'] = {}): Promise<Widget> {
  return kube.client.create(Widget, { metadata: { namespace: kube.namespace, name }, spec });
}

export function recordingLog(): { log: Logger; lines: string[] } {
  const lines: string[] = [];
  return { log: pino({}, { write: (line: string) => void lines.push(line) }), lines };
}
