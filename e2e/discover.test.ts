import { expect, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../api/hetzner-bare-metal-host.ts';
import { runToEnd } from './sandbox/command.ts';
import { secret } from './sandbox/manifests.ts';
import { BUNDLE } from './sandbox/operator.ts';
import { useSandbox } from './sandbox/testing.ts';

const sandbox = useSandbox({ operator: false });

const discover = (args, env) => runToEnd([...BUNDLE, 'discover', ...args], { ...sandbox.operatorEnv, ...env });
const loginOf = ({ robot }) => ({ HETZNER_ROBOT_USER: robot.user, HETZNER_ROBOT_PASSWORD: `${robot.password}\r\n` });

test.concurrent('prints hosts that apply, notes the servers that it leaves out, and only reads', async () => {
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

test.concurrent('reads the login from a Secret, and prints a table or JSON', async () => {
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
  ['an unknown server', ['7'], {}, 'this account has no server 7'],
  ['a missing Secret', ['--secret=absent'], {}, 'has no Secret absent'],
  ['a wrong key', ['--secret=hetzner', '--user-key=login'], {}, 'no value for the key "login"'],
  ['a pool that is no label', ['--pool=a b'], {}, 'Use up to 63 letters'],
])('with %s it prints nothing, names the cause and exits with 1', async (_what, args, env, cause) => {
  const tenant = await sandbox.addTenant();
  const result = await discover(['-n', tenant.namespace, ...args], { ...loginOf(tenant), ...env });
  expect(result).toEqual({ exitCode: 1, stdout: '', stderr: expect.stringContaining(cause) });
});
