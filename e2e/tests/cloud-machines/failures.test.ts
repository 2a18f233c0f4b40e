import { expect, test } from '@jest/globals';
import { Machine, Namespace } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { SKIP_NAMESPACE_ANNOTATION } from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { documentedErrors } from '../../harness/cloud/error-codes.ts';
import { balanced, counts, NETWORK, SSH_RULE } from '../../harness/fixtures/cluster.ts';
import { CLUSTER, cloudMachine, cluster } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// Each call keeps failing, first late and then outright, until its object gives a reason that a user can act on. Then
// Hetzner recovers, and the work is completed. error-codes.test.ts has all the codes; EVERY_CODE=1 runs them here too.

const sandbox = useSandbox({ operator: { flags: ['--sync-period=2s'] } });

const STALLS = /^HCloud(KeepsFailing|ChangeRefused|LimitReached|CredentialsInvalid)$|^ServerDeleteFailed$/;
const BALANCER = '/load_balancers/{id}';
const FIREWALL = { hcloudFirewalls: [{ name: 'ssh', rules: [SSH_RULE] }] };
const GROUP = { hcloudPlacementGroups: [{ name: 'cp' }] };
const lb = (cloud) => cloud.loadBalancers.list[0];
const wall = (cloud) => cloud.firewalls.list[0];
const server = (cloud) => cloud.servers.named('a');
const edit = (spec) => (tenant) => tenant.kube.patch(HetznerCluster, CLUSTER, { spec });
const editLoadBalancer = (controlPlaneLoadBalancer) => edit({ controlPlaneLoadBalancer });
const remove = ({ kube }) => kube.delete(HetznerCluster, CLUSTER);
const isEmpty = (cloud) => counts(cloud).join() === '0,0,0,0';
const addControlPlane = ({ kube }) => kube.apply(cloudMachine('a', {}, { isControlPlane: true }));
const subnets = [{ type: 'cloud', ip_range: '10.0.9.0/24', network_zone: 'eu-central' }];
const borrowing = ({ cloud }) => ({
  hcloudNetwork: {
    enabled: true,
    id: cloud.networks.add({ name: 'net', ip_range: '10.0.0.0/16', subnets }).id,
    subnetCidrBlock: '10.0.1.0/24',
  },
});

/** With no `cause`, the call is made for the new cluster. `action` is its command, if it has one. */
const ROWS = [
  { call: 'GET /networks', spec: NETWORK, isDone: (cloud) => cloud.networks.list.length === 1 },
  { call: 'POST /networks', spec: NETWORK, isDone: (cloud) => cloud.networks.list.length === 1 },
  { call: 'DELETE /networks/{id}', spec: NETWORK, cause: remove, isDone: isEmpty },
  {
    call: 'POST /networks/{id}/actions/add_subnet',
    action: 'add_subnet',
    spec: borrowing,
    isDone: (cloud) => cloud.networks.list[0].subnets.length === 2,
  },
  {
    call: 'POST /networks/{id}/actions/delete_subnet',
    action: 'delete_subnet',
    spec: borrowing,
    cause: remove,
    isDone: (cloud) => cloud.networks.list[0].subnets.length === 1,
  },
  {
    call: 'POST /load_balancers',
    action: 'create_load_balancer',
    spec: { ...NETWORK, ...balanced() },
    isDone: (cloud) => counts(cloud)[1] === 1 && lb(cloud).services.length === 1 && lb(cloud).private_net.length === 1,
  },
  { call: `DELETE ${BALANCER}`, action: 'delete_load_balancer', spec: balanced(), cause: remove, isDone: isEmpty },
  {
    call: `POST ${BALANCER}/actions/add_service`,
    action: 'add_service',
    spec: balanced({ extraServices: [{ listenPort: 80 }] }),
    isDone: (cloud) => lb(cloud).services.length === 2,
  },
  {
    call: `POST ${BALANCER}/actions/update_service`,
    action: 'update_service',
    spec: balanced(),
    cause: editLoadBalancer({ healthCheck: { retries: 5 } }),
    isDone: (cloud) => lb(cloud).services[0].health_check.retries === 5,
  },
  {
    call: `POST ${BALANCER}/actions/delete_service`,
    action: 'delete_service',
    spec: balanced({ extraServices: [{ listenPort: 80 }] }),
    cause: editLoadBalancer({ extraServices: null }),
    isDone: (cloud) => lb(cloud).services.length === 1,
  },
  {
    call: `POST ${BALANCER}/actions/add_target`,
    action: 'add_target',
    spec: balanced(),
    cause: addControlPlane,
    isDone: (cloud) => lb(cloud).targets.length === 1,
  },
  {
    call: `POST ${BALANCER}/actions/remove_target`,
    action: 'remove_target',
    spec: balanced(),
    async cause(tenant) {
      await addControlPlane(tenant);
      await until('the target', () => lb(tenant.cloud).targets.length);
      server(tenant.cloud).protection.delete = true;
      await tenant.kube.delete(Machine, 'a');
    },
    isDone: (cloud) => lb(cloud).targets.length === 0,
  },
  {
    call: `POST ${BALANCER}/actions/attach_to_network`,
    action: 'attach_to_network',
    spec: { ...NETWORK, ...balanced() },
    cause: ({ cloud }) => lb(cloud).private_net.pop(),
    isDone: (cloud) => lb(cloud).private_net.length === 1,
  },
  {
    call: `POST ${BALANCER}/actions/detach_from_network`,
    action: 'detach_from_network',
    spec: ({ cloud }) => ({ ...NETWORK, ...balanced({ name: cloud.loadBalancers.add({ name: 'front' }).name }) }),
    cause: remove,
    isDone: (cloud) => lb(cloud).private_net.length === 0,
  },
  {
    call: `POST ${BALANCER}/actions/enable_public_interface`,
    action: 'enable_public_interface',
    spec: { ...NETWORK, ...balanced({ publicInterface: false }) },
    cause: editLoadBalancer({ publicInterface: true }),
    isDone: (cloud) => lb(cloud).public_net.enabled,
  },
  {
    call: `POST ${BALANCER}/actions/disable_public_interface`,
    action: 'disable_public_interface',
    spec: { ...NETWORK, controlPlaneLoadBalancer: { region: 'fsn1' } },
    cause: editLoadBalancer({ publicInterface: false }),
    isDone: (cloud) => !lb(cloud).public_net.enabled,
  },
  {
    call: `POST ${BALANCER}/actions/change_type`,
    action: 'change_load_balancer_type',
    spec: balanced(),
    cause: editLoadBalancer({ type: 'lb21' }),
    isDone: (cloud) => lb(cloud).load_balancer_type.name === 'lb21',
  },
  {
    call: `POST ${BALANCER}/actions/change_algorithm`,
    action: 'change_algorithm',
    spec: balanced(),
    cause: editLoadBalancer({ algorithm: 'least_connections' }),
    isDone: (cloud) => lb(cloud).algorithm.type === 'least_connections',
  },
  { call: 'POST /firewalls', spec: FIREWALL, isDone: (cloud) => counts(cloud)[3] === 1 },
  {
    call: 'POST /firewalls/{id}/actions/set_rules',
    action: 'set_firewall_rules',
    spec: FIREWALL,
    isDone: (cloud) => counts(cloud)[3] === 1 && wall(cloud).rules.length === 1,
  },
  {
    call: 'POST /firewalls/{id}/actions/apply_to_resources',
    action: 'apply_firewall',
    spec: FIREWALL,
    isDone: (cloud) => counts(cloud)[3] === 1 && wall(cloud).applied_to.length === 1,
  },
  {
    call: 'POST /firewalls/{id}/actions/remove_from_resources',
    action: 'remove_firewall',
    spec: FIREWALL,
    cause: remove,
    isDone: isEmpty,
  },
  { call: 'POST /placement_groups', spec: GROUP, isDone: (cloud) => counts(cloud)[2] === 1 },
  { call: 'GET /placement_groups', spec: GROUP, cause: remove, isDone: isEmpty },
  {
    call: 'POST /servers/{id}/actions/poweron',
    action: 'start_server',
    object: 'machine',
    cause: addControlPlane,
    isDone: (cloud) => server(cloud).status === 'running',
  },
  {
    call: 'POST /servers/{id}/actions/attach_to_network',
    action: 'attach_to_network',
    object: 'machine',
    spec: NETWORK,
    cause: addControlPlane,
    isDone: (cloud) => server(cloud).private_net.length === 1,
  },
  {
    call: 'PUT /servers/{id}',
    object: 'machine',
    async cause(tenant) {
      await addControlPlane(tenant);
      await tenant.kube.patch(HCloudMachine, 'a', { spec: { labels: { pool: 'x' } } });
      (await until('the server', () => server(tenant.cloud))).labels.pool = 'y';
    },
    isDone: (cloud) => server(cloud).labels.pool === 'x',
  },
  {
    call: 'DELETE /servers/{id}',
    action: 'delete_server',
    object: 'machine',
    async cause(tenant) {
      await addControlPlane(tenant);
      await tenant.kube.untilReady(HCloudMachine, 'a');
      await tenant.kube.delete(Machine, 'a');
    },
    isDone: (cloud) => cloud.servers.list.length === 0,
  },
];

function codesFor(call) {
  // The first of these ends in its own wait, the second in a wait for the token, and the third means "gone".
  const ownCourse = ['rate_limit_exceeded', 'unauthorized', ...(call.startsWith('DELETE') ? ['not_found'] : [])];
  const all = [...documentedErrors(call).keys()].filter((code) => !ownCourse.includes(code));
  // The pauses between failing reads grow too long for that many.
  return process.env.EVERY_CODE && !call.startsWith('GET') ? all : ['unavailable', 'forbidden'];
}

async function run({ call, action, object, spec = {}, cause, isDone }) {
  const tenant = await sandbox.addTenant();
  const { kube, cloud } = tenant;
  const [resource, name] = object === 'machine' ? [HCloudMachine, 'a'] : [HetznerCluster, CLUSTER];
  const untilStalledBy = (code) =>
    kube.until(resource, name, (it) => {
      const { reason, message } = conditionOf(it, 'Ready') ?? {};
      return STALLS.test(reason) && message.includes(`: ${code}`);
    });
  const faults = codesFor(call).map((code) => [code, () => cloud.failCall(call, code)]);
  const failLate = (leaves, times) => cloud.actions.failLate({ command: action, code: 'unknown_error', leaves, times });
  if (action) faults.unshift(['unknown_error', () => failLate('nothing', Number.POSITIVE_INFINITY)]);

  const start = () => kube.apply(cluster(typeof spec === 'function' ? spec(tenant) : spec));
  if (cause) await start().then(() => kube.untilReady(HetznerCluster, CLUSTER));
  let stop = faults[0][1]();
  await (cause ?? start)(tenant);
  for (const [index, [code]] of faults.entries()) {
    await untilStalledBy(code);
    stop();
    stop = faults[index + 1]?.[1]();
  }
  if (action) for (const leaves of ['half', 'all']) failLate(leaves, 1);
  await until('the repair', () => isDone(cloud));
  await until('the end', async () => {
    const current = await kube.find(resource, name);
    return !current || (!current.metadata.deletionTimestamp && conditionOf(current, 'Ready').status === 'True');
  });
  expect(isDone(cloud)).toBe(true);
  // Its polls would slow the later rows down.
  await kube.annotate(Namespace, kube.namespace, SKIP_NAMESPACE_ANNOTATION, 'true');
}

test.concurrent.each(ROWS)('$call that keeps failing gives a reason, and is completed afterwards', run);
