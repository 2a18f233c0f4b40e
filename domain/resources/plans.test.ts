import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { planLoadBalancer } from '../load-balancers/api-plan.ts';
import { apiService } from '../load-balancers/api-services.ts';
import { checkFirewallCount } from './firewall-plan.ts';
import { planRoutes, routeEntry } from './route-plan.ts';
import { planSubnets } from './subnet-plan.ts';

const spec = { enabled: true, type: 'lb11', algorithm: 'round_robin', port: 6443 };
const network = { id: 1, ip_range: '10.0.0.0/16', subnets: [], routes: [] };
const attached = [{ network: 1, ip: '10.0.0.2' }];
const publicNet = { enabled: true, ipv4: { ip: '203.0.113.1' }, ipv6: { ip: '2001:db8::1' } };
const whats = ({ changes }) => changes.map(({ what }) => what);

function planFor({ host = '203.0.113.1', ledger = [], ...input }, balancer = {}) {
  const cluster = { metadata: {}, spec: { controlPlaneEndpoint: { host } } };
  return planLoadBalancer(
    { cluster, spec, listenPort: 443, controlPlanes: [], backends: [], isBorrowed: false, ...input },
    {
      id: 7,
      load_balancer_type: { name: 'lb11' },
      algorithm: { type: 'round_robin' },
      public_net: publicNet,
      private_net: [],
      services: [apiService(spec, 443)],
      targets: [],
      ...balancer,
    },
    new Set(ledger),
  );
}

test('public targets become private one at a time', () => {
  const backends = [1, 2].map((id) => ({ name: `cp${id}`, serverID: id, server: { id, private_net: attached } }));
  const plan = (...ids) =>
    planFor({ network, backends }, { private_net: attached, targets: ids.map((id) => ({ server: { id } })) });
  expect(whats(plan(1, 2))[0]).toBe('remove target 1 from load balancer 7');
  expect(whats(plan(2))).toEqual(['add target 1 to load balancer 7, for cp1']);
});

test('a control plane keeps its target while its server is missing from the list', () => {
  const backends = [{ name: 'cp', serverID: 1 }];
  expect(whats(planFor({ backends, ledger: ['target 1'] }, { targets: [{ server: { id: 1 } }] }))).toEqual([]);
});

test("CAPH's IPv6 target stays, in any spelling, until its machine goes", () => {
  const host = { provisioningState: 'provisioned', ipv4: '203.0.113.10', ipv6: '2001:DB8:5:0::1' };
  const targets = [{ ip: { ip: host.ipv4 } }, { ip: { ip: '2001:db8:5::1' } }];
  expect(whats(planFor({ backends: [{ name: 'cp', host }] }, { targets }))).toEqual([]);
  expect(whats(planFor({ backends: [{ name: 'cp', host, isLeaving: true }] }, { targets }))).toHaveLength(2);
});

test('the public interface is not turned off under the endpoint, nor on without a need', () => {
  const cutting = planFor({ spec: { ...spec, publicInterface: false } });
  expect([whats(cutting), cutting.problems[0].reason]).toEqual([[], 'PublicInterfaceInUse']);
  const off = { public_net: { ...publicNet, enabled: false }, private_net: attached };
  expect(whats(planFor({ host: '10.0.0.2' }, off))).toEqual([]);
  expect(whats(planFor({}, off))).toEqual(['turn the public interface of load balancer 7 on']);
});

test('the PROXY protocol stays on if it was on before the service was ours', () => {
  const services = [{ ...apiService(spec, 443), proxyprotocol: true }];
  const first = planFor({}, { services });
  expect([whats(first), whats(planFor({ ledger: first.ledger.entries }, { services }))]).toEqual([[], []]);
  expect(whats(planFor({ ledger: ['service 443'] }, { services }))).toEqual(['update service 443 of load balancer 7']);
});

test('a port that the endpoint has had stays, even if it is listed as an extra service for a while', () => {
  const services = [443, 8443].map((port) => apiService(spec, port));
  // As the first release left it.
  let ledger = ['service 443', 'service 8443'];
  const planWith = (...extraServices) => {
    const plan = planFor({ listenPort: 8443, spec: { ...spec, extraServices }, ledger }, { services });
    ledger = plan.ledger.entries;
    return [...whats(plan), ...plan.problems.map(({ reason }) => reason)];
  };
  expect(planWith()).toEqual([]);
  expect(planWith({ listenPort: 443, destinationPort: 6443 })).toEqual([]);
  expect(planWith({ listenPort: 443, destinationPort: 80 })).toEqual(['ExtraServiceInvalid']);
  expect(planWith()).toEqual([]);
});

test('a borrowed network gets a subnet only if it has none, or the spec chooses one', () => {
  const subnets = [{ type: 'cloud', ip_range: '10.0.9.0/24', network_zone: 'eu-central' }];
  const plan = (subnetCidrBlock, subnets) =>
    planSubnets({ id: 1, subnetCidrBlock }, undefined, { ...network, subnets }, new Set()).ledger.entries;
  expect(plan('10.0.0.0/24', subnets)).toEqual([]);
  expect(plan('10.0.0.0/24', [])).toEqual(['subnet 10.0.0.0/24']);
  expect(plan('10.0.1.0/24', subnets)).toEqual(['subnet 10.0.1.0/24']);
});

test('a sixth firewall for one server is refused', () => {
  const five = Array(5).fill({ appliesTo: 'Workers' });
  checkFirewallCount([...five, { appliesTo: 'ControlPlane' }]);
  expect(() => checkFirewallCount([...five, { appliesTo: 'All' }])).toThrow('6 for Workers');
});

test('routes settle, with each foreign one kept and each other wanted one there', async () => {
  const route = fc.record({
    destination: fc.nat(5).map((index) => `10.244.${index}.0/24`),
    gateway: fc.nat(2).map((index) => `10.0.0.${index + 2}`),
    isOurs: fc.boolean(),
  });
  const table = fc.uniqueArray(route, { selector: ({ destination }) => destination });
  const settles = fc.asyncProperty(table, table, async (present, wanted) => {
    let routes = present;
    const networks = {
      addRoute: (_id, added) => (routes = [...routes, added]),
      deleteRoute: (_id, gone) => (routes = routes.filter((each) => each !== gone)),
    };
    const ledger = new Set(present.filter(({ isOurs }) => isOurs).map(routeEntry));
    const next = () => planRoutes(wanted, { ...network, routes }, ledger).changes[0];
    for (let count = 0; next() && count < 20; count++) await next().apply({ networks });

    const foreign = present.filter(({ isOurs }) => !isOurs);
    const free = wanted.filter(({ destination }) => !foreign.some((each) => each.destination === destination));
    expect(next()).toBeUndefined();
    expect(routes.map(routeEntry).sort()).toEqual([...foreign, ...free].map(routeEntry).sort());
  });
  await fc.assert(settles, { seed: 3 });
});
