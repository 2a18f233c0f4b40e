// Usage: takeover.ts kubectl|clusterctl. CAPH builds a cluster; the manual takes it over and gives it back.
import assert from 'node:assert/strict';
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parse, stringify } from 'yaml';
import { Cluster } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { CLUSTER_NAME_LABEL, HROBOT_PROVIDER_ID_ANNOTATION } from '../../../api/names.ts';
import { type KubeObject, type Resource, Secret } from '../../../operator/objects.ts';
import { caphCrds, launchCaph } from '../../harness/caph.ts';
import type { Child } from '../../harness/child.ts';
import { CORE_CRDS } from '../../harness/cluster-api/crds.ts';
import { pretendCertManager, startClusterApi, writeRepositories } from '../../harness/cluster-api/real.ts';
import type { ControlPlane } from '../../harness/kubernetes/control-plane.ts';
import type { Written } from '../../harness/kubernetes/kube.ts';
import { CLUSTER, cloudMachine, cluster, host, hostName } from '../../harness/manifests.ts';
import { writeRelease } from '../../harness/release.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import type { LoggedRequest } from '../../harness/simulator.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { say, Terminal } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';
import { CAPH_WEBHOOKS, componentsAround } from './caph-components.ts';
import { addServerAsNode, leftAtHetzner, untilAllReady } from './platform.ts';

const usesClusterctl = process.argv[2] === 'clusterctl';
const sandbox = new Sandbox();
const terminal = new Terminal(join(sandbox.surroundings.folder, 'home'));
const caphComponents = join(terminal.folder, 'infrastructure-hetzner/v1.1.8/infrastructure-components.yaml');

const toYaml = (objects: Written[]): string =>
  objects.map((object) => `---\n${stringify(object, { version: '1.1', aliasDuplicateObjects: false })}`).join('');

async function installCaph(plane: ControlPlane): Promise<void> {
  const out = join(terminal.folder, 'out');
  mkdirSync(dirname(caphComponents), { recursive: true });
  writeFileSync(caphComponents, toYaml(componentsAround(caphCrds())));
  await pretendCertManager(plane);
  if (!usesClusterctl) {
    await writeRelease(out);
    await plane.admin.kubectl(['apply', '--filename=-', `--filename=${caphComponents}`], toYaml(CORE_CRDS));
    await plane.admin.untilCrdsEstablished();
    return sandbox.superviseStandIn(plane);
  }
  await writeRepositories(out);
  // In the user's own configuration, `hetzner` is CAPH.
  const configuration = parse(readFileSync(join(out, 'clusterctl.yaml'), 'utf8'));
  configuration.providers[0].url = caphComponents;
  mkdirSync(join(terminal.folder, '.config/cluster-api'), { recursive: true });
  writeFileSync(join(terminal.folder, '.config/cluster-api/clusterctl.yaml'), stringify(configuration));
  cpSync('config/metadata.yaml', join(dirname(caphComponents), 'metadata.yaml'));
  await terminal.use(plane).type('clusterctl init --infrastructure hetzner:v1.1.8');
  await startClusterApi(sandbox, plane);
}

function addCloudMachine({ kube }: Tenant, name: string): Promise<void> {
  const isControlPlane = name === 'control-plane';
  // CAPH's webhook would add publicNetwork.
  const spec = { publicNetwork: {}, placementGroupName: isControlPlane ? 'control-plane' : undefined };
  return kube.apply(cloudMachine(name, spec, { isControlPlane }));
}

async function buildWithCaph(tenant: Tenant): Promise<Child> {
  const { kube, cloud } = tenant;
  cloud.sshKeys.add('admin', tenant.osKey.public);
  // For any other image CAPH waits 140 s.
  for (const image of cloud.images.list) Object.assign(image, { rapid_deploy: true });
  sandbox.bootCloudServersAsNodes(tenant);
  const caph = await launchCaph(sandbox, ['--hcloudmachine-concurrency=3']);
  await kube.patch(Secret, `${CLUSTER}-kubeconfig`, { metadata: { labels: { [CLUSTER_NAME_LABEL]: CLUSTER } } });
  await kube.apply(
    cluster({
      controlPlaneEndpoint: { host: '', port: 443 },
      controlPlaneLoadBalancer: { region: 'fsn1' },
      hcloudNetwork: { enabled: true },
      hcloudPlacementGroups: [{ name: 'control-plane' }],
    }),
  );
  await kube.annotate(HetznerCluster, CLUSTER, HROBOT_PROVIDER_ID_ANNOTATION, 'true');
  await kube.patch(HetznerCluster, CLUSTER, { spec: { sshKeys: { hcloud: [{ name: 'admin' }] } } });
  const names = ['control-plane', 'worker-1', 'worker-2'];
  for (const name of names) await addCloudMachine(tenant, name);
  for (const name of names) await kube.until(HCloudMachine, name, ({ status }) => status?.ready);
  await until('the load balancer to have its target', () => cloud.loadBalancers.list[0]?.targets.length === 1);
  await terminal.type('kubectl get hetznerclusters,hcloudmachines');
  say(`At Hetzner: ${leftAtHetzner(tenant).join(', ')}`);
  return caph;
}

async function takeOver({ kube }: Tenant, caph: Child): Promise<Child> {
  await terminal.follow('how-to/take-over-from-caph', 'Back up');
  // No kubelet follows the Deployment here. CAPH ran without its webhooks, so they appear only as its leftovers.
  await caph.stop();
  await kube.kubectl(['create', '--filename=-'], toYaml(CAPH_WEBHOOKS));
  await until('the leftover webhooks to refuse writes', () =>
    kube.annotate(HetznerCluster, CLUSTER, 'tried', `${Date.now()}`).then(
      () => false,
      () => true,
    ),
  );
  if (usesClusterctl) await terminal.follow('how-to/take-over-from-caph', 'Switch with clusterctl');
  else await terminal.follow('how-to/take-over-from-caph', 'Switch with kubectl');
  const KUBECONFIG = await sandbox.operatorKubeconfig(sandbox.management);
  const operator = await sandbox.launchOperator({ env: { KUBECONFIG } });
  await terminal.follow('how-to/take-over-from-caph', 'Clear the conversion webhook');
  await terminal.follow('how-to/take-over-from-caph', 'Check');
  await untilAllReady(kube);
  await kube.until(Cluster, CLUSTER, ({ status }) => status?.initialization?.infrastructureProvisioned);
  return operator;
}

/** Only CAPH writes this list. */
type SeenByCaph = KubeObject & { status?: { v1beta2?: { conditions?: { type: string; status: string }[] } } };

function isReadyUnderCaph(object: SeenByCaph): unknown {
  return object.status?.v1beta2?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
}

async function handBack({ kube }: Tenant, operator: Child): Promise<Child> {
  await operator.stop('SIGTERM');
  await terminal.follow('how-to/take-over-from-caph', 'Go back');
  if (usesClusterctl) await terminal.follow('how-to/take-over-from-caph', 'Install CAPH again');
  else await kube.kubectl(['apply', `--filename=${caphComponents}`]);
  const caph = await launchCaph(sandbox);
  const kinds: Resource<SeenByCaph>[] = [HetznerCluster, HCloudMachine, HetznerBareMetalMachine];
  for (const kind of kinds) {
    for (const { metadata } of await kube.list(kind)) await kube.until(kind, metadata.name, isReadyUnderCaph);
  }
  await terminal.type('kubectl get hetznerclusters,hcloudmachines,hetznerbaremetalmachines,hetznerbaremetalhosts');
  return caph;
}

/** A change of provider may add labels at Hetzner, and do nothing else. */
async function harmlessly(tenant: Tenant, change: () => Promise<Child>): Promise<Child> {
  const { kube, cloud, robot, servers } = tenant;
  const observe = async (): Promise<unknown> => ({
    resources: leftAtHetzner(tenant),
    providerIDs: [...(await kube.list(HCloudMachine)), ...(await kube.list(HetznerBareMetalMachine))].map(
      ({ spec }) => spec.providerID,
    ),
    robotWrites: robot.writes.map(({ line }) => line),
    histories: servers.map(({ history }) => [...history]),
  });
  const [before, writesBefore] = [await observe(), cloud.writes.length];
  const provider = await change();
  assert.deepEqual(await observe(), before);
  // CAPH attaches a server again if status.networkStatus lags, which Hetzner refuses.
  const isRepeatedAttach = ({ line, status }: LoggedRequest): boolean =>
    provider !== sandbox.operators.at(-1) && line.endsWith('/attach_to_network') && status >= 400;
  const writes = cloud.writes.slice(writesBefore).filter((write) => !isRepeatedAttach(write));
  for (const { line, method, body } of writes) {
    console.log(`  ${line} ${body}`);
    assert.deepEqual([method, Object.keys(JSON.parse(body || '{}'))], ['PUT', ['labels']]);
  }
  say(`${writes.length} writes to Hetzner, none of anything but labels. Nothing was created, deleted or rebooted`);
  return provider;
}

try {
  await sandbox.start({ install: installCaph, hasWorkloadCluster: true, collectsGarbage: true, operator: false });
  const tenant = await sandbox.addTenant('default');
  const { kube, cloud } = tenant;
  Object.assign(terminal.env, sandbox.operatorEnv);
  terminal.use(sandbox.management);

  say('CAPH 1.1.8 builds a cluster');
  const builder = await buildWithCaph(tenant);
  say('Take-over');
  const operator = await harmlessly(tenant, () => takeOver(tenant, builder));

  say('The cluster is ours to run: one worker goes, and a cloud and a dedicated one come');
  await terminal.type('kubectl delete machine worker-2');
  const { listing } = addServerAsNode(sandbox, tenant);
  await addCloudMachine(tenant, 'worker-3');
  await kube.apply(host(listing), tenant.bareMetalMachine('metal'));
  await untilAllReady(kube);
  assert.deepEqual(cloud.servers.list.map(({ name }) => name).sort(), ['control-plane', 'worker-1', 'worker-3']);

  say('The way back');
  const caph = await harmlessly(tenant, () => handBack(tenant, operator));
  say('A second take-over, now with a host as CAPH has stored it');
  await harmlessly(tenant, () => takeOver(tenant, caph));

  await terminal.type('kubectl delete cluster demo --timeout=5m');
  assert.deepEqual(leftAtHetzner(tenant), []);
  assert.equal((await kube.get(HetznerBareMetalHost, hostName(listing))).spec.consumerRef, undefined);
  say('Nothing that CAPH built is left at Hetzner, and the host is free');
} finally {
  await sandbox.stop();
}
