import assert from 'node:assert/strict';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachineTemplate } from '../../api/hcloud-machine-template.ts';
import { HetznerBareMetalMachineTemplate } from '../../api/hetzner-bare-metal-machine-template.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { readText } from '../sandbox/dedicated/files.ts';
import { metaDataOf } from '../sandbox/dedicated/first-boot.ts';
import type { Kube } from '../sandbox/kubernetes/kube.ts';
import type { Tenant } from '../sandbox/tenant.ts';
import { say, type Terminal } from '../sandbox/terminal.ts';
import { until } from '../sandbox/until.ts';

// Our templates, as the real Cluster API and kubeadm see them.

const generate = (name: string, flags: string): string =>
  `HCLOUD_SSH_KEY=admin clusterctl generate cluster ${name} --config out/clusterctl.yaml --infrastructure hetzner --kubernetes-version v1.34.3 ${flags}`;

export async function tryEveryFlavour(terminal: Terminal): Promise<void> {
  say("Every flavour passes the real CRDs and Cluster API's webhooks");
  for (const file of readdirSync('config/templates').filter((name) => name.startsWith('cluster-template'))) {
    const flavour = file.replace(/^cluster-template-?|\.yaml$/g, '');
    await terminal.type(
      `${generate('trial', `--flavor=${flavour}`)} | kubectl create --dry-run=server -f - -o name | wc -l`,
    );
  }
}

/** Does to each node's user data what cloud-init and set-node-address would, and shows the result to kubeadm. */
export async function validateUserData(terminal: Terminal, { cloud, servers }: Tenant): Promise<void> {
  const ofCloud = cloud.servers.list.map(({ name, userData = '', private_net }) => ({
    name,
    userData: userData.replaceAll(/(value|advertiseAddress): NODE_ADDRESS/g, `$1: ${private_net[0]?.ip}`),
  }));
  const ofDedicated = servers.map((server) => {
    const root = join(server.disk(server.hardware.disks[0]?.wwn ?? ''), 'root');
    const metaData = metaDataOf(root);
    const userData = readText(root, 'var/lib/cloud/seed/nocloud-net/user-data') ?? '';
    return {
      name: server.listing.name,
      userData: userData.replaceAll(/{{ ds\.meta_data\.(\w+) }}/g, (_all, key) => `${metaData[key]}`),
    };
  });
  for (const { name, userData } of [...ofCloud, ...ofDedicated]) {
    writeFileSync(join(terminal.folder, `${name}.user-data`), userData);
    const files: { path: string; content: string }[] = parse(userData).write_files;
    const contentOf = (path: RegExp): string => files.find((file) => path.test(file.path))?.content ?? '';
    assert.equal(
      contentOf(/install-kubernetes$/).trim(),
      readFileSync('tools/templates/install-kubernetes.sh', 'utf8').trim(),
    );
    const configuration = contentOf(/^\/run\/kubeadm\/kubeadm.*\.yaml$/);
    assert.match(configuration, /name: node-ip\s+value: '?10\.0\.\d+\.\d+/);
    writeFileSync(join(terminal.folder, `${name}.yaml`), configuration);
    await terminal.type(`kubeadm config validate --config ${name}.yaml`);
  }
}

export async function tryClusterClass(terminal: Terminal, kube: Kube): Promise<void> {
  say('The ClusterClass');
  await terminal.type(`${generate('classy', '--flavor topology')} | kubectl apply -f -`);
  const add = (path: string, value: object): Promise<string> =>
    terminal.type(
      `kubectl patch cluster classy --type json -p '${JSON.stringify([{ op: 'add', path: `/spec/topology/${path}`, value }])}'`,
    );
  const cluster = await until('its HetznerCluster', async () => (await kube.list(HetznerCluster))[0]);
  await kube.untilReady(HetznerCluster, cluster.metadata.name);
  assert.deepEqual(cluster.spec.sshKeys.hcloud, [{ name: 'admin' }]);

  await add('workers/machineDeployments/-', { class: 'dedicated', name: 'dedicated', replicas: 0 });
  await kube.until(Cluster, 'classy', ({ status }) => JSON.stringify(status).includes('need the variable vSwitch'));
  await add('variables/-', { name: 'vSwitch', value: { vlanID: 4000, ipRange: '10.0.16.0/24' } });
  await kube.until(HetznerCluster, cluster.metadata.name, ({ status }) => status?.vSwitch);
  await until('a template for dedicated workers', async () =>
    (await kube.list(HetznerBareMetalMachineTemplate)).some(
      ({ spec }) => spec.template.spec.hostSelector?.matchLabels?.['baremetal-pool'] === 'workers',
    ),
  );

  // Cluster API learns from a dry run that this needs a new template.
  await add('workers/machineDeployments/0/variables', { overrides: [{ name: 'workerType', value: 'cpx42' }] });
  await until('the new template', async () =>
    (await kube.list(HCloudMachineTemplate)).some(({ spec }) => spec.template.spec.type === 'cpx42'),
  );
  const patched = await kube.kubectl([
    'get',
    'kubeadmcontrolplanes,kubeadmconfigtemplates',
    '--selector=topology.cluster.x-k8s.io/owned',
    '--output=json',
  ]);
  assert.deepEqual(new Set(patched.match(/install-kubernetes \S+ \|\|/g)), new Set(['install-kubernetes v1.34.3 ||']));
  await terminal.type('kubectl get hcloudmachinetemplates\nkubectl delete cluster classy');
}
