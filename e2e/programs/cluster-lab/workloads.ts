import type { KubeObject, Resource } from '../../../operator/objects.ts';
import type { SimulatedLoadBalancer } from '../../harness/cloud/model.ts';
import type { Written } from '../../harness/kubernetes/kube.ts';
import type { LabCluster } from './cluster.ts';
import { IMAGE_REPOSITORY } from './mirror.ts';

export interface Pod extends KubeObject {
  spec: { nodeName: string };
  status: { podIP: string; conditions?: { type: string; status: string }[] };
}
const Pod: Resource<Pod> = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };

/** guest/pod/usr/local/bin/web, as a careful user would run it: it serves on until its endpoint has gone. */
function podsOf(app: string, spec: object = {}, volumeMounts: object[] = []): object {
  const container = {
    name: 'web',
    image: `${IMAGE_REPOSITORY}/web:1`,
    readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 3, timeoutSeconds: 5 },
    lifecycle: { preStop: { sleep: { seconds: 5 } } },
    volumeMounts,
  };
  return {
    selector: { matchLabels: { app } },
    template: { metadata: { labels: { app } }, spec: { containers: [container], ...spec } },
  };
}

export function deployment(app: string, replicas: number): Written {
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: app }, spec: { replicas, ...podsOf(app) } };
}

/** One pod, with a claim of the default StorageClass. */
export function statefulSet(app: string, mountPath: string): Written {
  const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '10Gi' } } };
  const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: claim }];
  const spec = { ...podsOf(app, {}, [{ name: 'data', mountPath }]), serviceName: app, volumeClaimTemplates };
  return { apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name: app }, spec };
}

export function service(name: string, app: string, spec: object = {}, annotations: object = {}): Written {
  const defaults = { type: 'LoadBalancer', selector: { app }, ports: [{ port: 80, targetPort: 8080 }] };
  const prefixed = Object.entries(annotations).map(([key, value]) => [`load-balancer.hetzner.cloud/${key}`, value]);
  const metadata = { name, annotations: Object.fromEntries(prefixed) };
  return { apiVersion: 'v1', kind: 'Service', metadata, spec: { ...defaults, ...spec } };
}

export function untilPods(cluster: LabCluster, app: string, count: number): Promise<Pod[]> {
  return untilPodsOf(cluster, { namespace: 'default', labelSelector: `app=${app}` }, count);
}

export function untilPodsOf(
  cluster: LabCluster,
  query: { namespace: string; labelSelector: string },
  count: number,
): Promise<Pod[]> {
  const isReady = ({ metadata, status }: Pod): unknown =>
    !metadata.deletionTimestamp && status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
  return cluster.until(`${count} Ready pods with ${query.labelSelector}`, async () => {
    const pods = await cluster.workload.client.list(Pod, query);
    return pods.length === count && pods.every(isReady) && pods;
  });
}

/** One pod on each Node, control planes included. */
export async function podOnEachNode(cluster: LabCluster): Promise<Pod[]> {
  const app = 'everywhere';
  const spec = podsOf(app, { tolerations: [{ key: 'node-role.kubernetes.io/control-plane' }] });
  await cluster.workload.apply({ apiVersion: 'apps/v1', kind: 'DaemonSet', metadata: { name: app }, spec });
  return untilPods(cluster, app, (await cluster.nodes()).length);
}

export function inPod(cluster: LabCluster, { metadata }: Pod, script: string): Promise<string> {
  return cluster.kubectl('exec', metadata.name, '--', 'sh', '-ec', script);
}

export interface Exposed {
  url: string;
  loadBalancer: SimulatedLoadBalancer;
}

/** Until the Service's load balancer has this many healthy targets. The URL is from the Service's status. */
export async function untilExposed(cluster: LabCluster, name: string, healthyCount: number): Promise<Exposed> {
  const path = '--output=jsonpath={.status.loadBalancer.ingress[0].ip}';
  const address = await cluster.until(`an address for ${name}`, () => cluster.kubectl('get', 'service', name, path));
  const loadBalancer = cluster.tenant.cloud.loadBalancers.list.find(({ public_net, private_net }) =>
    [public_net.ipv4.ip, private_net[0]?.ip].includes(address),
  );
  if (!loadBalancer) throw new Error(`No load balancer has ${address}, the address of the Service ${name}`);
  const isHealthy = async (): Promise<boolean> => {
    const health = await cluster.lab.hetzner.loadBalancers.healthOf(loadBalancer, 80);
    if ([...health.values()].filter(Boolean).length === healthyCount) return true;
    throw new Error(`their health is ${JSON.stringify([...health])}`);
  };
  await cluster.until(`${healthyCount} healthy targets of ${name}`, isHealthy, 5);
  return { url: `http://${address}/`, loadBalancer };
}
