import { expect, test } from '@jest/globals';
import { Waiting } from '../../operator/outcomes.ts';
import { ANNOTATION_PREFIX } from './kubernetes-service.ts';
import { decideService } from './service-decision.ts';
import { requestOf } from './service-request.ts';
import { listenersFor } from './service-spec.ts';

const NETWORK = { id: 1, subnets: [] };
const backend = (id) => ({
  name: `node-${id}`,
  isLeaving: false,
  serverID: id,
  server: { id, name: `node-${id}`, public_net: { ipv4: {} }, private_net: [{ network: NETWORK.id }] },
});
const target = (id, use_private_ip) => ({ type: 'server', server: { id }, use_private_ip });

/** The changes to a load balancer that serves port 80, for a Service that wants private targets. */
function changesFor(facts, fields, spec) {
  const service = {
    metadata: { annotations: { [`${ANNOTATION_PREFIX}use-private-ip`]: 'true' } },
    spec: { ports: [{ port: 80, nodePort: 30_080 }], ...spec },
  };
  const request = requestOf({ spec: { controlPlaneRegions: ['fsn1'] } }, service);
  const balancer = {
    id: 7,
    labels: {},
    location: { name: 'fsn1' },
    public_net: { enabled: true, ipv4: { ip: '198.51.100.1' }, ipv6: {} },
    private_net: [{ network: NETWORK.id, ip: '10.0.0.2' }],
    load_balancer_type: { max_services: 5, max_targets: 25 },
    algorithm: {},
    services: listenersFor(request, []).listeners,
    targets: [],
    ...fields,
  };
  return decideService(request, { network: NETWORK, certificates: [], backends: [], ...facts }, balancer).changes;
}

const whatOf = ({ what }) => what;

test('private targets stay private while the network is not known', () => {
  const network = new Waiting('WaitingForNetwork', 'Waiting');
  expect(changesFor({ network, backends: [backend(1)] }, { targets: [target(1, true)] })).toEqual([]);
});

test('a load balancer that cannot join the network goes on getting public targets', () => {
  const changes = changesFor({ backends: [1, 2].map(backend) }, { private_net: [], targets: [target(1, false)] });
  expect(changes.map(whatOf)).toEqual([
    'attach load balancer 7 to network 1',
    'add target 2 to load balancer 7, for node-2',
  ]);
});

test('closing a Service with source ranges does not wait for the budget', () => {
  expect(changesFor({}, {}, { loadBalancerSourceRanges: ['192.0.2.0/24'] })).toMatchObject([
    { what: 'delete service 80 of load balancer 7', priority: 'restore' },
  ]);
});
