import assert from 'node:assert/strict';
import { Cluster, Machine } from '../../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../../api/hetzner-bare-metal-machine.ts';
import { HetznerIPAddress } from '../../../../api/hetzner-ip-address.ts';
import { conditionOf } from '../../../../operator/conditions.ts';
import { addressesOfNode } from '../../../harness/cloud/nodes.ts';
import { outputOf, runToEnd } from '../../../harness/command.ts';
import { SigningRequest } from '../../../harness/kubernetes/kubelet.ts';
import { CLUSTER } from '../../../harness/manifests.ts';
import { BUNDLE } from '../../../harness/operator.ts';
import { until } from '../../../harness/until.ts';
import { refusalOf } from '../../../harness/upgrade/command-line.ts';
import { lossesBetween } from '../../../harness/upgrade/losses.ts';
import { copiesOf } from '../../../harness/upgrade/manifests.ts';
import type { Snapshot } from '../../../harness/upgrade/snapshot.ts';
import { type StoredObject, storedStateOf, titleOf } from '../../../harness/upgrade/stored.ts';
import { leftAtHetzner } from '../platform.ts';
import type { HandOver } from './hand-over.ts';
import { type HeldHost, TIMEOUT_MS } from './held-host.ts';
import { INTO_RESCUE, INTO_SYSTEM } from './situations.ts';

// What must hold once the new build has taken over. Each function throws if it does not.

/** What `part` picks from each of these objects is still in the object of that name. */
export async function assertKept(
  { tenant }: HandOver,
  objects: StoredObject[],
  part: (object: StoredObject) => unknown = (object) => object,
): Promise<void> {
  const now = new Map((await storedStateOf(tenant)).objects.map((object) => [titleOf(object), object]));
  const losses = objects.flatMap((before) => {
    const after = now.get(titleOf(before));
    return after ? lossesBetween(part(before), part(after), titleOf(before)) : `${titleOf(before)} is gone`;
  });
  assert.deepEqual(losses, []);
}

/** No object has been replaced, and one that was Ready says what it said. Only the deleted machine's are gone. */
export async function assertObjectsKept(handOver: HandOver, { objects }: Snapshot): Promise<void> {
  const { name, hostName } = handOver.hostOf('deprovisioning');
  await handOver.tenant.kube.untilGone(Machine, name);
  const isAddressOfLeaver = ({ kind, spec }: StoredObject): boolean =>
    kind === HetznerIPAddress.kind && (spec as HetznerIPAddress['spec']).hostName === hostName;
  const staying = objects.filter((object) => object.metadata.name !== name && !isAddressOfLeaver(object));
  await assertKept(handOver, staying, ({ metadata }) => metadata.uid);

  const moving = ['inspecting', 'deprovisioning'].map((it) => handOver.hostOf(it).hostName);
  const atRest = staying.filter(
    (it) => conditionOf(it, 'Ready')?.status === 'True' && !moving.includes(it.metadata.name),
  );
  assert.ok(atRest.length > 0);
  await assertKept(handOver, atRest, ({ kind, metadata, spec, status }) => {
    const { conditions = [], addresses } = status as {
      conditions?: { type: string; status: string }[];
      addresses?: object;
    };
    return {
      labels: metadata.labels,
      // A host's record is the operator's own, and its effects are checked host by host.
      spec: kind === HetznerBareMetalHost.kind ? { ...(spec as object), status: undefined } : spec,
      addresses,
      conditions: Object.fromEntries(conditions.map((condition) => [condition.type, condition.status])),
    };
  });
}

/** The record, Robot and the running system agree on the address, and it is the one that the release gave. */
export async function assertOnVSwitch(host: HeldHost, { objects }: Snapshot): Promise<void> {
  const before = objects.find(({ metadata }) => metadata.name === host.hostName) as HetznerBareMetalHost;
  const { id = 0, ip } = (await host.hostState()).vSwitch ?? {};
  assert.equal(ip, before.spec.status?.vSwitch?.ip ?? ip);
  assert.equal(host.tenant.robot.vSwitches.all.get(id)?.members.get(host.server.listing.number), 'ready');
  const links = Object.values(host.server.system?.links ?? {});
  assert.deepEqual(
    links.map(({ address }) => address),
    [`${ip}/24`],
  );
  assert.equal(host.server.listing.name, `bm-${host.name}`);
}

/** A cloud node and a dedicated one of the release's making renew their certificates. Resolves to a CSR's name. */
export async function renewCertificates(handOver: HandOver): Promise<string> {
  const { sandbox, tenant } = handOver;
  const renew = async (nodeName: string, addresses: string[]): Promise<string> => {
    const name = await (await sandbox.kubelet(nodeName)).requestCertificate(addresses);
    const isIssued = async (): Promise<unknown> =>
      (await sandbox.workload.admin.client.get(SigningRequest, { name }))?.status?.certificate;
    await until(`the certificate of ${nodeName}`, isIssued);
    return name;
  };
  for (const server of tenant.cloud.servers.list) await renew(server.name, addressesOfNode(server));
  const { ipv4 = '', vSwitch } = await handOver.hostOf('provisioned').hostState();
  return renew('bm-provisioned', [ipv4, vSwitch?.ip ?? '']);
}

export async function assertCommandsWork(
  { sandbox, tenant }: HandOver,
  released: Snapshot,
  csr: string,
): Promise<void> {
  const env = { ...sandbox.operatorEnv, KUBECONFIG: tenant.kube.kubeconfigPath };
  for (const line of released.commandLines) assert.equal(await refusalOf(BUNDLE, line, env), '');
  const run = (...args: string[]): Promise<string> => outputOf([...BUNDLE, ...args, '-n', tenant.namespace], env);
  assert.equal((await run('discover', '--secret=hetzner')).match(/serverID: /g)?.length, tenant.servers.length);
  assert.match(await run('explain-csr', csr), /^Decision: +approve$/m);
  const { stdout } = await runToEnd([...BUNDLE, 'doctor', CLUSTER, '-n', tenant.namespace], env);
  // The quarantined host, and its machine. The stand-in for Cluster API gives no Machine its Node.
  const problems = stdout.split('\n').filter((line) => /^(?!Nodes).* {3}problem {3}/.test(line));
  const reasons = problems.map((line) => /reports (\w+)/.exec(line)?.[1]);
  assert.deepEqual(reasons, ['CheckDiskFailed', 'CheckDiskFailed'], stdout);
}

/** A sync from Git, and the same manifests in a namespace that has never had them. */
export async function applyManifests(
  { sandbox, tenant, cluster, cases, templates }: HandOver,
  { manifests }: Snapshot,
): Promise<void> {
  await templates.apply(manifests);
  await (await sandbox.addTenant()).kube.apply(manifests, copiesOf(manifests));
  await cluster.applyAgain();
  await tenant.kube.apply(cases.map(({ host }) => host.manifest));
  await cluster.untilReady();
}

/** With the layout and the script of the release's template. */
export async function assertInstalls({ sandbox }: HandOver, host: HeldHost, { manifests }: Snapshot): Promise<void> {
  // Cluster API would have deleted the Node of the host's last machine, which had the same name.
  await sandbox.workload.admin.kubectl(['delete', 'node', `bm-${host.name}`, '--ignore-not-found']);
  const copy = copiesOf(manifests).find(({ kind }) => kind === HetznerBareMetalMachine.kind) ?? assert.fail();
  await host.claim({ installImage: (copy.spec as HetznerBareMetalMachine['spec']).installImage });
  await host.untilIn('provisioned', 'Provisioned');
  assert.deepEqual(host.takeBoots(), [...INTO_RESCUE, ...INTO_SYSTEM]);
}

/** The new build knows the release's resources and installs for its own. One of those it has to wipe from rescue. */
export async function assertDeletes(handOver: HandOver): Promise<void> {
  const { tenant } = handOver;
  const dead = handOver.hostOf('ensure-provisioned');
  await dead.server.powerOff();
  await tenant.kube.delete(Cluster, CLUSTER);
  await until('the Cluster to go', async () => !(await tenant.kube.find(Cluster, CLUSTER)), TIMEOUT_MS);
  assert.deepEqual([leftAtHetzner(tenant), tenant.cloud.firewalls.list], [[], []]);
  assert.deepEqual(await tenant.kube.list(HetznerIPAddress), []);
  assert.equal(dead.diskWrites[0]?.at(-1), 'wiped');
  for (const { host, situation } of handOver.cases) {
    await host.untilIn('free', situation.ends[1] === 'CheckDiskFailed' ? 'CheckDiskFailed' : 'Available');
    assert.deepEqual([host.name, host.takeBoots()], [host.name, host === dead ? INTO_RESCUE : []]);
    assert.doesNotMatch(host.server.listing.name, /^bm-/);
    assert.ok(!host.server.system?.isKubeletRunning, `The kubelet of ${host.name} still runs`);
  }
}
