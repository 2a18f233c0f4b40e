import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { CloudProject } from '../../hetzner/cloud/project.ts';
import { Clock } from '../../time/clock.ts';
import { hostItems } from './hosts.ts';
import { parsePrice } from './prices.ts';
import { collectionsOf, survey } from './survey.ts';

const collections = collectionsOf(
  new CloudProject('', { endpoint: { url: 'http://127.0.0.1:1' }, syncPeriodMs: 1, clock: new Clock() }),
);
const costing = (net) => [{ location: 'fsn1', price_monthly: { net } }];
const prices = {
  currency: 'EUR',
  primary_ips: [{ type: 'ipv4', prices: costing('0.5') }],
  load_balancer_types: [{ name: 'lb11', prices: costing('5') }],
  volume: { price_per_gb_month: { net: '0.044' } },
  server_backup: { percentage: '20' },
};
const OURS = { 'capi.syself.com/namespace': 'a', 'capi.syself.com/cluster': 'demo' };
const OF_MACHINE = { ...OURS, 'machine.caph-name': 'm' };
const CAPHS = { 'caph-cluster-demo': 'owned', 'machine.caph-name': 'm' };
const withRole = (role) => ({ ...OURS, 'capi.syself.com/role': role, 'hcloud-ccm/service-uid': 'uid' });

/** One shape serves for every kind. */
function listed(kind, labels, fields = {}) {
  const resource = {
    id: 7,
    name: 'x',
    labels,
    location: { name: 'fsn1' },
    server_type: { name: 'cx23', prices: costing('3') },
    load_balancer_type: { name: 'lb11' },
    public_net: { ipv4: { ip: '192.0.2.1' } },
    private_net: [],
    applied_to: [],
    targets: [],
    services: [],
    subnets: [],
    servers: [],
    size: 10,
    type: 'ipv4',
    ...fields,
  };
  return { kind, registered: collections.find((each) => each.kind === kind)?.registered ?? [], resource };
}
const server = (labels = OF_MACHINE, fields = {}) => listed('server', labels, fields);
const clusterWith = (metadata = {}, provisioned = true, spec = {}) => ({
  kind: 'HetznerCluster',
  metadata: { namespace: 'a', name: 'demo', ...metadata },
  spec,
  status: { initialization: { provisioned } },
});
const machine = (spec, metadata = {}, kind = 'HCloudMachine') => ({
  kind,
  metadata: { namespace: 'a', name: 'm', ...metadata },
  spec,
});

const empty = { services: [], nodes: [], storage: { persistentVolumes: [], claims: [] } };

function itemsOf(resources, { cluster = clusterWith(), isUser = true, workload = empty, list = prices, ...rest } = {}) {
  const hetznerClusters = cluster ? [cluster] : [];
  const listing = { project: 'p', clusters: isUser ? hetznerClusters : [], listed: resources, prices: list };
  const workloads = new Map(cluster ? [[cluster, workload]] : []);
  // A second token sees the same project.
  const listings = [{ ...listing, project: 'q', clusters: [] }, listing];
  const objects = { hetznerClusters, clusters: hetznerClusters, machines: [], cloudMachines: [], workloads };
  return survey({ listings, ...objects, ...rest }).map(({ item }) => item);
}

const named = { providerID: 'hcloud://7' };
const asking = { finalizers: ['infrastructure.cluster.x-k8s.io/hcloudmachine'] };
const deleted = { cluster: null, deleted: ['a/demo'] };
const claiming = { storage: { persistentVolumes: [], claims: [{ metadata: { uid: '1' } }] } };
const paused = { annotations: { 'cluster.x-k8s.io/paused': '' } };
const networked = clusterWith({}, true, { hcloudNetwork: { enabled: true } });

test.each([
  ['a server whose ID a machine has', server(), { cloudMachines: [machine(named)] }, 'owned'],
  ['one whose machine has only asked for it', server(), { cloudMachines: [machine({}, asking)] }, 'owned'],
  ['one whose Machine alone is restored', server(), { machines: [machine(named, {}, 'Machine')] }, 'owned'],
  ["one with CAPH's label and a machine", server(CAPHS), { cloudMachines: [machine(named)] }, 'owned'],
  ['one with no machine', server(), {}, 'leaked'],
  ['one whose machine has another', server(), { cloudMachines: [machine({ providerID: 'hcloud://8' })] }, 'leaked'],
  ['one that another tenant names', server(), { cloudMachines: [machine(named, { namespace: 'b' })] }, 'leaked'],
  ['one that is protected', server(OF_MACHINE, { protection: { delete: true } }), {}, 'protected'],
  ["one with CAPH's label alone", server(CAPHS), {}, 'unknown'],
  ['one of a paused HetznerCluster', server(), { cluster: clusterWith(paused) }, 'unknown'],
  ['one of a paused Cluster', server(), { clusters: [{ ...clusterWith(), spec: { paused: true } }] }, 'unknown'],
  ['one of a cluster that is new here', server(), { cluster: clusterWith({}, false) }, 'unknown'],
  ["one that its cluster's token does not see", server(), { isUser: false }, 'unknown'],
  ['one of a cluster that the user says is deleted', server(), deleted, 'unclaimed'],
  ['one whose Cluster is not restored yet', server(), { clusters: [] }, 'unknown'],
  ['one of a namespace that was not read', server(), { cluster: null, onlyNamespace: 'b' }, 'unknown'],
  ["CAPH's, with one namespace read", server(CAPHS), { cluster: null, onlyNamespace: 'a' }, 'unknown'],
  ["a cluster's network", listed('network', OURS), { cluster: networked }, 'owned'],
  ['a network that it does not ask for', listed('network', OURS), {}, 'leaked'],
  ["a lost network with others' servers", listed('network', OURS, { servers: [9] }), { cluster: null }, 'unknown'],
  ["a gone Service's load balancer", listed('load-balancer', withRole('service')), { workload: empty }, 'leaked'],
  [
    'one that the cluster lists by name',
    listed('load-balancer', withRole('service')),
    { workload: empty, cluster: clusterWith({}, true, { cloudProvider: { allowedLoadBalancers: ['x'] } }) },
    'protected',
  ],
  ['one whose workload cluster is unread', listed('load-balancer', withRole('service')), { workload: {} }, 'unknown'],
  ['a borrowed one', listed('load-balancer', { ...OURS, 'capi.syself.com/borrowed': 'true' }), {}, 'borrowed'],
  [
    'a volume that is being provisioned',
    listed('volume', withRole('volume'), { name: 'pvc-1' }),
    { workload: claiming },
    'owned',
  ],
  ['one with no PersistentVolume', listed('volume', withRole('volume')), { workload: empty }, 'leaked'],
  [
    'one that is attached all the same',
    listed('volume', withRole('volume'), { server: 9 }),
    { workload: empty },
    'unknown',
  ],
  ['a retained one', listed('volume', withRole('retained-volume')), { workload: empty }, 'retained'],
])('%s', (_name, resource, evidence, state) => {
  const command = ['leaked', 'unclaimed', 'retained'].includes(state) ? `hcloud ${resource.kind} delete 7` : undefined;
  expect(itemsOf([resource], evidence).map((item) => [item.state, item.command])).toEqual([[state, command]]);
});

const withNode = (name, spec = {}) => ({ workload: { ...empty, nodes: [{ metadata: { name }, spec }] } });
const inNetwork = { private_net: [{ network: 1 }] };
const gateway = server({ ...OURS, 'capi.syself.com/role': 'nat-gateway' }, { id: 8, ...inNetwork });
const selecting = { applied_to: [{ label_selector: { selector: 'capi.syself.com/cluster=demo' } }] };
const balancer = (labels, fields) => listed('load-balancer', labels, { targets: [{ server: { id: 7 } }], ...fields });
const withMachine = { cloudMachines: [machine(named)] };
const retained = listed('volume', withRole('retained-volume'));
const web = { kind: 'Service', metadata: { namespace: 'w', name: 'web', uid: 'new' }, spec: { type: 'LoadBalancer' } };
const asksForX = { ...web, metadata: { ...web.metadata, annotations: { 'load-balancer.hetzner.cloud/name': 'x' } } };
const volumeSeven = { metadata: { name: 'v' }, spec: { csi: { driver: 'csi.hetzner.cloud', volumeHandle: '7' } } };

test.each([
  ['a Node that is newer than the backup', [server()], withNode('n', named), 'leaked'],
  ['one that has no provider ID yet', [server()], withNode('x'), 'leaked'],
  ['a server whose workload cluster is down', [server()], { workload: {} }, 'leaked'],
  [
    "such a Node's volume",
    [server(), listed('volume', withRole('volume'), { server: 7 })],
    withNode('x'),
    'leaked leaked',
  ],
  [
    "another management cluster's",
    [server(), listed('network', OURS, { servers: [7] }), listed('volume', withRole('volume'))],
    { cluster: null, deleted: ['b/demo'] },
    'unclaimed unclaimed unclaimed',
  ],
  ['a firewall that is newer than the backup', [listed('firewall', OURS, selecting)], {}, 'unknown'],
  [
    "a deleted cluster's firewall on a server that stays",
    [server(OURS, { protection: { delete: true } }), listed('firewall', OURS, selecting)],
    deleted,
    'protected unknown',
  ],
  [
    'a NAT gateway that is newer than the backup, and its address',
    [listed('primary-ip', OURS, { assignee_id: 8 }), gateway, server(OF_MACHINE, inNetwork)],
    withMachine,
    'unknown unknown owned',
  ],
  ["the API server's load balancer", [server(), balancer(OURS)], withMachine, 'owned unknown'],
  ['one in front of dedicated servers', [balancer(OURS, { targets: [{ ip: { ip: '192.0.2.9' } }] })], {}, 'unknown'],
  ['a network with a vSwitch', [listed('network', OURS, { subnets: [{ vswitch_id: 1 }] })], {}, 'unknown'],
  ['one with a load balancer', [listed('network', OURS, { load_balancers: [3] })], deleted, 'unknown'],
  [
    "a Service's load balancer in front of unknown servers, and its certificate",
    [
      listed('certificate', withRole('service')),
      balancer(withRole('service'), { services: [{ http: { certificates: [7] } }] }),
    ],
    {},
    'unknown unknown',
  ],
  [
    'one whose Service is back from a backup',
    [listed('load-balancer', { ...withRole('service'), 'capi.syself.com/service': 'w.web' })],
    { workload: { services: [web] } },
    'unknown',
  ],
  [
    'one that a Service names',
    [listed('load-balancer', withRole('service'))],
    { workload: { services: [asksForX] } },
    'unknown',
  ],
  [
    'a retained volume that a cluster lists',
    [retained],
    { cluster: clusterWith({ name: 'next' }, true, { cloudProvider: { volumes: { allowed: ['7'] } } }) },
    'retained',
  ],
  [
    'one that a PersistentVolume names',
    [retained],
    { cluster: clusterWith({ name: 'next' }), workload: { storage: { claims: [], persistentVolumes: [volumeSeven] } } },
    'retained',
  ],
])('no command removes %s', (_name, resources, evidence, states) => {
  const items = itemsOf(resources, evidence);
  expect(items.map(({ state }) => state).join(' ')).toBe(states);
  expect(items.flatMap(({ command }) => command ?? [])).toEqual([]);
});

test("a gone Service's load balancer is removed, though the cluster's servers are still its targets", () => {
  expect(itemsOf([server(), balancer(withRole('service'))], withMachine)[1].command).toBe(
    'hcloud load-balancer delete 7',
  );
});

test("what has no cluster's labels is left out", () => {
  expect(itemsOf([server({ team: 'a' }), server({ 'caph-cluster-demo': 'shared' }, { id: 8 })])).toEqual([]);
});

test('a firewall is taken off its own cluster alone, and the selector stays text', () => {
  const ours = "capi.syself.com/namespace=a,capi.syself.com/cluster=demo,x='$(y)";
  const applied_to = [ours, 'team=a'].map((selector) => ({ label_selector: { selector } }));
  expect(itemsOf([listed('firewall', OURS, { applied_to })], deleted)[0].command).toBe(
    "hcloud firewall remove-from-resource 7 --type label_selector --label-selector 'capi.syself.com/namespace=a,capi.syself.com/cluster=demo,x='\\''$(y)' && hcloud firewall delete 7",
  );
});

test('every kind of the registry has a price', () => {
  const items = itemsOf(collections.map(({ kind }) => listed(kind, OURS)));
  expect(items).toHaveLength(collections.length);
  expect(items.filter(({ monthlyPrice }) => monthlyPrice === undefined)).toEqual([]);
});

test('an address is billed once, backups are added, and an unknown price is not 0', () => {
  const pricesOf = (resources, evidence) => itemsOf(resources, evidence).map(({ monthlyPrice }) => monthlyPrice);
  expect(pricesOf([server()])).toEqual([3.5]);
  expect(pricesOf([server(), listed('primary-ip', OURS, { ip: '192.0.2.1' })])).toEqual([3, 0.5]);
  expect(pricesOf([server(OURS, { backup_window: '22-02', public_net: { ipv4: null } })])).toEqual([3.6]);
  expect(pricesOf([server(OURS, { location: { name: 'new1' } })])).toEqual([undefined]);
  expect(pricesOf([server(), listed('volume', OURS)], { list: null })).toEqual([undefined, undefined]);
});

test('a price is read as people write it, and never misread', () => {
  fc.assert(
    fc.property(
      fc.nat(9_999_999),
      fc.constantFrom('#', ' # ', '€#', '# €', '# eur'),
      fc.constantFrom('.', ','),
      (cents, form, point) => {
        const text = form.replace('#', (cents / 100).toFixed(2).replace('.', point));
        expect(parsePrice(text)).toEqual({ monthlyPrice: cents / 100, currency: 'EUR' });
      },
    ),
    { seed: 1 },
  );
  expect(['$55', '55 USD'].map(parsePrice)).toEqual(Array(2).fill({ monthlyPrice: 55, currency: 'USD' }));
  for (const text of ['', '1,049', '1.049,00', '-5', '1e3', '$5 €', '5 GBP']) expect(parsePrice(text)).toBeUndefined();
});

test("a host is its machine's or its pool's, or free", () => {
  const host = (spec, annotations) => ({ metadata: { namespace: 'a', name: 'h', annotations }, spec });
  const status = { hetznerClusterRef: 'demo-x7' };
  const hosts = [
    host({ consumerRef: { name: 'm' }, status }),
    host({ consumerRef: { name: 'missing' }, status }),
    host({ status: { ...status, heldFor: 'MachineDeployment/db' } }),
    host({}, { 'capi.syself.com/monthly-price': 'cheap' }),
  ];
  const cluster = clusterWith({ name: 'demo-x7', labels: { 'cluster.x-k8s.io/cluster-name': 'demo' } });
  expect(hostItems(hosts, [cluster], [machine({})])).toMatchObject([
    { cluster: 'a/demo', state: 'owned', owner: 'HetznerBareMetalMachine m' },
    { cluster: 'a/demo', state: 'unknown' },
    { cluster: 'a/demo', state: 'owned', owner: 'MachineDeployment db' },
    { cluster: undefined, state: 'free', note: expect.stringContaining('monthly-price is no price') },
  ]);
});
