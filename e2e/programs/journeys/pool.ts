// A pool with reuseHost, and a repair, with Cluster API's real MachineDeployment and MachineHealthCheck controllers.
import assert from 'node:assert/strict';
import { Cluster, Machine, MachineDeployment } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { GROUP } from '../../../api/kind.ts';
import {
  CONSTANT_HOSTNAME_ANNOTATION,
  HROBOT_PROVIDER_ID_ANNOTATION,
  SKIP_REMEDIATION_ANNOTATION,
} from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import type { DedicatedServer } from '../../harness/dedicated/server.ts';
import { swapNic } from '../../harness/dedicated/technician.ts';
import { addData, POOL } from '../../harness/fixtures/pool.ts';
import type { Written } from '../../harness/kubernetes/kube.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import {
  CLUSTER,
  cloudMachine,
  cluster,
  host,
  hostName,
  infrastructure,
  machineDeployment,
  wwnOf,
} from '../../harness/manifests.ts';
import { say } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';
import { addServerAsNode, leftAtHetzner, Platform } from './platform.ts';

const [REPLICAS, SPARES, UPGRADES] = [3, 2, 10];
const ROLLOUT_TIMEOUT_MS = 300_000;
const platform = new Platform();
const { sandbox, terminal } = platform;

function pool(version: string): Written[] {
  const [, { spec: machine } = { spec: {} }] = platform.tenant.bareMetalMachine(POOL, { reuseHost: true });
  const infrastructureRef = { apiGroup: GROUP, kind: 'HetznerBareMetalMachineTemplate', name: POOL };
  const spec = {
    clusterName: CLUSTER,
    version,
    bootstrap: { dataSecretName: 'control-plane-bootstrap' },
    infrastructureRef,
  };
  const selector = { matchLabels: { pool: POOL } };
  const checks = {
    nodeStartupTimeoutSeconds: 0,
    unhealthyNodeConditions: [{ type: 'Ready', status: 'Unknown', timeoutSeconds: 0 }],
  };
  return [
    infrastructure(infrastructureRef.kind, POOL, { template: { spec: machine } }),
    machineDeployment(POOL, REPLICAS, {
      selector,
      rollout: { strategy: { type: 'RollingUpdate', rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } },
      template: { metadata: { labels: selector.matchLabels }, spec },
    }),
    {
      apiVersion: Machine.apiVersion,
      kind: 'MachineHealthCheck',
      metadata: { name: POOL },
      spec: { clusterName: CLUSTER, selector, checks },
    },
  ];
}

async function machinesOfPool(): Promise<Machine[]> {
  return (await platform.tenant.kube.list(Machine)).filter(({ metadata }) => metadata.labels?.pool);
}

async function rollOut(version: string): Promise<void> {
  await platform.tenant.kube.apply(pool(version));
  const isDone = async (): Promise<boolean> => {
    const machines = await machinesOfPool();
    const isUp = (machine: Machine): boolean =>
      (machine.spec as { version?: string }).version === version &&
      conditionOf(machine, 'Available')?.status === 'True';
    return machines.length === REPLICAS && machines.every(isUp);
  };
  await until(`the rollout of ${version}`, isDone, ROLLOUT_TIMEOUT_MS);
}

function installsOn(server: DedicatedServer): number {
  return server.writesTo(wwnOf(server.listing)).filter((write) => write === 'installed').length;
}

async function repair(server: DedicatedServer): Promise<void> {
  const { kube } = platform.tenant;
  const [name, node] = [hostName(server.listing), server.system?.hostName ?? ''];
  const [machines, installs] = [(await machinesOfPool()).map(({ metadata }) => metadata.uid), installsOn(server)];
  Object.assign(terminal.env, { HOST: name });
  await terminal.follow('how-to/swap-a-disk-or-nic', 'Hand the server over');
  await server.powerOff();
  const status = { conditions: [{ type: 'Ready', status: 'Unknown' }] };
  await sandbox.workload.admin.client.patch(NodeObject, { name: node }, { status }, 'status');
  await until('Cluster API to miss the node', async () =>
    (await machinesOfPool()).some((one) => conditionOf(one, 'NodeReady')?.status === 'Unknown'),
  );
  swapNic(server);
  await terminal.follow('how-to/swap-a-disk-or-nic', 'Take it back');
  await kube.untilEvent('HardwareDetailsChanged', name);
  await until('the health check to resume', async () =>
    (await machinesOfPool()).every(({ metadata }) => !metadata.annotations?.[SKIP_REMEDIATION_ANNOTATION]),
  );
  const staying = (await machinesOfPool()).filter(({ metadata }) => !metadata.deletionTimestamp);
  assert.deepEqual([staying.map(({ metadata }) => metadata.uid), installsOn(server)], [machines, installs]);
}

try {
  await platform.start();
  const { tenant } = platform;
  const { kube } = tenant;
  tenant.joinsUninitialized = false;
  const servers = Array.from({ length: REPLICAS + SPARES }, () => addServerAsNode(sandbox, tenant));
  const data = servers.map(addData);
  await kube.apply(tenant.secrets().filter(({ metadata }) => !metadata.name.endsWith('kubeconfig')));
  await platform.lendWorkloadCluster(CLUSTER);
  await kube.apply(
    cluster({ vSwitch: { vlanID: 4010, ipRange: '10.0.16.0/24' } }),
    servers.map(({ listing }) => host(listing)),
  );
  await kube.annotate(Cluster, CLUSTER, CONSTANT_HOSTNAME_ANNOTATION, 'true');
  await kube.annotate(HetznerCluster, CLUSTER, HROBOT_PROVIDER_ID_ANNOTATION, 'true');
  await kube.apply(cloudMachine('control-plane', {}, { isControlPlane: true }));
  await rollOut('v1.34.0');

  const members = servers.filter((server) => installsOn(server) > 0);
  const observe = (): unknown =>
    servers.map(({ system }, index) => [system?.hostName, system?.links.vlan4010?.address, data[index]?.()]);
  const before = observe();
  for (let upgrade = 1; upgrade <= UPGRADES; upgrade++) {
    await rollOut(`v1.34.${upgrade}`);
    assert.deepEqual(observe(), before);
    assert.deepEqual(
      servers.map(installsOn),
      servers.map((server) => (members.includes(server) ? upgrade + 1 : 0)),
    );
    say(`Upgrade ${upgrade}: each node is back on its host, with its name, its address and its data`);
  }
  await terminal.type('kubectl get hetznerbaremetalhosts,machines');

  await repair(members[0] as DedicatedServer);
  assert.deepEqual(observe(), before);
  say('A health check with no patience has left the Machine alone through a repair');

  await kube.patch(MachineDeployment, POOL, { spec: { replicas: REPLICAS - 1 } });
  await until('a third free host', async () => {
    const hosts = await kube.list(HetznerBareMetalHost);
    return hosts.filter((one) => conditionOf(one, 'Ready')?.reason === 'Available').length === SPARES + 1;
  });
  await terminal.type('kubectl delete cluster demo --timeout=5m');
  assert.deepEqual(leftAtHetzner(tenant), []);
  say('A smaller pool has given a host back, and nothing is left at Hetzner');
} finally {
  await sandbox.stop();
}
