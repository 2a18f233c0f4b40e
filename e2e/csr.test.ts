import { X509Certificate } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { HetznerBareMetalMachine } from '../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../api/hetzner-cluster.ts';
import { CONSTANT_HOSTNAME_ANNOTATION, HOST_ANNOTATION } from '../api/names.ts';
import { decisionOn, patchHost, runningNode, untilDecided } from './sandbox/certificates.ts';
import { SigningRequest } from './sandbox/kubernetes/kubelet.ts';
import { CLUSTER, cluster, hostName, provisionedByCaph } from './sandbox/manifests.ts';
import { useSandbox } from './sandbox/testing.ts';

const sandbox = useSandbox({ hasWorkloadCluster: true, operator: { flags: ['--sync-period=5s'] } });

const decided = (name) => untilDecided(sandbox.workload.admin, name);
const soFar = (name) => decisionOn(sandbox.workload.admin, name);
const ask = async (kubelet, ...names) => decided(await kubelet.requestCertificate(names));
const approved = { type: 'Approved', reason: 'CSRValidationSucceed' };
const denied = (text) => ({ type: 'Denied', reason: 'CSRValidationFailed', message: expect.stringContaining(text) });

async function clusterWithNode(spec = {}) {
  const tenant = await sandbox.addTenant();
  await tenant.kube.apply(cluster(spec));
  return { tenant, node: await runningNode(sandbox, tenant) };
}

/** Two nodes, pinned to 10.0.16.10 and 10.0.16.11. */
async function clusterOnVSwitch(spec = {}) {
  const tenant = await sandbox.addTenant();
  const vSwitch = tenant.robot.vSwitches.add();
  const node = await runningNode(sandbox, tenant, { vSwitchIP: '10.0.16.10' });
  const neighbour = await runningNode(sandbox, tenant, { vSwitchIP: '10.0.16.11' });
  for (const { server } of [node, neighbour]) vSwitch.members.set(server.number, 'ready');
  await tenant.kube.apply(cluster({ vSwitch: { id: vSwitch.id, ipRange: '10.0.16.0/24' }, ...spec }));
  return { tenant, vSwitch, node, neighbour };
}

test.concurrent('a host that CAPH provisioned gets its certificate with no SSH, reboot or other write', async () => {
  const { tenant, node } = await clusterWithNode();

  const name = await node.kubelet.requestCertificate([node.ip, `${node.server.ipv6Net}2`]);

  expect(await decided(name)).toMatchObject(approved);
  const { status } = await sandbox.workload.admin.until(SigningRequest, name, ({ status }) => status?.certificate);
  expect(new X509Certificate(Buffer.from(status.certificate, 'base64')).checkIP(node.ip)).toBe(node.ip);
  expect((await tenant.kube.untilEvent('CSRApproved', CLUSTER)).message).toContain(name);
  const series = [`cluster="${tenant.namespace}/${CLUSTER}"`, 'decision="approved"'];
  expect(await sandbox.operator.metric('capi_hetzner_csr_decisions_total', ...series)).toBe(1);
  expect(tenant.robot.writes).toEqual([]);
});

test.concurrent("a node's public and vSwitch addresses are approved, and its neighbour's are denied", async () => {
  const { tenant, node, neighbour } = await clusterOnVSwitch();

  expect(await ask(node.kubelet, node.ip, '10.0.16.10')).toMatchObject(approved);
  expect(await ask(node.kubelet, node.ip, '10.0.16.11')).toMatchObject(denied('IP 10.0.16.11'));
  expect(await ask(node.kubelet, neighbour.ip)).toMatchObject(denied(`IP ${neighbour.ip}`));
  expect(await ask(node.kubelet, neighbour.kubelet.name)).toMatchObject(denied(`DNS ${neighbour.kubelet.name}`));
  expect(await tenant.kube.untilEvent('CSRDenied', CLUSTER)).toMatchObject({ type: 'Warning' });
});

test.concurrent('a vSwitch address is pending until Robot lists the server as a ready member', async () => {
  const { tenant, vSwitch, node } = await clusterOnVSwitch();
  tenant.robot.vSwitches.failingServers.add(node.server.number);
  vSwitch.members.set(node.server.number, 'in process');
  const since = Date.now();
  await ask(node.kubelet, '198.51.100.1');

  const name = await node.kubelet.requestCertificate(['10.0.16.10']);
  expect(await ask(node.kubelet, '198.51.100.1')).toMatchObject({ type: 'Denied' });
  expect(tenant.robot.requests(/^GET \/vswitch\//).at(-1).at).toBeGreaterThan(since);
  expect(await soFar(name)).toBeUndefined();

  vSwitch.members.set(node.server.number, 'ready');
  expect(await decided(name)).toMatchObject(approved);
});

test.concurrent('an address that only the Node object or hardwareDetails reports is denied', async () => {
  const { tenant, node } = await clusterWithNode();
  await node.kubelet.register([node.ip, '10.9.9.9']);
  const nics = [{ name: 'eth0', mac: '02:00:00:00:00:01', ip: '198.51.100.7/26' }];
  await patchHost(tenant, node, { status: { hardwareDetails: { nics } } });

  expect(await ask(node.kubelet, node.ip, '10.9.9.9')).toMatchObject(denied('IP 10.9.9.9'));
  expect(await ask(node.kubelet, '198.51.100.7')).toMatchObject(denied('IP 198.51.100.7'));
});

test.concurrent('an address that Robot gave the server just now is approved, and the old one no longer', async () => {
  const { node } = await clusterWithNode();
  await ask(node.kubelet, node.ip);

  node.server.ipv4 = '203.0.113.77';

  expect(await ask(node.kubelet, '203.0.113.77')).toMatchObject(approved);
  expect(await ask(node.kubelet, node.ip)).toMatchObject(denied(`IP ${node.ip}`));
});

test.concurrent('a mesh VPN address is approved only in a cluster whose extraIPRanges covers it', async () => {
  const csrApproval = { extraIPRanges: ['100.64.0.0/10'], extraDNSSuffixes: ['Mesh.Example.'] };
  const [plain, meshed] = await Promise.all([clusterWithNode(), clusterWithNode({ csrApproval })]);

  expect(await ask(plain.node.kubelet, '100.64.0.5')).toMatchObject(denied('IP 100.64.0.5'));
  const { kubelet, ip } = meshed.node;
  expect(await ask(kubelet, ip, '100.64.0.5', `${kubelet.name}.mesh.example`)).toMatchObject(approved);
});

test.concurrent("extraIPRanges never covers another machine's address, a gateway, the endpoint or a Service", async () => {
  const controlPlaneEndpoint = { host: '198.51.100.4', port: 6443 };
  const { node, neighbour } = await clusterOnVSwitch({
    controlPlaneEndpoint,
    csrApproval: { extraIPRanges: ['0.0.0.0/0', '::/0'] },
  });

  const expectations = {
    '10.0.16.11': 'another machine',
    '::ffff:a00:100b': 'IP 10.0.16.11: it is another machine',
    [neighbour.ip]: 'another machine',
    [`${neighbour.server.ipv6Net}2`]: 'another machine',
    '10.0.16.1': 'a gateway',
    '198.51.100.4': 'endpoint',
    '10.96.0.1': 'a Service address',
  };
  const decisions = await Promise.all(Object.keys(expectations).map((address) => ask(node.kubelet, address)));
  expect(decisions).toMatchObject(Object.values(expectations).map(denied));
  expect(await ask(node.kubelet, node.ip, '10.0.16.10', '100.64.0.5')).toMatchObject(approved);
});

test.concurrent('a node with a constant hostname is pending while its link is incomplete, then found through its host', async () => {
  const { tenant, node: witness } = await clusterWithNode();
  const server = tenant.listServer();
  const [host, bootstrap, machine, owner] = provisionedByCaph(tenant.namespace, 'constant', server);
  machine.spec.providerID = undefined;
  machine.metadata.annotations = { [CONSTANT_HOSTNAME_ANNOTATION]: 'true', 'cluster.x-k8s.io/paused': '' };
  await tenant.kube.apply(bootstrap, machine, owner, host);
  const kubelet = await sandbox.kubelet(`bm-demo-${server.number}`);

  const name = await kubelet.requestCertificate([server.ipv4]);
  await ask(witness.kubelet, '198.51.100.1');
  expect(await soFar(name)).toBeUndefined();

  const link = `${tenant.namespace}/${hostName(server)}`;
  await tenant.kube.annotate(HetznerBareMetalMachine, 'constant', HOST_ANNOTATION, link);
  expect(await decided(name)).toMatchObject(approved);
});

test.concurrent('a node of another cluster in the namespace stays pending', async () => {
  const { tenant, node: witness } = await clusterWithNode();
  const server = tenant.listServer();
  const [host, bootstrap, machine, owner] = provisionedByCaph(tenant.namespace, `other-${server.number}`, server);
  machine.metadata.labels = { 'cluster.x-k8s.io/cluster-name': 'other' };
  host.spec.status.hetznerClusterRef = owner.spec.clusterName = 'other';
  await tenant.kube.apply(cluster({}, 'other'), host, bootstrap, machine, owner);

  const name = await (await sandbox.kubelet(`bm-other-${server.number}`)).requestCertificate([server.ipv4]);
  await ask(witness.kubelet, '198.51.100.1');

  expect(await soFar(name)).toBeUndefined();
  const series = `cluster="${tenant.namespace}/${CLUSTER}"`;
  expect(await sandbox.operator.metric('capi_hetzner_csr_pending', series)).toBeGreaterThan(0);
  expect(await sandbox.operator.metric('capi_hetzner_csr_oldest_pending_age_seconds', series)).toBeGreaterThan(0);
});

test.concurrent("a service account's CSRs, and a node's for another signer, are untouched", async () => {
  const { node } = await clusterWithNode({ csrApproval: { mode: 'Enforce' } });
  const { admin } = sandbox.workload;
  const { spec } = await admin.get(SigningRequest, await node.kubelet.requestCertificate([node.ip]));
  const file = (client, name, signerName) =>
    client.create(SigningRequest, { metadata: { name }, spec: { ...spec, signerName } });
  const asServiceAccount = (name, signerName) =>
    admin.client.request({
      method: 'POST',
      url: '/apis/certificates.k8s.io/v1/certificatesigningrequests',
      headers: { 'Impersonate-User': 'system:serviceaccount:default:app', 'Impersonate-Group': 'system:masters' },
      data: { metadata: { name }, spec: { ...spec, signerName } },
    });

  await asServiceAccount('own-purpose', 'example.com/mesh');
  await asServiceAccount('posing', spec.signerName);
  await file(node.kubelet.client, 'client', 'kubernetes.io/kube-apiserver-client-kubelet');
  await ask(node.kubelet, '198.51.100.1');

  for (const name of ['own-purpose', 'posing', 'client']) expect(await soFar(name)).toBeUndefined();
});

test.concurrent('a request for client authentication too, and an oversized one, are denied', async () => {
  const { node, neighbour } = await clusterOnVSwitch();
  const { spec } = await sandbox.workload.admin.get(SigningRequest, await neighbour.kubelet.requestCertificate([]));

  const usages = [...spec.usages, 'client auth'];
  await neighbour.kubelet.client.create(SigningRequest, { metadata: { name: 'both-ways' }, spec: { ...spec, usages } });

  expect(await decided('both-ways')).toMatchObject(denied('the usage "client auth" is not allowed'));
  expect(await ask(node.kubelet, ...Array.from({ length: 600 }, (_, index) => `name-${index}`))).toMatchObject(
    denied('larger than 8192 bytes'),
  );
});

test.concurrent('nothing is denied during a Robot outage, and all is decided after it', async () => {
  const { tenant, node } = await clusterWithNode();
  await ask(node.kubelet, node.ip);
  const recover = tenant.robot.intercept(() => ({ status: 503, body: 'Service Unavailable' }));
  node.server.additionalIPs.push('203.0.113.5');

  const [added, foreign] = [
    await node.kubelet.requestCertificate(['203.0.113.5']),
    await node.kubelet.requestCertificate(['203.0.113.6']),
  ];
  const { message } = await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'Retrying', 'CSRApprovalReady');
  expect(message).toContain('Robot');
  expect([await soFar(added), await soFar(foreign)]).toEqual([undefined, undefined]);

  recover();
  expect(await decided(added)).toMatchObject(approved);
  expect(await decided(foreign)).toMatchObject(denied('IP 203.0.113.6'));
});

test.concurrent('Disabled touches nothing, ApproveOnly never denies, and Enforce catches up', async () => {
  const { tenant, node } = await clusterWithNode({ csrApproval: { mode: 'Disabled' } });
  const setMode = (mode) => tenant.kube.patch(HetznerCluster, CLUSTER, { spec: { csrApproval: { mode } } });
  const bad = await node.kubelet.requestCertificate(['198.51.100.1']);
  const good = await node.kubelet.requestCertificate([node.ip]);
  await tenant.kube.patch(HetznerCluster, CLUSTER, { spec: { csrApproval: { extraDNSSuffixes: ['example'] } } });
  await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'Disabled', 'CSRApprovalReady');
  expect(await soFar(good)).toBeUndefined();

  await setMode('ApproveOnly');
  expect(await decided(good)).toMatchObject(approved);
  await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'Ready', 'CSRApprovalReady');
  expect(await soFar(bad)).toBeUndefined();

  await setMode('Enforce');
  expect(await decided(bad)).toMatchObject(denied('IP 198.51.100.1'));
});
