import assert from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { Secret } from '../../../operator/objects.ts';
import { NodeObject, SigningRequest, UNINITIALIZED_TAINT } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER, cluster, host, hostName, machineDeployment } from '../../harness/manifests.ts';
import { storedKey } from '../../harness/robot/servers.ts';
import { until } from '../../harness/until.ts';
import { addressOf } from '../../harness/vswitch.ts';
import { SENTINEL } from './bootstrap-data.ts';
import fillDataDisks from './guest/fill-data-disks.sh';
import importImages from './guest/import-images.sh';
import { DATA_DISKS, SYSTEM_DISKS } from './hardware.ts';
import { type Lab, POOL } from './lab.ts';
import { followHost, note, PATIENCE_MS } from './progress.ts';

// The steps that every scenario shares. Each is checked as well as shown.

export const MACHINE = 'first';
export const NODE = `bm-${MACHINE}`;
const POD_IMAGE = 'localhost/busybox:lab';
const GREETING = 'Hello over the VLAN';
export const POOL_LABEL = { 'baremetal-pool': 'workers' };

export function follow({ tenant, server }: Lab, state: string): Promise<HetznerBareMetalHost> {
  return followHost(tenant.kube, hostName(server.listing), state);
}

export function patiently<T>(what: string, check: () => Promise<T | undefined | false>): Promise<T> {
  return until(what, check, PATIENCE_MS / 4, 3000);
}

/** The server's earlier life. It is left running, under a host key that the operator has never seen. */
export async function fillDisks(lab: Lab): Promise<string[]> {
  const { server, tenant } = lab;
  server.listing.armedWith = [storedKey('owner', tenant.osKey.public)];
  await server.powerOn();
  await patiently('the rescue system', () => lab.onServer('hostname'));
  await lab.onServer(fillDataDisks, ...DATA_DISKS);
  note(await lab.onServer('pvs'));
  return DATA_DISKS.map((wwn) => server.digestOf(wwn));
}

/** The template's `installImage`, with the lab's archive. */
export function archiveOf({ template, shares }: Lab): object {
  const image = { path: `/root/.oldroot/nfs/images/${readdirSync(shares.images)[0]}` };
  return { ...template.machineSpec.installImage, image };
}

/** Hands the server over in service mode, switches it off for the technician's work, and takes it back. */
export async function takeBackAfter<T>(lab: Lab, work: () => T): Promise<T> {
  const { tenant, server } = lab;
  const name = hostName(server.listing);
  await tenant.kube.patch(HetznerBareMetalHost, name, { spec: { serviceMode: true } });
  await tenant.kube.untilReason(HetznerBareMetalHost, name, 'ServiceMode');
  await lab.onServer('sync');
  await server.powerOff();
  const result = work();
  await tenant.kube.patch(HetznerBareMetalHost, name, { spec: { serviceMode: false } });
  return result;
}

/** By default the second data disk is not protected, and must be as safe. */
export async function claim(
  lab: Lab,
  rootDeviceHints: object,
  installImage: object,
  protectedDisks: string[] = DATA_DISKS.slice(0, 1),
): Promise<void> {
  const { tenant, server, template } = lab;
  await tenant.kube.apply(
    template.hetznerCluster,
    cluster().filter(({ kind }) => kind === 'Cluster'),
    host(server.listing, { rootDeviceHints, protectedDisks }, POOL_LABEL),
    machineDeployment(POOL, 1),
    lab.worker(MACHINE, installImage),
  );
  assert.equal((await follow(lab, 'registering')).spec.consumerRef?.name, MACHINE);
}

export async function install(lab: Lab): Promise<void> {
  const { rescueHostKeys, hardwareDetails } = (await follow(lab, 'image-installing')).spec.status ?? {};
  assert.deepEqual(rescueHostKeys, lab.server.listing.lastRescue?.hostKeys);
  assert.deepEqual(new Set(hardwareDetails?.storage?.map(({ wwn }) => wwn)), new Set([...SYSTEM_DISKS, ...DATA_DISKS]));
  assert.deepEqual(new Set(hardwareDetails?.nics?.map(({ mac }) => mac)), new Set([lab.server.hardware.mac]));
  await follow(lab, 'ensure-provisioned');
}

export async function join(lab: Lab): Promise<void> {
  await follow(lab, 'provisioned');
  await lab.tenant.kube.untilReady(HetznerBareMetalMachine, MACHINE);
  assert.equal(await patiently('the end of the bootstrap', () => lab.onServer(`cat ${SENTINEL}`)), 'success\n');
  note(await lab.sandbox.workload.admin.kubectl(['get', 'node', NODE, '--output=wide']));
}

export async function checkInitialized(lab: Lab): Promise<void> {
  const { sandbox, tenant, server } = lab;
  const { admin } = sandbox.workload;
  assert.match(await lab.onServer('xargs --null </proc/"$(pidof kubelet)"/cmdline'), / --cloud-provider=external /);
  note((await admin.untilEvent('Synced', NODE)).message);
  const { spec, status } = await admin.get(NodeObject, NODE);
  assert.equal(spec?.providerID, `hrobot://${server.listing.number}`);
  assert(!spec.taints?.some(({ key }) => key === UNINITIALIZED_TAINT));
  assert.deepEqual(status?.addresses?.map(({ type, address }) => `${type} ${address}`).sort(), [
    `ExternalIP ${server.listing.ipv4}`,
    `Hostname ${NODE}`,
    `InternalIP ${await addressOf(tenant, server.listing)}`,
  ]);
  await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'Ready', 'TargetClusterSecretReady');
  const values = (await admin.client.list(Secret)).flatMap(({ data = {} }) => Object.values(data).map(atob));
  assert(!values.some((value) => value.includes(tenant.cloud.token) || value.includes(tenant.robot.password)));
  note('No Secret of the workload cluster holds a Hetzner credential');
}

/** The kubelet asks again when its Node gets more addresses, so the first certificate may name fewer. */
export async function certify({ sandbox, tenant, server }: Lab): Promise<void> {
  const { admin } = sandbox.workload;
  const address = await addressOf(tenant, server.listing);
  const wanted = [`DNS:${NODE}`, `IP Address:${address}`, `IP Address:${server.listing.ipv4}`].sort().join(', ');
  const namesIn = ({ status }: SigningRequest): string | undefined =>
    status?.certificate && new X509Certificate(atob(status.certificate)).subjectAltName?.split(', ').sort().join(', ');
  const { status } = await patiently('the serving certificate', async () =>
    (await admin.client.list(SigningRequest)).find((request) => namesIn(request) === wanted),
  );
  note(`Issued for ${wanted}: ${status?.conditions?.[0]?.message}`);
  // The API server dials this address, to which only the VLAN leads.
  const dialled = '--output=jsonpath={.status.addresses[?(@.type=="InternalIP")].address}';
  assert.equal(await admin.kubectl(['get', 'node', NODE, dialled]), address);
}

/** The pod stays, with a volume mounted, as a DaemonSet's does when its node is drained. */
export async function readLogs(lab: Lab): Promise<void> {
  const { admin } = lab.sandbox.workload;
  await lab.onServer(importImages, POD_IMAGE);
  const container = {
    name: 'greeter',
    image: POD_IMAGE,
    command: ['/usr/bin/busybox', 'sh', '-c', `echo ${GREETING}; exec /usr/bin/busybox sleep 1d`],
    volumeMounts: [{ name: 'scratch', mountPath: '/scratch' }],
  };
  const volumes = [{ name: 'scratch', emptyDir: { medium: 'Memory' } }];
  // The cluster has no scheduler and no CNI.
  const spec = {
    nodeName: NODE,
    hostNetwork: true,
    automountServiceAccountToken: false,
    containers: [container],
    volumes,
  };
  await admin.apply({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'greeter' }, spec });
  const logs = await patiently("the pod's logs", () => admin.kubectl(['logs', 'greeter']));
  note(`kubectl logs greeter: ${logs}`);
  assert.equal(logs, `${GREETING}\n`);
  // installimage lists four name servers, and the kubelet warns of more than three.
  assert.deepEqual(await admin.events('DNSConfigForming'), []);
}

export async function compareDisks({ sandbox, server }: Lab, digests: string[]): Promise<void> {
  await sandbox.operator.stop();
  await server.powerOff();
  for (const [index, wwn] of DATA_DISKS.entries()) {
    assert.equal(server.digestOf(wwn), digests[index], `The data disk ${wwn} has changed`);
    note(`${wwn} still has the SHA-256 digest ${digests[index]}`);
  }
}
