// Usage: takeover.ts kubectl|clusterctl. CAPH builds a cluster; docs/migration.md takes it over, and gives it back.
import assert from 'node:assert/strict';
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parse, stringify } from 'yaml';
import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { caphCrds, launchCaph } from '../sandbox/caph.ts';
import { CORE_CRDS } from '../sandbox/cluster-api/crds.ts';
import { pretendCertManager, startClusterApi, writeRepositories } from '../sandbox/cluster-api/real.ts';
import type { ControlPlane } from '../sandbox/kubernetes/control-plane.ts';
import type { Written } from '../sandbox/kubernetes/kube.ts';
import { CLUSTER, cloudMachine, cluster } from '../sandbox/manifests.ts';
import { writeRelease } from '../sandbox/release.ts';
import { Sandbox } from '../sandbox/sandbox.ts';
import { say, Terminal } from '../sandbox/terminal.ts';
import { until } from '../sandbox/until.ts';
import { CAPH_WEBHOOKS, componentsAround } from './caph-components.ts';

const usesClusterctl = process.argv[2] === 'clusterctl';
const sandbox = new Sandbox();
const terminal = new Terminal(join(sandbox.surroundings.folder, 'home'));
const caphComponents = join(terminal.folder, 'infrastructure-hetzner/v1.1.8/infrastructure-components.yaml');
const MACHINES = ['control-plane', 'worker-1', 'worker-2'];

const toYaml = (objects: Written[]): string =>
  objects.map((object) => `---\n${stringify(object, { version: '1.1', aliasDuplicateObjects: false })}`).join('');

async function installCaph(plane: ControlPlane): Promise<void> {
  const out = join(terminal.folder, 'out');
  mkdirSync(dirname(caphComponents), { recursive: true });
  writeFileSync(caphComponents, toYaml(componentsAround(caphCrds())));
  await pretendCertManager(plane);
  if (!usesClusterctl) {
    await writeRelease(out);
    await plane.admin.kubectl(['create', '--filename=-', `--filename=${caphComponents}`], toYaml(CORE_CRDS));
    await plane.admin.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);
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

try {
  await sandbox.start({ install: installCaph, hasWorkloadCluster: true, collectsGarbage: true, operator: false });
  const { admin } = sandbox.management;
  const tenant = await sandbox.addTenant('default');
  const { kube, cloud } = tenant;
  Object.assign(terminal.env, sandbox.operatorEnv);
  terminal.use(sandbox.management);
  const resources = (): string[] =>
    [cloud.servers, cloud.networks, cloud.loadBalancers, cloud.placementGroups].flatMap(({ list }) =>
      list.map(({ id, name }) => `${name} (${id})`),
    );
  const addMachine = (name: string): Promise<void> => {
    const isControlPlane = name === 'control-plane';
    // CAPH's webhook would add publicNetwork.
    const spec = { publicNetwork: {}, placementGroupName: isControlPlane ? 'control-plane' : undefined };
    return kube.apply(cloudMachine(name, spec, { isControlPlane }));
  };
  const untilRunning = (name: string): Promise<unknown> =>
    kube.until(HCloudMachine, name, ({ status }) => status?.ready);
  const expectOnlyLabels = (since: number): void => {
    const writes = cloud.writes.slice(since);
    for (const { line, body } of writes) console.log(`  ${line} ${body}`);
    const others = writes.filter(
      ({ method, body }) => method !== 'PUT' || Object.keys(JSON.parse(body)).join() !== 'labels',
    );
    assert.deepEqual(
      [...others, ...tenant.robot.writes].map(({ line }) => line),
      [],
    );
    say(`${writes.length} writes to Hetzner, none of anything but labels`);
  };

  say('CAPH 1.1.8 builds a cluster');
  cloud.sshKeys.add('admin', tenant.osKey.public);
  // For any other image CAPH waits 140 s.
  for (const image of cloud.images.list) Object.assign(image, { rapid_deploy: true });
  sandbox.bootCloudServersAsNodes(tenant);
  let caph = await launchCaph(sandbox, ['--hcloudmachine-concurrency=3']);
  await kube.patch({ apiVersion: 'v1', kind: 'Secret', plural: 'secrets' }, 'demo-kubeconfig', {
    metadata: { labels: { 'cluster.x-k8s.io/cluster-name': CLUSTER } },
  });
  await kube.apply(
    cluster({
      controlPlaneEndpoint: { host: '', port: 443 },
      controlPlaneLoadBalancer: { region: 'fsn1' },
      hcloudNetwork: { enabled: true },
      hcloudPlacementGroups: [{ name: 'control-plane' }],
      sshKeys: { hcloud: [{ name: 'admin' }] },
    }),
  );
  for (const name of MACHINES) await addMachine(name);
  for (const name of MACHINES) await untilRunning(name);
  await until('the balancer to have its target', () => cloud.loadBalancers.list[0]?.targets.length === 1);
  await terminal.type('kubectl get hetznerclusters,hcloudmachines');
  const [built, writesByCaph] = [resources(), cloud.writes.length];
  const providerIDs = async (): Promise<unknown[]> =>
    (await kube.list(HCloudMachine)).map(({ spec }) => spec.providerID);
  const before = await providerIDs();
  say(`At Hetzner: ${built.join(', ')}`);

  say('Take-over');
  await terminal.follow('migration', 'Back up');
  // No kubelet follows the Deployment here. CAPH ran without its webhooks, so they appear only as its leftovers.
  await caph.stop();
  await admin.kubectl(['create', '--filename=-'], toYaml(CAPH_WEBHOOKS));
  await until('the leftover webhooks to refuse writes', () =>
    kube.annotate(HetznerCluster, CLUSTER, 'tried', `${Date.now()}`).then(
      () => false,
      () => true,
    ),
  );
  await terminal.follow('migration', usesClusterctl ? 'Switch with clusterctl' : 'Switch with kubectl');
  const operator = await sandbox.launchOperator({
    env: { KUBECONFIG: await sandbox.operatorKubeconfig(sandbox.management) },
  });
  await terminal.follow('migration', 'Clear the conversion webhook');
  await terminal.follow('migration', 'Check');
  await kube.untilReady(HetznerCluster, CLUSTER);
  for (const name of MACHINES) await kube.untilReady(HCloudMachine, name);
  await kube.until(Cluster, CLUSTER, ({ status }) => status?.initialization?.infrastructureProvisioned);
  assert.deepEqual([resources(), await providerIDs()], [built, before]);
  expectOnlyLabels(writesByCaph);

  say('The cluster is ours to run: one worker goes, and another comes');
  await terminal.type('kubectl delete machine worker-2');
  await addMachine('worker-3');
  await kube.untilReady(HCloudMachine, 'worker-3');
  assert.deepEqual(cloud.servers.list.map(({ name }) => name).sort(), ['control-plane', 'worker-1', 'worker-3']);

  say('The way back');
  const [handedBack, writesSoFar] = [resources(), cloud.writes.length];
  await operator.stop('SIGTERM');
  await terminal.follow('migration', 'Go back');
  if (usesClusterctl) await terminal.follow('migration', 'Install CAPH again');
  else await admin.kubectl(['apply', '--server-side', '--force-conflicts', `--filename=${caphComponents}`]);
  caph = await launchCaph(sandbox);
  const hasCaphSeen = ({ status }: HetznerCluster | HCloudMachine): unknown =>
    status?.v1beta2?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
  await kube.until(HetznerCluster, CLUSTER, ({ status }) => status?.ready && status.failureDomains && status.v1beta2);
  for (const name of ['control-plane', 'worker-1', 'worker-3']) await kube.until(HCloudMachine, name, hasCaphSeen);
  await terminal.type('kubectl get hetznerclusters,hcloudmachines');
  assert.deepEqual(resources(), handedBack);
  expectOnlyLabels(writesSoFar);
} finally {
  await sandbox.stop();
}
