import { GROUP } from '../../../api/kind.ts';
import type { Written } from '../../harness/kubernetes/kube.ts';

// The parts of a CAPH installation that matter to a take-over, under CAPH's names.

const labels = { 'cluster.x-k8s.io/provider': 'infrastructure-hetzner', 'clusterctl.cluster.x-k8s.io': '' };
const service = { namespace: 'caph-system', name: 'caph-webhook-service' };
const podLabels = { 'control-plane': 'caph-controller-manager', 'cluster.x-k8s.io/provider': 'infrastructure-hetzner' };

function namespaced(apiVersion: string, kind: string, name: string, spec?: object): Written {
  return { apiVersion, kind, metadata: { name, namespace: service.namespace, labels }, spec };
}

function asInstalled(crd: Written): Written {
  const conversion = { strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1'], clientConfig: { service } } };
  const metadata = { name: crd.metadata.name, labels: { ...labels, 'cluster.x-k8s.io/v1beta1': 'v1beta1' } };
  return { ...crd, metadata, spec: { ...(crd.spec as object), conversion } };
}

export function componentsAround(crds: Written[]): Written[] {
  const container = { name: 'manager', image: 'example.com/caph:v1.1.8', command: ['/manager'] };
  return [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: service.namespace, labels } },
    ...crds.map(asInstalled),
    namespaced('v1', 'ServiceAccount', 'caph-controller-manager'),
    namespaced('v1', 'Service', service.name, { ports: [{ port: 443 }], selector: podLabels }),
    namespaced('cert-manager.io/v1', 'Issuer', 'caph-selfsigned-issuer', { selfSigned: {} }),
    namespaced('apps/v1', 'Deployment', 'caph-controller-manager', {
      selector: { matchLabels: podLabels },
      template: { metadata: { labels: podLabels }, spec: { containers: [container] } },
    }),
  ];
}

export const CAPH_WEBHOOKS: Written[] = ['Mutating', 'Validating'].map((kind) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: `${kind}WebhookConfiguration`,
  metadata: { name: `caph-${kind.toLowerCase()}-webhook-configuration`, labels },
  webhooks: [
    {
      name: `${kind.toLowerCase()}.${GROUP}`,
      clientConfig: { service },
      rules: [{ apiGroups: [GROUP], apiVersions: ['*'], operations: ['CREATE', 'UPDATE'], resources: ['*'] }],
      failurePolicy: 'Fail',
      timeoutSeconds: 1,
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
    },
  ],
}));
