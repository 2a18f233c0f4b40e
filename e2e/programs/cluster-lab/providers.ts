import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { configureWebhooks, PROVIDERS, pretendCertManager } from '../../harness/cluster-api/real.ts';
import { Authority } from '../../harness/kubernetes/authority.ts';
import { OPERATOR_NAMESPACE } from '../../harness/kubernetes/install.ts';
import type { Kube } from '../../harness/kubernetes/kube.ts';
import { secret } from '../../harness/manifests.ts';
import type { Sandbox } from '../../harness/sandbox.ts';
import { until } from '../../harness/until.ts';
import { GATEWAY, MIRROR_NAME } from './addresses.ts';
import type { LabCluster } from './cluster.ts';

export const OPERATOR = 'caph-controller-manager';

interface Certificate {
  metadata: { namespace: string };
  spec: { secretName: string; dnsNames: string[] };
}

/** Does cert-manager's work. */
async function issueWebhookCertificates(admin: Kube): Promise<void> {
  const authority = await Authority.create();
  const listed = await admin.kubectl(['get', 'certificates', '--all-namespaces', '--output=json']);
  const certificates: Certificate[] = JSON.parse(listed).items;
  for (const { metadata, spec } of certificates.filter((one) => !one.metadata.namespace.startsWith('cert-manager'))) {
    const { cert, key } = await authority.issue('CN=webhook', spec.dnsNames);
    await admin.in(metadata.namespace).apply(secret(spec.secretName, { 'tls.crt': cert, 'tls.key': key }));
  }
  for (const provider of PROVIDERS) {
    // The API server may still be writing a new CRD's status.
    await until(
      'the webhooks',
      () => configureWebhooks(admin, provider, authority.identity.cert).then(() => true),
      300_000,
    );
  }
}

/** Gives a simulator an address on the lab's internet. It has a name, so that the operator needs DNS as at Hetzner. */
async function publish(sandbox: Sandbox, endpoint = ''): Promise<string> {
  const { hostname: host, port, pathname } = new URL(endpoint);
  const relay = createServer((client) => pipeline(client, connect({ host, port: Number(port) }), client, () => {}));
  await once(relay.listen(0, GATEWAY), 'listening');
  sandbox.onStop(() => relay.close());
  return `http://${MIRROR_NAME}:${(relay.address() as AddressInfo).port}${pathname.replace(/\/$/, '')}`;
}

/** Installs Cluster API and the operator in the workload cluster as the manual does, and waits for their pods. */
export async function installProviders(cluster: LabCluster): Promise<void> {
  const { workload, lab } = cluster;
  await pretendCertManager({ admin: workload });
  await cluster.follow('how-to/install', 'Install with clusterctl', { init: 'init --kubeconfig demo.kubeconfig' });
  await issueWebhookCertificates(workload);
  const endpoints = ['HCLOUD_ENDPOINT', 'ROBOT_ENDPOINT'].map(
    async (name) => `${name}=${await publish(lab.sandbox, lab.sandbox.operatorEnv[name])}`,
  );
  const operator = workload.in(OPERATOR_NAMESPACE);
  await operator.kubectl(['set', 'env', `deployment/${OPERATOR}`, ...(await Promise.all(endpoints))]);
  await operator.kubectl(['rollout', 'status', `deployment/${OPERATOR}`, '--timeout=10m']);
  await workload.kubectl([
    'wait',
    'deployments',
    '--all',
    '--all-namespaces',
    '--for=condition=Available',
    '--timeout=10m',
  ]);
}
