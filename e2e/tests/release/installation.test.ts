import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { Cluster } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { DELETE_FOR_MOVE_ANNOTATION } from '../../../api/names.ts';
import { Child } from '../../harness/child.ts';
import { CORE_CRDS, schemalessCrd } from '../../harness/cluster-api/crds.ts';
import { NodeObject, UNINITIALIZED_TAINT } from '../../harness/kubernetes/kubelet.ts';
import { Pod } from '../../harness/kubernetes/storage.ts';
import { cluster, host } from '../../harness/manifests.ts';
import { RELEASE_IMAGE, VERSION, writeRelease } from '../../harness/release.ts';
import { repeat } from '../../harness/repeat.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import { Terminal } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';

// One installation by real Helm, from its first day to its last. The operator runs under the chart's RBAC.

let sandbox: Sandbox;
let terminal: Terminal;
const CHART = `out/infrastructure-hetzner/v${VERSION}/capi-hetzner-chart.tgz`;
let admin;
let system;

/** An earlier release has another image, and its hosts lack a column. */
const INSTALL_EARLIER = `
  tar -xzf ${CHART}
  sed -i 's/name: Consumer$/name: Earlier/' capi-hetzner/templates/crds.yaml
  sed -i 's/^image: .*/image: earlier/' capi-hetzner/values.yaml
  helm install capi-hetzner ./capi-hetzner --namespace caph-system --create-namespace`;

beforeAll(async () => {
  sandbox = new Sandbox();
  terminal = new Terminal(join(sandbox.surroundings.folder, 'home'));
  terminal.isQuiet = true;
  const install = async (plane) => {
    const crds = [...CORE_CRDS, schemalessCrd('operator.cluster.x-k8s.io/v1alpha2', 'InfrastructureProvider')];
    await Promise.all([
      plane.admin.kubectl(
        ['create', '--validate=false', '--filename=-'],
        crds.map((crd) => JSON.stringify(crd)).join('\n'),
      ),
      writeRelease(join(terminal.folder, 'out')),
    ]);
    await terminal.use(plane).type(INSTALL_EARLIER);
  };
  await sandbox.start({ install });
  [admin, system] = [sandbox.management.admin, sandbox.management.admin.in('caph-system')];
  Object.assign(terminal.env, sandbox.operatorEnv, { HCLOUD_TOKEN: (await sandbox.addTenant()).cloud.token });
  terminal.use(sandbox.management);
});
afterAll(() => sandbox.stop());

test('helm upgrade brings the new CRDs and image', async () => {
  await admin.apply(host({ number: 7 }));
  const columns = () => admin.kubectl(['get', 'hetznerbaremetalhosts']);
  expect(await columns()).toContain('EARLIER');
  await terminal.follow('how-to/install', 'Install with Helm');
  await until('the new column', async () => (await columns()).includes('CONSUMER'));
  expect(await system.kubectl(['get', 'deployments', '--output=wide'])).toContain(RELEASE_IMAGE);
});

const OWN_CLUSTER = { 'cluster.x-k8s.io/cluster-name': 'demo', 'cluster.x-k8s.io/cluster-namespace': 'default' };

/** A control plane that no cloud provider has seen yet. */
async function addNode(name) {
  const labels = { 'kubernetes.io/hostname': name, 'node-role.kubernetes.io/control-plane': '' };
  const status = { allocatable: { cpu: '2', memory: '4Gi', pods: '10' } };
  await admin.client.create(NodeObject, { metadata: { name, labels, annotations: OWN_CLUSTER }, status });
  const keys = [UNINITIALIZED_TAINT, 'node.cluster.x-k8s.io/uninitialized', 'node-role.kubernetes.io/control-plane'];
  await admin.patch(NodeObject, name, { spec: { taints: keys.map((key) => ({ key, effect: 'NoSchedule' })) } });
}

test('the replicas spread over uninitialized nodes, and a drain keeps one up unless there is only one node', async () => {
  const controllers = '--controllers=deployment,replicaset,disruption,namespace';
  const flags = [
    `--kubeconfig=${admin.kubeconfigPath}`,
    '--leader-elect=false',
    '--secure-port=0',
    '--kube-api-qps=500',
    controllers,
  ];
  const manager = new Child(['kube-controller-manager', ...flags], join(terminal.folder, 'controllers.log'));
  await Promise.all(['a', 'b'].map(addNode));
  sandbox.onStop(() => manager.stop());
  for (const program of [manager, sandbox.management.podPrograms[0]]) program.start();
  // The kubelets' part. The one real operator answers the probes of all pods.
  let canPull = true;
  repeat(sandbox, 'kubelets', async () => {
    const ready = {
      type: 'Ready',
      status: (await fetch(`${sandbox.operator.probesUrl}/readyz`)).ok ? 'True' : 'False',
    };
    for (const { metadata, spec, status } of await system.list(Pod)) {
      const url = `/api/v1/namespaces/caph-system/pods/${metadata.name}?gracePeriodSeconds=0`;
      if (metadata.deletionTimestamp) await admin.client.request({ method: 'DELETE', url });
      else if (spec.nodeName && (canPull || status.phase === 'Running'))
        await system.patch(Pod, metadata.name, { status: { phase: 'Running', conditions: [ready] } }, 'status');
    }
  });
  const running = async () => (await system.list(Pod)).filter(({ status }) => status.phase === 'Running');
  const untilOn = (...nodes) =>
    until(
      `pods on ${nodes.join()}`,
      async () =>
        (await running())
          .map(({ spec }) => spec.nodeName)
          .sort()
          .join() === nodes.join(),
    );
  const drain = (node) => admin.kubectl(['drain', node, '--timeout=2m']);
  await untilOn('a', 'b');

  canPull = false;
  await drain('a');
  const [{ metadata }] = await running();
  const data = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: metadata.name } };
  const url = `/api/v1/namespaces/caph-system/pods/${metadata.name}/eviction`;
  await expect(admin.client.request({ method: 'POST', url, data })).rejects.toThrow('disruption budget');

  canPull = true;
  await admin.delete(NodeObject, 'a');
  await untilOn('b', 'b');
  await drain('b');
  expect(await running()).toEqual([]);
  await admin.kubectl(['uncordon', 'b']);
  await sandbox.operator.untilReady();
});

test('the Cluster that the management cluster is can be moved, and not deleted', async () => {
  const other = admin.in('tenant-1');
  await Promise.all([admin.apply(cluster()[1], cluster({}, 'second')[1]), other.apply(cluster()[1])]);
  await expect(admin.delete(Cluster, 'demo')).rejects.toThrow('is the management cluster itself');
  await Promise.all([admin.delete(Cluster, 'second'), other.delete(Cluster, 'demo')]);
  await admin.annotate(Cluster, 'demo', DELETE_FOR_MOVE_ANNOTATION);
  await admin.delete(Cluster, 'demo');
});

test('helm uninstall keeps the CRDs and their objects, and the manual removes the rest', async () => {
  await terminal.type('helm uninstall capi-hetzner --namespace caph-system');
  expect(await terminal.follow('how-to/uninstall', 'Remove the CRDs')).toContain('Left: hetznerbaremetalhost');
  expect((await admin.get(HetznerBareMetalHost, 'host-7')).metadata.deletionTimestamp).toBeUndefined();

  await terminal.follow('how-to/install', 'Install with Helm');
  // Its ServiceAccount is a new one.
  await sandbox.operatorKubeconfig(sandbox.management);
  await sandbox.operator.restart();
  expect(await terminal.follow('how-to/install', 'Install with the Cluster API Operator')).toContain(
    'infrastructureprovider',
  );
  expect(await terminal.follow('how-to/uninstall', 'Empty the management cluster')).toMatch(
    /host-7.* free[^]*"host-7" deleted/,
  );
  await terminal.follow('how-to/uninstall', 'Remove the operator');
  await terminal.follow('how-to/uninstall', 'Remove the CRDs');
  const kinds = 'crd,namespaces,clusterroles,clusterrolebindings,priorityclasses,validatingadmissionpolicies';
  expect(await admin.kubectl(['get', kinds, '--output=name'])).not.toMatch(/hetzner|hcloud|caph/);
});
