import { crdOf } from '../../../api/crd.ts';
import { KINDS } from '../../../api/kinds.ts';
import { CORE_CRDS } from '../cluster-api/crds.ts';
import { until } from '../until.ts';
import type { ControlPlane } from './control-plane.ts';
import type { Written } from './kube.ts';

export const OPERATOR_NAMESPACE = 'caph-system';

type Crd = Written & { spec: { group: string; versions: [{ name: string }]; names: { kind: string; plural: string } } };

/** The provider's CRDs and our RBAC, with the kinds that the stand-in for Cluster API needs. */
export async function installProvider({ admin }: ControlPlane, ours = KINDS.map(crdOf) as Written[]): Promise<void> {
  const crds = [...CORE_CRDS, ...ours] as Crd[];
  const url = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
  await Promise.all(crds.map((data) => admin.client.request({ method: 'POST', url, data })));
  await admin.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: OPERATOR_NAMESPACE } });
  await admin.kubectl(['create', '--validate=false', '--filename=config/rbac']);
  for (const { spec } of crds) {
    const served = { url: `/apis/${spec.group}/${spec.versions[0].name}/${spec.names.plural}` };
    await until(`the CRD of ${spec.names.kind}`, () => admin.client.request(served));
  }
}
