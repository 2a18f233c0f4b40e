import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { gzipSync } from 'node:zlib';
import type { KubeObject, Resource } from '../../../operator/objects.ts';
import type { ControlPlane } from '../kubernetes/control-plane.ts';
import type { Kube } from '../kubernetes/kube.ts';
import type { Sandbox } from '../sandbox.ts';
import { until } from '../until.ts';
import { CAPI_VERSION, fromBinDir, pretendCertManager, startController } from './real.ts';

// The real Cluster API Operator. Its webhook server listens on every interface, and it downloads a provider that has no
// `fetchConfig`, so start it only in a network namespace that has nothing but loopback.

export const CAPI_OPERATOR_DIR = process.env.CAPI_OPERATOR_DIR && resolve(process.env.CAPI_OPERATOR_DIR);
export const OPERATOR_API = 'operator.cluster.x-k8s.io/v1alpha2';

interface Deployment extends KubeObject {
  spec: { template: { spec: { containers: [{ image: string; args: string[] }] } } };
}
export const Deployment: Resource<Deployment> = { apiVersion: 'apps/v1', kind: 'Deployment', plural: 'deployments' };

export async function startClusterApiOperator(sandbox: Sandbox, plane: ControlPlane): Promise<void> {
  if (!CAPI_OPERATOR_DIR) throw new Error('CAPI_OPERATOR_DIR is not set');
  await pretendCertManager(plane);
  await plane.admin.kubectl(['create', `--filename=${join(CAPI_OPERATOR_DIR, 'operator-components.yaml')}`]);
  const installed = { label: 'capi-operator', selector: 'clusterctl.cluster.x-k8s.io/core=capi-operator' };
  await startController(sandbox, plane, installed, [join(CAPI_OPERATOR_DIR, 'manager'), '--profiler-address=']);
  const probe = JSON.stringify({ apiVersion: OPERATOR_API, kind: 'CoreProvider', metadata: { name: 'probe' } });
  await until('its webhooks', () => plane.admin.kubectl(['create', '--dry-run=server', '--filename=-'], probe));
}

/** Has the Operator install Cluster API from CAPI_BIN_DIR. Its controller does not run. */
export async function installCoreProvider({ admin }: ControlPlane): Promise<void> {
  const system = admin.in('capi-system');
  const labels = { 'provider-components': 'cluster-api' };
  await system.apply(
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: system.namespace } },
    {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: CAPI_VERSION, labels, annotations: { 'provider.cluster.x-k8s.io/compressed': 'true' } },
      data: { metadata: readFileSync(fromBinDir('metadata.yaml'), 'utf8') },
      binaryData: { components: gzipSync(readFileSync(fromBinDir('core-components.yaml'))).toString('base64') },
    },
    {
      apiVersion: OPERATOR_API,
      kind: 'CoreProvider',
      metadata: { name: 'cluster-api' },
      spec: { version: CAPI_VERSION, fetchConfig: { selector: { matchLabels: labels } } },
    },
  );
  await system.kubectl(['wait', '--for=condition=ProviderInstalled', '--timeout=3m', 'coreprovider/cluster-api']);
  await pretendAvailable(system, 'capi-controller-manager');
}

/** The Operator calls a provider ready once its Deployment says this. */
export async function pretendAvailable(kube: Kube, name: string): Promise<void> {
  await kube.patch(Deployment, name, { status: { conditions: [{ type: 'Available', status: 'True' }] } }, 'status');
}
