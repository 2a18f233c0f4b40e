import { expect, test } from '@jest/globals';
import { planServiceLoadBalancer } from './service-plan.ts';

const address = (number) => `203.0.113.${number}`;
const machine = (number, fields) => ({
  name: `bm-${number}`,
  isLeaving: false,
  host: { provisioningState: 'provisioned', ipv4: address(number) },
  ...fields,
});
const staleNode = (number) => ({ name: `a-${number}`, isLeaving: false, claimedAddresses: [address(number)] });
const [leaving, excluded, withNoNode] = [{ isLeaving: true }, { node: 'excluded' }, { node: 'unknown' }];

/** Such as "add 2 restore": the verb, the host and the priority. The load balancer holds four targets. */
function changesFor(backends, targets) {
  const { changes } = planServiceLoadBalancer(
    { annotations: {}, backends },
    {
      id: 7,
      labels: {},
      public_net: { enabled: true, ipv4: {}, ipv6: {} },
      private_net: [],
      load_balancer_type: { name: 'lb11', max_services: 5, max_targets: 4 },
      services: [],
      targets: targets.map((number) => ({ type: 'ip', ip: { ip: address(number) } })),
    },
  );
  return changes.map(({ what, priority = '' }) =>
    `${what.replace(/target 203\.0\.113\.(\d+).*/, '$1')} ${priority}`.trim(),
  );
}

test.each([
  ['a rollout adds before it removes', [machine(1, leaving), machine(2)], [1], ['add 2 restore', 'remove 1 target']],
  ['a fourth target is less urgent', [1, 2, 3, 4].map((each) => machine(each)), [1, 2, 3], ['add 4 target']],
  [
    'making room is as urgent as the addition',
    [...[1, 2, 3].map((each) => machine(each, leaving)), machine(4), machine(5)],
    [1, 2, 3, 4],
    ['remove 1 restore', 'remove 2 restore', 'remove 3 restore'],
  ],
  ['the last target waits for its successor', [machine(1, excluded), machine(2)], [1], ['add 2 restore']],
  ['what a Node asks for has no priority', [machine(1, excluded), machine(2)], [1, 2], ['remove 1']],
  ['a machine with no Node keeps a target and gets none', [machine(1, withNoNode), machine(2, withNoNode)], [1], []],
  ['an unknown target stays while no Node is listed', [machine(1, withNoNode)], [9], []],
  ['an unknown target stays while a Node is missing', [machine(1, withNoNode), machine(2)], [1, 2, 9], []],
  ['an unknown target goes otherwise', [machine(1, withNoNode), machine(2)], [2, 9], ['remove 9 target']],
  ['a leaving machine needs no Node', [machine(1, { ...leaving, ...withNoNode })], [1], ['remove 1 target']],
  ['stale Nodes take no room', [...[5, 6, 7, 8].map(staleNode), machine(1)], [], ['add 1 restore']],
  ["a stale Node keeps no machine's target", [staleNode(1), machine(1, leaving)], [1], ['remove 1 target']],
])('%s', (_title, backends, targets, expected) => {
  expect(changesFor(backends, targets)).toEqual(expected);
});
