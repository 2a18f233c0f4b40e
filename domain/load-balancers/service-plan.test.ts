import { expect, test } from '@jest/globals';
import { planServiceLoadBalancer } from './service-plan.ts';
import { listenersFor } from './service-spec.ts';

const host = (number) => ({
  name: `bm-${number}`,
  isLeaving: false,
  host: { provisioningState: 'provisioned', ipv4: `203.0.113.${number}` },
});
const ports = (...numbers) =>
  listenersFor(
    {
      service: { spec: { ports: numbers.map((port) => ({ port, nodePort: 30_000 + port })) } },
      annotations: {},
      dropped: [],
    },
    [],
  ).listeners;
const loadBalancerWith = (fields) => ({
  labels: {},
  id: 7,
  name: 'a',
  public_net: { enabled: true, ipv4: { ip: '198.51.100.1' }, ipv6: { ip: '2001:db8::1' } },
  private_net: [],
  load_balancer_type: { name: 'lb11', max_services: 2, max_targets: 2 },
  algorithm: { type: 'round_robin' },
  services: [],
  targets: [],
  ...fields,
});
const target = (number) => ({ type: 'ip', ip: { ip: `203.0.113.${number}` } });
const planFor = (input, fields) =>
  planServiceLoadBalancer({ annotations: {}, services: [], backends: [], ...input }, loadBalancerWith(fields));
const changesIn = ({ changes }) => changes.map(({ what }) => what);

test('a full load balancer keeps what it has, and says what is left out', () => {
  const plan = planFor(
    { services: ports(1, 2, 3), backends: [1, 2, 3].map(host) },
    { services: ports(3), targets: [target(3)] },
  );
  expect(changesIn(plan)).toEqual([
    'add target 203.0.113.1 to load balancer 7, for bm-1',
    'add service 1 to load balancer 7',
  ]);
  expect(plan.warnings.map(({ message }) => message)).toEqual([
    expect.stringContaining('the ports 2'),
    expect.stringContaining('the nodes bm-2'),
  ]);
});

test('one more Node that finds no room does not change a warning that names ten already', () => {
  const warningsWith = (count) =>
    planFor({ backends: Array.from({ length: count }, (_, index) => host(index + 10)) }, {}).warnings;
  expect(warningsWith(20)).toMatchObject([{ message: expect.stringContaining('bm-21 and more') }]);
  expect(warningsWith(21)).toEqual(warningsWith(20));
});

test('of many cloud servers, as many as fit are added, and the warning names the next ten', () => {
  const backends = Array.from({ length: 50 }, (_, index) => index + 10).map((id) => ({
    name: `m-${id}`,
    isLeaving: false,
    serverID: id,
    server: { id, public_net: { ipv4: {} }, private_net: [] },
  }));
  const plan = planFor({ backends }, { targets: [target(1)] });
  expect(changesIn(plan)).toEqual([
    'add target 10 to load balancer 7, for m-10',
    'remove target 203.0.113.1 from load balancer 7',
  ]);
  expect(plan.warnings).toMatchObject([{ message: expect.stringMatching(/nodes m-12, .* m-21 and more/) }]);
});

test('a Node with no machine keeps its target, and gets none by what it says', () => {
  const backends = [{ name: 'bm-1', isLeaving: false, claimedAddresses: ['203.0.113.1', '203.0.113.2'] }];
  expect(changesIn(planFor({ backends }, { targets: [target(1), target(3)] }))).toEqual([
    'remove target 203.0.113.3 from load balancer 7',
  ]);
});

test('nothing listens on a load balancer that is to be private until it is', () => {
  const input = {
    annotations: { 'disable-public-network': true },
    services: ports(1),
    network: { id: 1, subnets: [] },
  };
  expect(changesIn(planFor(input))).toEqual([
    'attach load balancer 7 to network 1',
    'turn the public interface of load balancer 7 off',
  ]);
});

test('listeners stay while their certificate is awaited', () => {
  expect(changesIn(planFor({ services: undefined }, { services: ports(1) }))).toEqual([]);
});
