import { expect, test } from '@jest/globals';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { CONTROL_PLANE_LABEL } from '../../../api/names.ts';
import { KubeService } from '../../../domain/load-balancers/kubernetes-service.ts';
import { Secret } from '../../../operator/objects.ts';
import { lose } from '../../harness/backups.ts';
import { CloudProviderFixture } from '../../harness/fixtures/cloud-provider.ts';
import { balanced, counts, NETWORK, untilListedTwice, untilTargets } from '../../harness/fixtures/cluster.ts';
import { hoursAgo } from '../../harness/fixtures/host.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER, cloudMachine, host, hostName, provisionedByCaph, sharingCluster } from '../../harness/manifests.ts';
import { balancedService, untilServed } from '../../harness/services.ts';
import { useSandbox } from '../../harness/testing.ts';

// Restores that meet a second mishap, and deletions while Hetzner's lists are empty.
const sandbox = useSandbox({ hasWorkloadCluster: true, operator: { flags: ['--sync-period=1s'] } });

async function whilePaused(kube, change) {
  await kube.patch(Cluster, CLUSTER, { spec: { paused: true } });
  await kube.untilReason(HetznerCluster, CLUSTER, 'Paused', 'Paused');
  await change();
  await kube.patch(Cluster, CLUSTER, { spec: { paused: false } });
  await kube.untilReason(HetznerCluster, CLUSTER, 'NotPaused', 'Paused');
}

test.concurrent('a dedicated control plane whose machine and host are yet to be restored keeps its target', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, cloud } = tenant;
  const server = tenant.listServer();
  const objects = provisionedByCaph(tenant.namespace, 'cp', server);
  objects.at(-1).metadata.labels = { [CONTROL_PLANE_LABEL]: '' };
  await kube.apply(sharingCluster(balanced({ targetAddressFamily: 'ipv4' })), objects);
  await kube.untilReady(HetznerCluster, CLUSTER);
  await untilTargets(cloud.loadBalancers.list[0], [server.ipv4]);

  await whilePaused(kube, async () => {
    for (const kind of [Machine, HetznerBareMetalMachine]) await lose(kube, kind, 'cp');
    await lose(kube, HetznerBareMetalHost, hostName(server));
  });
  await untilListedTwice(cloud, '/load_balancers');
  expect(cloud.requests(/remove_target$/)).toEqual([]);

  await kube.patch(Cluster, CLUSTER, { status: { controlPlane: { desiredReplicas: 0 } } }, 'status');
  await untilTargets(cloud.loadBalancers.list[0], []);
});

test.concurrent("a HetznerCluster that comes back from Git beside another project's token builds nothing there", async () => {
  const [tenant, other] = [await sandbox.addTenant(), await sandbox.addTenant()];
  const { kube } = tenant;
  const manifests = sharingCluster({ ...NETWORK, ...balanced() });
  await kube.apply(manifests, cloudMachine('cp', {}, { isControlPlane: true }));
  await kube.untilReady(HCloudMachine, 'cp');
  const { controlPlaneEndpoint } = (await kube.untilReady(HetznerCluster, CLUSTER)).spec;

  await whilePaused(kube, async () => {
    await lose(kube, HetznerCluster, CLUSTER);
    await kube.apply(tenant.credentials({ hcloud: other.cloud.token }), manifests[0]);
  });
  await kube.untilReason(HetznerCluster, CLUSTER, 'WrongProject');
  expect(other.cloud.writes).toEqual([]);
  await kube.apply(tenant.credentials());
  expect((await kube.untilReady(HetznerCluster, CLUSTER)).spec).toMatchObject({ controlPlaneEndpoint });
});

/** A Service with a dedicated node and the cloud node "a" as its targets. It needs the workload cluster alone. */
async function withService(run) {
  const fixture = await CloudProviderFixture.start(sandbox);
  try {
    const { server, kubelet } = await fixture.addCloudMachine('a');
    await Promise.all([kubelet.registerUninitialized(), fixture.metal.kubelet.registerUninitialized()]);
    await fixture.workload.apply(balancedService('web'));
    const web = fixture.loadBalancerOf(await untilServed(fixture.workload, 'web'));
    await untilTargets(web, [server.id, fixture.metal.ip]);
    await run({ kube: fixture.tenant.kube, cloud: fixture.tenant.cloud, fixture, web });
  } finally {
    await fixture.end();
  }
}

test('servers that are newer than the backups of both clusters keep their targets', () =>
  withService(async ({ kube, cloud, fixture }) => {
    const { metal, workload } = fixture;
    await whilePaused(kube, async () => {
      for (const kind of [Machine, HCloudMachine]) await lose(kube, kind, 'a');
      await workload.delete(NodeObject, 'a');
    });
    await untilListedTwice(cloud, '/load_balancers');
    expect(cloud.requests(/remove_target$/)).toEqual([]);

    await workload.until(NodeObject, metal.kubelet.name, ({ status }) => status?.addresses?.length);
    await whilePaused(kube, async () => {
      for (const kind of [Machine, HetznerBareMetalMachine]) await lose(kube, kind, metal.machineName);
      await lose(kube, HetznerBareMetalHost, hostName(metal.server));
      const status = { ipv4: metal.ip, isClean: true, hetznerClusterRef: '', lastUpdated: hoursAgo(1) };
      await kube.apply(host(metal.server, { status }));
    });
    await untilListedTwice(cloud, '/load_balancers');
    expect(cloud.requests(/remove_target$/)).toEqual([]);
  }));

test('a Service that is deleted while the operator is down and the lists are empty loses its load balancer', () =>
  withService(async ({ cloud, fixture, web }) => {
    await sandbox.operator.stop();
    await fixture.workload.delete(KubeService, 'web');
    const recover = cloud.listNothing('load_balancers');
    await sandbox.operator.start().untilReady();
    await fixture.workload.untilGone(KubeService, 'web');
    recover();
    expect(cloud.loadBalancers.list).not.toContain(web);
  }));

test("a cluster that is deleted while the lists are empty and its API server is out of reach loses its Services' load balancers", () =>
  withService(async ({ kube, cloud, fixture }) => {
    await kube.delete(Secret, `${CLUSTER}-kubeconfig`);
    cloud.listNothing('load_balancers');
    await untilListedTwice(cloud, '/load_balancers');
    await fixture.deleteCluster();
    await kube.untilGone(HetznerCluster, CLUSTER);
    expect(counts(cloud)).toEqual([0, 0, 0, 0]);
  }));
