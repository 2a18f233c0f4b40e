import { X509Certificate } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import {
  CLUSTER_NAME_LABEL,
  CONSTANT_HOSTNAME_ANNOTATION,
  HOST_ANNOTATION,
  PAUSED_ANNOTATION,
} from '../../../api/names.ts';
import { clusterLabels, MACHINE_LABEL } from '../../../domain/ownership/labels.ts';
import { Secret } from '../../../operator/objects.ts';
import { decisionOn, patchHost, runningNode, untilDecided } from '../../harness/certificates.ts';
import { runToEnd } from '../../harness/command.ts';
import { SigningRequest } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER, cloudMachine, hostName, provisionedByCaph, sharingCluster } from '../../harness/manifests.ts';
import { BUNDLE } from '../../harness/operator.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox({ hasWorkloadCluster: true, operator: { flags: ['--sync-period=5s'] } });

const decided = (name) => untilDecided(sandbox.workload.admin, name);
const soFar = (name) => decisionOn(sandbox.workload.admin, name);
const ask = async (kubelet, ...names) => decided(await kubelet.requestCertificate(names));
const approved = { type: 'Approved', reason: 'CSRValidationSucceed' };
const denied = (text) => ({ type: 'Denied', reason: 'CSRValidationFailed', message: expect.stringContaining(text) });

async function clusterWithNode(spec = {}) {
  const tenant = await sandbox.addTenant();
  await tenant.kube.apply(sharingCluster(spec));
  return { tenant, node: await runningNode(sandbox, tenant) };
}

/** Two nodes, pinned to 10.0.16.10 and 10.0.16.11. */
async function clusterOnVSwitch(spec = {}) {
  const tenant = await sandbox.addTenant();
  const vSwitch = tenant.robot.vSwitches.add();
  const node = await runningNode(sandbox, tenant, { vSwitchIP: '10.0.16.10' });
  const neighbour = await runningNode(sandbox, tenant, { vSwitchIP: '10.0.16.11' });
  for (const { server } of [node, neighbour]) vSwitch.members.set(server.number, 'ready');
  await tenant.kube.apply(sharingCluster({ vSwitch: { id: vSwitch.id, ipRange: '10.0.16.0/24' }, ...spec }));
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

test.concurrent('a node gets certificates for its vSwitch address after ipRange has moved away', async () => {
  const { tenant, node } = await clusterOnVSwitch();
  await tenant.kube.untilReady(HetznerBareMetalHost, hostName(node.server));
  await patchHost(tenant, node, { vSwitchIP: null });
  await tenant.kube.patch(HetznerCluster, CLUSTER, { spec: { vSwitch: { ipRange: '10.0.32.0/24' } } });
  await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'HostsOutsideRange', 'HostsInVSwitchRange');

  expect(await ask(node.kubelet, node.ip, '10.0.16.10')).toMatchObject(approved);
  await tenant.kube.untilReady(HetznerBareMetalHost, hostName(node.server));
});

test.concurrent('a vSwitch address is pending until Robot lists the server as a ready member', async () => {
  const { vSwitch, node } = await clusterOnVSwitch();
  vSwitch.members.set(node.server.number, 'in process');
  await ask(node.kubelet, '198.51.100.1');

  const name = await node.kubelet.requestCertificate(['10.0.16.10']);
  expect(await ask(node.kubelet, '198.51.100.1')).toMatchObject({ type: 'Denied' });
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
  machine.metadata.annotations = { [CONSTANT_HOSTNAME_ANNOTATION]: 'true', [PAUSED_ANNOTATION]: '' };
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
  machine.metadata.labels = { [CLUSTER_NAME_LABEL]: 'other' };
  host.spec.status.hetznerClusterRef = owner.spec.clusterName = 'other';
  await tenant.kube.apply(sharingCluster({}, 'other'), host, bootstrap, machine, owner);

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
  const { message } = await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'RobotUnavailable', 'CSRApprovalReady');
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

/** A cloud server with its machine. The machine is paused, so that the server stays as the test made it. */
async function cloudNode(tenant, networks = [], labels = {}) {
  const name = `cloud-${tenant.namespace}-${tenant.cloud.servers.list.length}`;
  const own = { ...clusterLabels({ metadata: { namespace: tenant.namespace, name: CLUSTER } }), [MACHINE_LABEL]: name };
  const server = tenant.cloud.servers.add({ name, location: 'fsn1', networks, labels: { ...own, ...labels } });
  const [bootstrap, machine, owner] = cloudMachine(name, { providerID: `hcloud://${server.id}` });
  machine.metadata.annotations = { [PAUSED_ANNOTATION]: '' };
  await tenant.kube.apply(bootstrap, machine, owner);
  return { server, kubelet: await sandbox.kubelet(name) };
}

/** Its network is 10.0.0.0/16. Another network of the project is 10.1.0.0/16. */
async function cloudCluster(spec = {}) {
  const tenant = await sandbox.addTenant();
  const [own, other] = ['10.0', '10.1'].map((prefix) => {
    const subnets = [{ type: 'cloud', network_zone: 'eu-central', ip_range: `${prefix}.0.0/24` }];
    return tenant.cloud.networks.add({ name: prefix, ip_range: `${prefix}.0.0/16`, subnets }).id;
  });
  await tenant.kube.apply(sharingCluster({ hcloudNetwork: { enabled: true, id: own }, ...spec }));
  return { tenant, own, other };
}

test.concurrent("a cloud node's private address counts in the cluster's own network alone", async () => {
  const { tenant, own, other } = await cloudCluster();
  const { server, kubelet } = await cloudNode(tenant, [own, other]);
  const neighbour = (await cloudNode(tenant, [own])).server;
  const [inOwn, inOther] = server.private_net.map(({ ip }) => ip);

  expect(await ask(kubelet, server.ipv4, `${server.ipv6Net}1`, inOwn)).toMatchObject(approved);
  for (const address of [inOther, neighbour.ipv4, neighbour.private_net[0].ip]) {
    expect(await ask(kubelet, address)).toMatchObject(denied(`IP ${address}`));
  }
  expect(tenant.robot.log).toEqual([]);
});

test.concurrent('a cloud server that the operator has just created gets its certificate', async () => {
  const tenant = await sandbox.addTenant();
  const name = `new-${tenant.namespace}`;
  await tenant.kube.apply(sharingCluster(), cloudMachine(name));
  const server = await until('the server', () => tenant.cloud.servers.named(name));

  expect(await ask(await sandbox.kubelet(name), server.ipv4)).toMatchObject(approved);
});

test.concurrent("a provider ID that names another cluster's server vouches for nothing", async () => {
  const { tenant } = await cloudCluster();
  const witness = await cloudNode(tenant);
  const { server, kubelet } = await cloudNode(tenant, [], { 'capi.syself.com/namespace': 'elsewhere' });
  await ask(kubelet);

  const name = await kubelet.requestCertificate([server.ipv4]);
  await ask(witness.kubelet, '198.51.100.1');

  expect(await soFar(name)).toBeUndefined();
});

test.concurrent("in a hybrid cluster, extraIPRanges covers neither half's addresses for the other", async () => {
  const { tenant, own } = await cloudCluster({ csrApproval: { extraIPRanges: ['0.0.0.0/0'] } });
  const [cloud, dedicated] = [await cloudNode(tenant, [own]), await runningNode(sandbox, tenant)];
  expect(await ask(cloud.kubelet, '100.64.0.5')).toMatchObject(approved);

  expect(await ask(cloud.kubelet, dedicated.ip)).toMatchObject(denied('another machine'));
  expect(await ask(dedicated.kubelet, cloud.server.private_net[0].ip)).toMatchObject(denied('another machine'));
  expect(await ask(dedicated.kubelet, '10.0.0.1')).toMatchObject(denied('a gateway'));
});

const explain = (tenant, ...args) =>
  runToEnd([...BUNDLE, 'explain-csr', `--namespace=${tenant.namespace}`, ...args], {
    ...sandbox.operatorEnv,
    KUBECONFIG: sandbox.management.admin.kubeconfigPath,
  });

test.concurrent('explain-csr names the source of each item, and exits by the decision', async () => {
  const { tenant, vSwitch, node } = await clusterOnVSwitch();
  const good = await node.kubelet.requestCertificate([node.ip, '10.0.16.10']);
  const bad = await node.kubelet.requestCertificate([node.ip, '10.0.16.11']);
  const stranger = await (await sandbox.kubelet('stranger')).requestCertificate([node.ip]);
  await Promise.all([decided(good), decided(bad)]);

  const table = await explain(tenant, good);
  expect(table).toMatchObject({ exitCode: 0, stdout: expect.stringMatching(/Recorded: +Approved/) });
  expect(table.stdout).toMatch(new RegExp(`10.0.16.10 +yes +pinned on .* vSwitch ${vSwitch.id}`));
  const json = await explain(tenant, bad, '-o', 'json');
  expect(json.exitCode).toBe(2);
  expect(JSON.parse(json.stdout)).toMatchObject({
    decision: 'deny',
    recorded: { type: 'Denied' },
    items: [
      { type: 'DNS', verdict: 'vouched', detail: `HetznerBareMetalMachine ${node.machineName}` },
      { value: node.ip, verdict: 'vouched', detail: `Robot lists it for server ${node.server.number}` },
      { value: '10.0.16.11', verdict: 'refused' },
    ],
  });
  expect(await explain(tenant, stranger)).toMatchObject({ exitCode: 3, stdout: expect.stringContaining('No machine') });
  expect(await explain(tenant, 'none')).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('no CSR none') });
});

test.concurrent('explain-csr changes nothing, and fails when it cannot ask Hetzner', async () => {
  const tenant = await sandbox.addTenant();
  const [hetznerCluster, owner] = sharingCluster();
  hetznerCluster.metadata.labels = { [CLUSTER_NAME_LABEL]: CLUSTER };
  hetznerCluster.metadata.annotations = { [PAUSED_ANNOTATION]: '' };
  await tenant.kube.apply(hetznerCluster, owner);
  const { server, kubelet } = await cloudNode(tenant);
  await tenant.kube.until(HCloudMachine, kubelet.name, ({ metadata }) => metadata.labels?.[CLUSTER_NAME_LABEL]);
  const name = await kubelet.requestCertificate([server.ipv4]);

  expect(await explain(tenant, name, '--cluster=demo')).toMatchObject({ exitCode: 0 });

  expect(await soFar(name)).toBeUndefined();
  expect((await tenant.kube.get(Secret, 'hetzner')).metadata.finalizers).toBeUndefined();
  expect(tenant.cloud.log.map(({ line }) => line)).toEqual(['GET /servers']);
  tenant.cloud.access = 'revoked';
  expect(await explain(tenant, name)).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('Cloud') });
});
