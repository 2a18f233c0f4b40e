// The how-tos for a failover address, Flatcar and Talos, as far as simulated servers go, and an upgrade with clusterctl.
import assert from 'node:assert/strict';
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { schemalessCrd } from '../../harness/cluster-api/crds.ts';
import { diskImageOf, makeDiskImage, offer } from '../../harness/dedicated/disk-images.ts';
import { CLUSTER, host, hostName } from '../../harness/manifests.ts';
import { VERSION } from '../../harness/release.ts';
import { say } from '../../harness/terminal.ts';
import { leftAtHetzner, Platform } from './platform.ts';

const platform = new Platform();
const { sandbox, terminal } = platform;

async function deleteCluster(): Promise<void> {
  await terminal.type('kubectl delete cluster demo --timeout=5m');
  assert.deepEqual(leftAtHetzner(platform.tenant), []);
}

async function useFailoverAddress(): Promise<void> {
  const { tenant } = platform;
  const { kube, robot } = tenant;
  const address = robot.failoverIPs.add('203.0.113.200', tenant.listServer({ ipv4: '203.0.113.10' }));
  const server = tenant.addServer();
  server.onNodeBooted = undefined;
  const name = hostName(server.listing);
  await kube.apply(
    host(server.listing, { rootDeviceHints: { minSizeGB: 400 } }, { 'baremetal-pool': 'control-plane' }),
  );

  await terminal.follow('how-to/use-a-failover-address', 'Create the cluster');
  await kube.untilReason(HetznerCluster, CLUSTER, 'FailoverIPRoutedElsewhere', 'FailoverIPReady');
  await terminal.follow('how-to/use-a-failover-address', 'Take the address from another server');
  await kube.untilEvent('FailoverIPMoved');
  await kube.untilReason(HetznerBareMetalHost, name, 'Provisioned');
  const shown = await terminal.follow('how-to/use-a-failover-address', 'Watch it');
  assert.match(shown, new RegExp(`"host":"${name}".*FirstControlPlane[^]*FailoverIPMoved`));
  await deleteCluster();
  assert.deepEqual([address.history, tenant.cloud.writes], [[server.listing.ipv4, null], []]);
  say('The first control plane got the address and its system, and the deletion unrouted the address');
}

async function runFlatcar(): Promise<void> {
  const { tenant } = platform;
  const [image, name] = [makeDiskImage({ label: 'OEM', pack: 'bzip2 <raw' }), 'flatcar_production_image.bin.bz2'];
  const { url, sha256 } = diskImageOf(image, name);
  Object.assign(terminal.env, { FLATCAR_IMAGE_URL: url, FLATCAR_IMAGE_SHA256: sha256 });
  tenant.cloud.sshKeys.add('rescue', readFileSync(join(terminal.folder, 'robot-ssh.pub'), 'utf8').trim());
  tenant.bootCloudServersWithSsh((server) => {
    server.onNodeBooted = undefined;
    offer(server, image, name);
  });
  await terminal.follow('how-to/run-flatcar', 'Create the cluster');
  await tenant.kube.untilEvent('ImageInstalled');
  await deleteCluster();
  say("The first control plane got the image, with Cluster API's own Ignition data");
}

/** Talos's providers are not here, so their kinds are, and no machine is made. */
async function runTalos(): Promise<void> {
  const { kube } = platform.tenant;
  const crds = [
    schemalessCrd('bootstrap.cluster.x-k8s.io/v1alpha3', 'TalosConfigTemplate'),
    schemalessCrd('controlplane.cluster.x-k8s.io/v1alpha3', 'TalosControlPlane'),
  ];
  await kube.kubectl(['create', '--filename=-'], crds.map((crd) => JSON.stringify(crd)).join('\n'));
  await kube.untilCrdsEstablished();
  const image = { TALOS_IMAGE_URL: 'https://example.com/nocloud-amd64.raw.xz', TALOS_IMAGE_SHA256: 'a'.repeat(64) };
  Object.assign(terminal.env, image);
  await terminal.follow('how-to/run-talos', 'Create the cluster');
  await kube.untilReady(HetznerCluster, CLUSTER);
  say('The Talos flavour is accepted, and has its network, vSwitch and load balancer');
}

async function upgradeOperator(): Promise<void> {
  const { kube, cloud } = platform.tenant;
  const releases = join(terminal.folder, 'out/infrastructure-hetzner');
  const next = `v${VERSION.replace(/\d+$/, (patch) => `${Number(patch) + 1}`)}`;
  cpSync(join(releases, `v${VERSION}`), join(releases, next), { recursive: true });
  const writes = cloud.writes.length;
  terminal.env.VERSION = next;
  // No kubelet follows the Deployment here, and clusterctl replaces its service account.
  await sandbox.operator.stop('SIGTERM');
  await terminal.follow('how-to/upgrade-the-operator', 'Upgrade with clusterctl');
  await sandbox.launchOperator({ env: { KUBECONFIG: await sandbox.operatorKubeconfig(sandbox.management) } });
  await kube.patch(HetznerCluster, CLUSTER, { spec: { csrApproval: { mode: 'ApproveOnly' } } });
  await kube.untilReady(HetznerCluster, CLUSTER);
  assert.match(await terminal.type('kubectl get providers -n caph-system'), new RegExp(` ${next}\\b`));
  assert.equal(cloud.writes.length, writes);
  say('The upgraded operator runs the cluster, and wrote nothing to Hetzner');
}

try {
  await platform.start();
  await terminal.follow('how-to/create-from-a-flavour', 'Store the credentials');
  await terminal.follow('how-to/create-from-a-flavour', 'Store an SSH key');
  await useFailoverAddress();
  await runFlatcar();
  await runTalos();
  await upgradeOperator();
} finally {
  await sandbox.stop();
}
