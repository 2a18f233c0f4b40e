// docs/reference/remediation.md, with Cluster API's real MachineHealthCheck and MachineSet controllers.
import assert from 'node:assert/strict';
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HCloudRemediation } from '../../../api/hcloud-remediation.ts';
import { HCloudRemediationTemplate } from '../../../api/hcloud-remediation-template.ts';
import { GROUP } from '../../../api/kind.ts';
import { CLUSTER_NAME_LABEL } from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { pretendCertManager, startClusterApi, writeRepositories } from '../../harness/cluster-api/real.ts';
import type { ControlPlane } from '../../harness/kubernetes/control-plane.ts';
import type { Kube, Written } from '../../harness/kubernetes/kube.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER, cloudMachine, cluster, infrastructure, secret } from '../../harness/manifests.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import { say, Terminal } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';

const sandbox = new Sandbox();
const terminal = new Terminal(join(sandbox.surroundings.folder, 'home'));
const POOL = { pool: 'workers' };

async function install(plane: ControlPlane): Promise<void> {
  await pretendCertManager(plane);
  await terminal.use(plane).follow('how-to/create-from-a-flavour', 'Install the provider');
  await startClusterApi(sandbox, plane);
}

function checkedPool(): Written[] {
  const inCluster = (kind: string, spec: object): Written => ({
    apiVersion: Machine.apiVersion,
    kind,
    metadata: { name: 'workers' },
    spec: { clusterName: CLUSTER, selector: { matchLabels: POOL }, ...spec },
  });
  const infrastructureRef = { apiGroup: GROUP, kind: 'HCloudMachineTemplate', name: 'workers' };
  const spec = { clusterName: CLUSTER, bootstrap: { dataSecretName: 'control-plane-bootstrap' }, infrastructureRef };
  const { apiVersion, kind } = HCloudRemediationTemplate;
  return [
    infrastructure('HCloudMachineTemplate', 'workers', {
      template: { spec: { type: 'cx23', imageName: 'ubuntu-24.04' } },
    }),
    infrastructure(kind, 'reboot', { template: { spec: { strategy: { retryLimit: 1, timeout: '30s' } } } }),
    inCluster('MachineDeployment', { replicas: 1, template: { metadata: { labels: POOL }, spec } }),
    inCluster('MachineHealthCheck', {
      checks: {
        nodeStartupTimeoutSeconds: 0,
        unhealthyNodeConditions: [{ type: 'Ready', status: 'Unknown', timeoutSeconds: 0 }],
      },
      remediation: { templateRef: { apiVersion, kind, name: 'reboot' } },
    }),
  ];
}

/** Resolves to the name of the pool's healthy Machine. */
function untilWorker(kube: Kube, except?: string): Promise<string> {
  return until('a healthy worker', async () => {
    const healthy = (await kube.list(Machine)).filter((it) => conditionOf(it, 'NodeReady')?.status === 'True');
    return healthy.find(({ metadata }) => metadata.labels?.pool && metadata.name !== except)?.metadata.name;
  });
}

async function silence(name: string): Promise<void> {
  const status = { conditions: [{ type: 'Ready', status: 'Unknown' }] };
  await sandbox.workload.admin.client.patch(NodeObject, { name }, { status }, 'status');
}

try {
  await writeRepositories(join(terminal.folder, 'out'));
  await sandbox.start({ install, hasWorkloadCluster: true, collectsGarbage: true });
  const tenant = await sandbox.addTenant('default');
  const { kube, cloud } = tenant;
  const reboots = (): number => cloud.requests(/\/actions\/(reboot|reset)$/).length;
  const kubeconfig = { value: readFileSync(sandbox.workload.admin.kubeconfigPath, 'utf8') };
  sandbox.bootCloudServersAsNodes(tenant);
  await kube.apply(
    secret(`${CLUSTER}-kubeconfig`, kubeconfig, { labels: { [CLUSTER_NAME_LABEL]: CLUSTER } }),
    cluster(),
    cloudMachine('control-plane', {}, { isControlPlane: true }),
    checkedPool(),
  );
  await kube.kubectl(['label', 'secret', 'control-plane-bootstrap', 'clusterctl.cluster.x-k8s.io/move=']);

  say('A reboot recovers the node, and its machine is kept');
  const first = await untilWorker(kube);
  await silence(first);
  await kube.until(HCloudMachine, first, ({ status }) => status?.lastRemediatedAt);
  await kube.untilGone(HCloudRemediation, first);
  assert.deepEqual([await untilWorker(kube), reboots()], [first, 1]);

  say('It fails again within the cooldown, and is replaced');
  await silence(first);
  await kube.untilGone(Machine, first);
  const second = await untilWorker(kube, first);
  assert.equal(reboots(), 1);

  say('The next one stays down, is moved after its reboot, and is replaced with no second reboot');
  const target = await sandbox.startManagement('target', { install, collectsGarbage: true });
  await sandbox.launchOperator({ env: { KUBECONFIG: await sandbox.operatorKubeconfig(target) } });
  cpSync(target.admin.kubeconfigPath, join(terminal.folder, 'target.kubeconfig'));
  const { onBoot } = cloud.servers;
  cloud.servers.onBoot = (server) => server.name === second || onBoot?.(server);
  await silence(second);
  await kube.untilReason(HCloudRemediation, second, 'WaitingForNode');
  await terminal.use(sandbox.management).type('kubectl get hcr\nclusterctl move --to-kubeconfig target.kubeconfig');
  await target.admin.get(HCloudRemediationTemplate, 'reboot');
  await target.admin.get(HCloudRemediation, second);
  await target.admin.untilGone(Machine, second);
  await untilWorker(target.admin, second);
  await target.admin.untilGone(HCloudRemediation, second);
  assert.deepEqual([reboots(), cloud.servers.list.length], [2, 2]);
  await terminal.use(target).type('kubectl get machines');
} finally {
  await sandbox.stop();
}
