import { once } from 'node:events';
import { createServer as createHttpsServer, request } from 'node:https';
import { createServer } from 'node:net';
import { expect, test } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { decisionOn, patchHost, runningNode, untilDecided } from '../../harness/certificates.ts';
import { SigningRequest } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER, hostName, secret, sharingCluster } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// These tests stop the signer or the operator, or fill the workload cluster, so they run one after another.
const sandbox = useSandbox({ hasWorkloadCluster: true });

const decided = async (name) => (await untilDecided(sandbox.workload.admin, name)).type;
const untilReason = ({ kube }, reason, name = CLUSTER) =>
  kube.untilReason(HetznerCluster, name, reason, 'CSRApprovalReady');
const seriesOf = ({ namespace }) => `cluster="${namespace}/${CLUSTER}"`;

async function clusterWithNode() {
  const tenant = await sandbox.addTenant();
  await tenant.kube.apply(sharingCluster());
  return { tenant, node: await runningNode(sandbox, tenant) };
}

async function setKubeconfig({ kube }, change, name = CLUSTER) {
  const { workload } = sandbox;
  const config = parse(workload.kubeconfigFor(await workload.authority.issue('O=system:masters, CN=rotated')));
  change?.(config);
  await kube.apply(secret(`${name}-kubeconfig`, { value: stringify(config) }));
}

test('a valid CSR that nothing signs is reported as approved, never issued', async () => {
  const { tenant, node } = await clusterWithNode();
  const { admin, controllerManager } = sandbox.workload;
  await controllerManager.stop();
  const name = await node.kubelet.requestCertificate([node.ip]);
  const approval = await untilDecided(admin, name);

  const conditions = [{ ...approval, lastUpdateTime: new Date(Date.now() - 28_000).toISOString() }];
  await admin.patch(SigningRequest, name, { status: { conditions } }, 'approval');

  const { message } = await untilReason(tenant, 'CSRApprovedNeverIssued');
  expect(message).toContain(`${node.kubelet.name} was approved, never issued`);
  expect(await sandbox.operator.metric('capi_hetzner_csr_unissued', seriesOf(tenant))).toBe(1);
  await tenant.kube.untilEvent('CSRApprovedNeverIssued', CLUSTER);
  await tenant.kube.untilReady(HetznerCluster, CLUSTER);
  controllerManager.start();
  await untilReason(tenant, 'Ready');
});

test('a kubeconfig with exec is refused, one with a lapsed credential is reported, and a rotated one is used', async () => {
  const { tenant, node } = await clusterWithNode();
  await untilReason(tenant, 'Ready');

  await setKubeconfig(tenant, ({ users }) => {
    users[0].user = { exec: { apiVersion: 'client.authentication.k8s.io/v1', command: 'true' } };
  });
  expect((await untilReason(tenant, 'KubeconfigInvalid')).message).toContain('it uses exec');
  const name = await node.kubelet.requestCertificate([node.ip]);

  await setKubeconfig(tenant, ({ users }) => {
    users[0].user = { token: 'lapsed' };
  });
  await untilReason(tenant, 'WorkloadClusterUnreachable');
  expect(await decisionOn(sandbox.workload.admin, name)).toBeUndefined();

  await setKubeconfig(tenant);
  expect(await decided(name)).toBe('Approved');
});

test('a Robot login that hangs holds up no other cluster', async () => {
  const [slow, other] = [await clusterWithNode(), await clusterWithNode()];
  let release;
  const held = new Promise((resolve) => (release = resolve));
  slow.tenant.robot.intercept((_request, proceed) => held.then(proceed));
  slow.node.server.additionalIPs.push('203.0.113.5');
  const waiting = await slow.node.kubelet.requestCertificate(['203.0.113.5']);
  await until('a request to Robot', () => slow.tenant.robot.log.some(({ status }) => status === 0));

  expect(await decided(await other.node.kubelet.requestCertificate([other.node.ip]))).toBe('Approved');

  release();
  expect(await decided(waiting)).toBe('Approved');
});

test('--disable-csr-approval decides nothing, and a later operator works off the backlog', async () => {
  await sandbox.operator.stop();
  const disabled = await sandbox.launchOperator({ flags: ['--disable-csr-approval'] });
  const tenant = await sandbox.addTenant();
  const node = await runningNode(sandbox, tenant);
  const good = await node.kubelet.requestCertificate([node.ip]);
  const file = () => node.kubelet.requestCertificate(['198.51.100.1']);
  const bad = await Promise.all(Array.from({ length: 50 }, file));

  await tenant.kube.apply(sharingCluster());
  expect((await untilReason(tenant, 'Disabled')).message).toContain('--disable-csr-approval');
  expect(await decisionOn(sandbox.workload.admin, good)).toBeUndefined();

  await disabled.stop();
  await sandbox.operator.restart();
  expect(await decided(good)).toBe('Approved');
  for (const name of bad) expect(await decided(name)).toBe('Denied');
  expect(await tenant.kube.events('CSRDenied')).toHaveLength(10);
});

test("an address is not denied while its pin is still on the way to the operator's cache", async () => {
  // Between the operator and the management cluster: holds back what the watch of hosts brings.
  const { management, surroundings } = sandbox;
  const identity = await management.authority.issue('O=system:masters, CN=relay');
  const serving = await management.authority.issue('CN=relay', [surroundings.address]);
  const [watches, reads] = [[], []];
  const relay = createHttpsServer(serving, (incoming, response) => {
    const { method, url, headers } = incoming;
    const options = { method, headers, ca: management.authority.identity.cert, ...identity };
    const onward = request(management.url + url, options, (reply) => {
      if (/hetznerbaremetalhosts\?.*watch=true/.test(url)) watches.push(reply);
      if (method === 'GET' && /hetznerbaremetalhosts\/host-/.test(url)) reads.push(url);
      reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    });
    response.on('close', () => onward.destroy());
    incoming.pipe(onward.on('error', () => response.destroy()));
  });
  await once(relay.listen(0, surroundings.address), 'listening');
  sandbox.onStop(() => relay.close().closeAllConnections());
  const kubeconfig = management
    .kubeconfigFor(identity)
    .replace(management.url, `https://${surroundings.address}:${relay.address().port}`);
  await sandbox.operator.stop();
  const relayed = await sandbox.launchOperator({
    env: { KUBECONFIG: management.writeFile('relayed.kubeconfig', kubeconfig) },
  });

  const tenant = await sandbox.addTenant();
  const vSwitch = tenant.robot.vSwitches.add();
  const node = await runningNode(sandbox, tenant);
  vSwitch.members.set(node.server.number, 'ready');
  await tenant.kube.apply(sharingCluster({ vSwitch: { id: vSwitch.id, ipRange: '10.0.16.0/24' } }));
  expect(await decided(await node.kubelet.requestCertificate([node.ip]))).toBe('Approved');

  for (const watch of watches) watch.pause();
  await patchHost(tenant, node, { vSwitchIP: '10.0.16.10' });
  const name = await node.kubelet.requestCertificate(['10.0.16.10']);
  await until('a direct read of the host', () => reads.some((url) => url.endsWith(hostName(node.server))));
  expect(await decisionOn(sandbox.workload.admin, name)).toBeUndefined();

  for (const watch of watches) watch.resume();
  expect(await decided(name)).toBe('Approved');
  await relayed.stop();
  await sandbox.operator.restart();
});

test('a node that files thousands of CSRs spends few requests and Events, and holds up nobody', async () => {
  const [{ tenant, node }, other] = [await clusterWithNode(), await clusterWithNode()];
  const neighbour = await runningNode(sandbox, tenant);
  const { admin } = sandbox.workload;
  const first = await node.kubelet.requestCertificate(['198.51.100.1']);
  const { spec } = await admin.get(SigningRequest, first);
  await decided(first);
  const requestsBefore = tenant.robot.log.length;
  const file = () => node.kubelet.client.create(SigningRequest, { metadata: { generateName: 'flood-' }, spec });

  // One at a time, each gets a read of its own for as long as the allowance lasts.
  for (let count = 0; count < 9; count++) expect(await decided((await file()).metadata.name)).toBe('Denied');
  const flood = Array.from({ length: 4 }, async () => {
    for (let count = 0; count < 500; count++) await file();
  });
  await until(
    'a backlog',
    async () => (await sandbox.operator.metric('capi_hetzner_csr_pending', seriesOf(tenant))) > 200,
  );
  for (const { kubelet, ip } of [neighbour, other.node]) {
    expect(await decided(await kubelet.requestCertificate([ip]))).toBe('Approved');
  }
  await Promise.all(flood);

  expect(await decided(await node.kubelet.requestCertificate([node.ip]))).toBe('Approved');
  expect(await decided(await neighbour.kubelet.requestCertificate([node.ip]))).toBe('Denied');
  expect(tenant.robot.log.length - requestsBefore).toBeLessThanOrEqual(12);
  const events = await tenant.kube.events('CSRDenied');
  expect(events.filter(({ message }) => message.includes(`node ${node.kubelet.name}.`))).toHaveLength(10);
});

// Last, since every restart of the operator would go through these clusters again.
test('workload clusters that never answer hold up no other', async () => {
  const sockets = [];
  const silent = createServer((socket) => sockets.push(socket.on('error', () => {})));
  await once(silent.listen(0, sandbox.surroundings.address), 'listening');
  sandbox.onStop(() => silent.close() && sockets.map((socket) => socket.destroy()));
  const server = `https://${sandbox.surroundings.address}:${silent.address().port}`;
  const cutOff = await sandbox.addTenant();
  const names = Array.from({ length: 25 }, (_, index) => `silent-${index}`);
  for (const name of names) {
    await setKubeconfig(cutOff, ({ clusters }) => Object.assign(clusters[0].cluster, { server }), name);
    await cutOff.kube.apply(sharingCluster({}, name));
  }
  await until('a connection from each', () => sockets.length >= names.length);

  const { node } = await clusterWithNode();

  expect(await decided(await node.kubelet.requestCertificate([node.ip]))).toBe('Approved');
  await cutOff.kube.untilReady(HetznerCluster, names[0]);
});
