import { expect, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { HetznerIPRange } from '../../../api/hetzner-ip-range.ts';
import { runToEnd } from '../../harness/command.ts';
import { CLUSTER, cluster, host, provisionedByCaph, secret } from '../../harness/manifests.ts';
import { BUNDLE } from '../../harness/operator.ts';
import { sshSecret } from '../../harness/tenant.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox();

const discover = (args, env) => runToEnd([...BUNDLE, 'discover', ...args], { ...sandbox.operatorEnv, ...env });
const loginOf = ({ robot }) => ({ HETZNER_ROBOT_USER: robot.user, HETZNER_ROBOT_PASSWORD: `${robot.password}\r\n` });

test.concurrent('discover prints hosts that apply, notes the servers that it leaves out, and only reads', async () => {
  const tenant = await sandbox.addTenant();
  const usable = tenant.listServer({ name: 'db: "one"\n---' });
  const cancelled = tenant.listServer({ name: 'old\nkind: Secret', isCancelled: true });
  const ipv6Only = tenant.listServer({ ipv4: null });

  const { stdout, exitCode } = await discover(['--pool=no'], { ...loginOf(tenant), KUBECONFIG: undefined });
  expect(exitCode).toBe(0);
  expect(stdout).toMatch(new RegExp(`^# Left out: server ${cancelled.number} .*: cancelled$`, 'm'));
  expect(stdout).toContain(`# Left out: server ${ipv6Only.number} "": no IPv4 address`);
  await tenant.kube.kubectl(['apply', '--filename=-'], stdout);
  const labels = { product: 'ax42', datacenter: 'fsn1-dc7', 'baremetal-pool': 'no' };
  expect(await tenant.kube.list(HetznerBareMetalHost)).toMatchObject([
    { metadata: { name: `host-${usable.number}`, labels }, spec: { serverID: usable.number } },
  ]);
  expect(tenant.robot.log.map(({ line }) => line)).toEqual(['GET /server']);
});

test.concurrent('discover reads the login from a Secret, and prints a table or JSON', async () => {
  const tenant = await sandbox.addTenant();
  const [first, second] = [tenant.listServer({ name: 'first' }), tenant.listServer({ isCancelled: true })];
  await tenant.kube.apply(secret('other', { user: `${tenant.robot.user}\n`, password: tenant.robot.password }));

  const table = await discover(['--secret=hetzner', '-n', tenant.namespace, '-o', 'table']);
  expect(
    table.stdout
      .trim()
      .split('\n')
      .map((line) => line.split(/ +/)),
  ).toEqual([
    ['NUMBER', 'NAME', 'PRODUCT', 'DATACENTER', 'IPV4', 'NOTE'],
    [`${first.number}`, 'first', 'AX42', 'FSN1-DC7', first.ipv4, '-'],
    [`${second.number}`, '-', 'AX42', 'FSN1-DC7', second.ipv4, 'cancelled'],
  ]);
  const keys = ['--secret=other', '--user-key=user', '--password-key=password'];
  const json = await discover([...keys, '-n', tenant.namespace, '-o', 'json', `${first.number}`]);
  expect(JSON.parse(json.stdout)).toMatchObject([
    { number: first.number, manifest: { metadata: { namespace: tenant.namespace } } },
  ]);
});

test.concurrent.each([
  ['no login', [], { HETZNER_ROBOT_PASSWORD: '' }, 'set HETZNER_ROBOT_USER and HETZNER_ROBOT_PASSWORD'],
  ['a wrong password', [], { HETZNER_ROBOT_PASSWORD: 'wrong' }, 'Robot refused the webservice user or password'],
  [
    'a refused login, naming its source',
    [],
    { HETZNER_ROBOT_PASSWORD: 'wrong' },
    '(from HETZNER_ROBOT_USER and HETZNER_ROBOT_PASSWORD)',
  ],
  ['an unknown server', ['7'], {}, 'this account has no server 7'],
  ['a missing Secret', ['--secret=absent'], {}, 'has no Secret absent'],
  ['a wrong key', ['--secret=hetzner', '--user-key=login'], {}, 'no value for the key "login"'],
  ['a pool that is no label', ['--pool=a b'], {}, 'Use up to 63 letters'],
])('with %s discover prints nothing, names the cause and exits with 1', async (_what, args, env, cause) => {
  const tenant = await sandbox.addTenant();
  const result = await discover(['-n', tenant.namespace, ...args], { ...loginOf(tenant), ...env });
  expect(result).toEqual({ exitCode: 1, stdout: '', stderr: expect.stringContaining(cause) });
});

const doctor = (tenant, ...args) =>
  runToEnd([...BUNDLE, 'doctor', '-n', tenant.namespace, ...args], sandbox.operatorEnv);

/** A tenant whose namespace the operator leaves alone, so that every request to Hetzner is the command's. */
async function unattendedTenant() {
  const tenant = await sandbox.addTenant();
  const annotations = { 'capi.syself.com/skip-namespace': 'true' };
  await tenant.kube.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: tenant.namespace, annotations } });
  return tenant;
}

async function expectFindings(tenant, expected) {
  const { exitCode, stdout } = await doctor(tenant, '-o', 'json');
  const findings = JSON.parse(stdout).filter(({ check, result }) => result !== 'ok' && check !== 'Operator');
  expect(findings.map(({ check, result, message, cure }) => `${check}, ${result}: ${message}: ${cure}`)).toEqual(
    expected.map((pattern) => expect.stringMatching(pattern)),
  );
  expect(exitCode).toBe(2);
  expect(tenant.secretTexts.filter((text) => stdout.includes(text))).toEqual([]);
  expect([...tenant.robot.writes, ...tenant.cloud.writes]).toEqual([]);
}

const rescueKeys = cluster()[0].spec.sshKeys;

test.concurrent('doctor finds nothing wrong with a sound cluster', async () => {
  const tenant = await sandbox.addTenant();
  const { id } = tenant.robot.vSwitches.add();
  tenant.cloud.sshKeys.add('admin', tenant.osKey.public);
  const sshKeys = { ...rescueKeys, hcloud: [{ name: 'admin' }] };
  await tenant.kube.apply(cluster({ sshKeys, vSwitch: { id, ipRange: '10.0.16.0/24' } }), host(tenant.listServer()));
  await tenant.kube.untilReady(HetznerCluster, CLUSTER);
  await until('the range', async () => (await tenant.kube.list(HetznerIPRange))[0]?.status?.free);

  const { exitCode, stdout } = await doctor(tenant, CLUSTER);
  const checks = [
    'Cloud token',
    'Cloud SSH key',
    'Cloud budget',
    'Leaks',
    'Rescue SSH key',
    'Robot login',
    'Robot budget',
  ];
  expect(
    stdout
      .trim()
      .split('\n')
      .map((line) => line.split(/ {3,}/).slice(0, 2)),
  ).toEqual([
    ['CHECK', 'RESULT'],
    ...[...checks, 'Hosts', 'vSwitch', 'Robot firewall', 'Addresses', 'Host states', 'Cloud provider', 'Operator'].map(
      (check) => [check, 'ok'],
    ),
  ]);
  expect(stdout).toContain('253 are free');
  expect(exitCode).toBe(0);
});

test.concurrent('doctor takes a stalled cluster for a problem, and a rescue key that nothing needs for a warning', async () => {
  const tenant = await sandbox.addTenant();
  const sshKeys = { robotRescueSecretRef: { ...rescueKeys.robotRescueSecretRef, name: 'absent' } };
  await tenant.kube.apply(cluster({ sshKeys, controlPlaneLoadBalancer: { region: 'fsn1', name: 'absent' } }));
  await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'LoadBalancerNotFound');

  const { exitCode, stdout } = await doctor(tenant, '-o', 'json');
  expect(JSON.parse(stdout).filter(({ result }) => result !== 'ok')).toMatchObject([
    { check: 'Rescue SSH key', result: 'warning' },
    { check: 'Operator', result: 'problem', message: expect.stringContaining('LoadBalancerNotFound') },
  ]);
  expect(exitCode).toBe(2);
});

test.concurrent("doctor does not take CAPH's Ready condition for ours", async () => {
  const tenant = await unattendedTenant();
  await tenant.kube.apply(cluster());
  const conditions = [{ type: 'Ready', status: 'True', lastTransitionTime: '2025-01-01T00:00:00Z' }];
  await tenant.kube.patch(HetznerCluster, CLUSTER, { status: { ready: true, conditions } }, 'status');

  expect((await doctor(tenant)).stdout).toMatch(/Operator +warning +HetznerCluster demo has not been looked at/);
});

test.concurrent('doctor names each refused credential, and tries a Robot login only once', async () => {
  const tenant = await unattendedTenant();
  await tenant.kube.apply(
    tenant.credentials({ hcloud: 'wrong', 'hetzner-robot-password': 'wrong' }),
    sshSecret('rescue-ssh', { public: tenant.osKey.public, private: tenant.rescueKey.private }),
    cluster({ hcloudNetwork: { enabled: true }, vSwitch: { id: 61 } }),
  );
  await expectFindings(tenant, [
    /Cloud token, problem: .*refused.*: create a Read & Write token/,
    /Rescue SSH key, problem: .*not a pair: store both halves/,
    /Robot login, problem: .*refused.*: store the webservice user/,
  ]);
  expect(tenant.robot.log).toHaveLength(1);
});

test.concurrent('doctor names what is missing at Hetzner, a low budget and overlapping ranges', async () => {
  const tenant = await unattendedTenant();
  const { id } = tenant.robot.vSwitches.add();
  const [member, cancelled] = [tenant.listServer(), tenant.listServer({ isCancelled: true })];
  const [claimed, ...machine] = provisionedByCaph(tenant.namespace, 'worker', member);
  claimed.spec.status.vSwitch = { id, vlanID: 4010 };
  const [hetznerCluster, core] = cluster({
    sshKeys: { hcloud: [{ name: 'admin' }] },
    hcloudNetwork: { enabled: true, id: 42 },
    vSwitch: { id, ipRange: '10.96.5.0/24' },
  });
  core.spec.clusterNetwork = { services: { cidrBlocks: ['10.96.0.0/12', 'fd00::/108'] } };
  await tenant.kube.apply(hetznerCluster, core, claimed, machine, host(cancelled), host({ number: 7 }));
  tenant.cloud.sshKeys.add('Admin', tenant.osKey.public);
  tenant.cloud.remaining = 200;

  await expectFindings(tenant, [
    /Cloud SSH key, problem: .*no key "admin": .*name one of Admin/,
    /Cloud network, problem: .*no network 42/,
    /Cloud budget, warning: \d+ requests are left: wait/,
    /Rescue SSH key, problem: .*: set spec.sshKeys.robotRescueSecretRef/,
    /Hosts, warning: .* is cancelled: withdraw/,
    /Hosts, warning: Server 7 .* is not in the account/,
    /vSwitch, problem: .* is not a member .*: add server/,
    /Ranges, problem: .*10.96.5.0.24 overlaps the Service range/,
    /Machines, warning: .*the operator has not looked at it/,
  ]);
});

test.concurrent("doctor names what Robot's firewall blocks", async () => {
  const tenant = await unattendedTenant();
  const { id } = tenant.robot.vSwitches.add();
  const replies = { protocol: 'tcp', dst_port: '32768-65535', tcp_flags: 'ack' };
  const firewalls = [
    { input: [{ dst_port: '22' }, replies, { src_ip: '10.0.0.0/8' }], output: [{}] },
    { input: [{ dst_port: '22', src_ip: '198.51.100.7/32' }, replies, { src_ip: '10.0.0.0/8' }], output: [{}] },
    { input: [{ dst_port: '22' }], output: [{}] },
  ];
  const hosts = firewalls.map((firewall) => host(tenant.listServer({ firewall })));
  await tenant.kube.apply(cluster({ vSwitch: { id, ipRange: '10.0.16.0/24' } }), hosts);

  await expectFindings(tenant, [
    new RegExp(`Robot firewall, warning: .*${hosts[1].metadata.name} .*SSH`),
    new RegExp(`Robot firewall, warning: .*${hosts[2].metadata.name} .*the vSwitch.*: accept`),
    new RegExp(`Robot firewall, problem: .*${hosts[2].metadata.name} .*blocks the server's own connections.*: .*ack`),
  ]);
});

test.concurrent('doctor does not add a failed login to the one that the operator reports', async () => {
  const tenant = await sandbox.addTenant();
  await tenant.kube.apply(tenant.credentials({ 'hetzner-robot-password': 'wrong' }), cluster({ vSwitch: { id: 61 } }));
  await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'RobotCredentialsInvalid');

  await expectFindings(tenant, [/Robot login, problem: .*RobotCredentialsInvalid/]);
  expect(tenant.robot.log).toHaveLength(1);
});

test.concurrent('a server whose entry in Robot cannot be read is named, and not called missing', async () => {
  const tenant = await unattendedTenant();
  const [sound, odd] = [tenant.listServer(), tenant.listServer({ ipv4: 7 })];
  await tenant.kube.apply(cluster(), host(sound), host(odd));

  const listed = await discover([], loginOf(tenant));
  expect(listed).toMatchObject({ exitCode: 0, stdout: expect.stringContaining(`host-${sound.number}`) });
  expect(listed.stderr).toContain(`server ${odd.number}`);
  expect((await discover([`${odd.number}`], loginOf(tenant))).stderr).not.toContain('has no server');
  await expectFindings(tenant, [new RegExp(`Hosts, problem: .*/server/${odd.number} .*unusable`)]);
});

test.concurrent('doctor prints the remedy for a missing Secret beside it, and exits with 1 when it has no cluster to look at', async () => {
  const tenant = await unattendedTenant();
  expect(await doctor(tenant)).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('has no HetznerCluster') });

  await tenant.kube.apply(
    cluster({ hetznerSecretRef: { name: 'absent', key: { hcloudToken: 'hcloud' } } }),
    cluster({}, 'other'),
  );
  expect(await doctor(tenant)).toMatchObject({ exitCode: 1, stderr: expect.stringContaining(': demo, other') });
  expect(await doctor(tenant, CLUSTER)).toMatchObject({
    exitCode: 2,
    stdout: expect.stringMatching(
      /^Secrets +problem +Secret absent does not exist: create it, or correct hetznerSecretRef.name\n +Remedy: \w/m,
    ),
  });
});

test.concurrent('given a workload cluster, doctor and explain-csr ask for the management cluster', async () => {
  const { admin } = await sandbox.startControlPlane('workload');
  for (const command of [['doctor'], ['explain-csr', 'csr-1']]) {
    const result = await runToEnd([...BUNDLE, ...command, '--kubeconfig', admin.kubeconfigPath], sandbox.operatorEnv);
    expect(result).toEqual({ exitCode: 1, stdout: '', stderr: expect.stringContaining('at the management cluster') });
  }
});

test.concurrent.each(['discover', 'doctor', 'explain-csr'])(
  '%s gives its formats and exit codes in --help, and refuses an unknown format',
  async (command) => {
    const run = (...args) => runToEnd([...BUNDLE, command, ...args], sandbox.operatorEnv);
    expect(await run('--help')).toMatchObject({
      exitCode: 0,
      stdout: expect.stringMatching(/"json"[^]*Exit status: 0/),
    });
    expect(await run('-o', 'xml')).toEqual({ exitCode: 1, stdout: '', stderr: expect.stringContaining('table, json') });
  },
);
