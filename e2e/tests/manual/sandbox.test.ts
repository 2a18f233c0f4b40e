import { beforeAll, expect, jest, test } from '@jest/globals';
import { Cluster } from '../../../api/cluster-api.ts';
import { shellBlocksOf } from '../../harness/manual.ts';
import { openPlayground, PLAYGROUND_OPTIONS } from '../../harness/playground.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// A newcomer's first steps, in what `make sandbox` builds. Each test goes on from the last.

jest.setTimeout(600_000);

const sandbox = useSandbox(PLAYGROUND_OPTIONS);
let rehearsal;

beforeAll(async () => {
  rehearsal = await (await openPlayground(sandbox)).build({ cloud: 1, dedicated: 1 });
});

test('make a cluster', async () => {
  const shown = await rehearsal.terminal.follow('how-to/practise-in-the-sandbox', 'Make a cluster');
  expect(shown.match(/^shop-\S+ +Ready /gm)).toHaveLength(6);
  expect(await rehearsal.terminal.type('capi-hetzner doctor shop')).not.toMatch(/warning/);
});

test.each(['demo', 'shop'])('add a volume to %s', async (name) => {
  const { commands } = shellBlocksOf('how-to/use-volumes').find(({ heading }) => heading === 'Claim a volume');
  await rehearsal.terminal.type(commands.replaceAll('demo.kubeconfig', `${name}.kubeconfig`));
  const { volumes, servers } = rehearsal.tenant.cloud;
  expect(servers.all.get(volumes.list.at(-1).server).name).toMatch(new RegExp(`^${name}-`));
});

test('find a leak, and nothing else', async () => {
  const shown = await rehearsal.terminal.follow('how-to/practise-in-the-sandbox', 'Find a leak');
  expect(shown.match(/hcloud \w+ delete/g)).toEqual(['hcloud server delete', 'hcloud volume delete']);
});

test("make a private cluster with a dedicated worker, as the how-to's file does", async () => {
  const { number } = rehearsal.deliverServer().listing;
  const { commands } = shellBlocksOf('how-to/create-a-cluster').find(({ heading }) => heading === 'Use a file');
  await rehearsal.terminal.type(
    commands
      .replace('name: demo', 'name: mixed')
      .replace('1001', number)
      .replace('minSizeGB: 400', 'rotational: false'),
  );
  const nodes = await rehearsal.terminal.type('kubectl --kubeconfig mixed.kubeconfig get nodes');
  expect(nodes.match(/ Ready /g)).toHaveLength(3);
});

test('delete a cluster', async () => {
  await rehearsal.terminal.type('kubectl delete cluster shop --timeout 5m');
  expect(await rehearsal.tenant.kube.find(Cluster, 'shop')).toBeUndefined();
  expect(rehearsal.tenant.cloud.servers.list.filter(({ name }) => name.startsWith('shop-'))).toEqual([]);
  const fails = (command) =>
    rehearsal.terminal.type(command).then(
      () => false,
      () => true,
    );
  await until('its API server to stop', () => fails('kubectl --kubeconfig shop.kubeconfig get nodes'));
  await until('its add-ons to go', () => fails('kubectl get configmap shop-csi'));
});
