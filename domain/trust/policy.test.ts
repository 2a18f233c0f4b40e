import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { decide, rangesOf } from './policy.ts';
import { KUBELET_SERVING } from './signing-request.ts';
import { vSwitchAddressFacts } from './vswitch-address.ts';

const SEED = { seed: 20_250, numRuns: 500 };
const SPEC = {
  signerName: KUBELET_SERVING,
  username: 'system:node:a',
  groups: ['system:nodes', 'system:authenticated'],
  usages: ['digital signature', 'server auth'],
};

function caseOf({ addresses = [], names = ['a'], own = [], reserved = [], gap, isFresh = true, rules, spec }) {
  return {
    spec: { ...SPEC, ...spec },
    request: {
      subject: ['O=system:nodes', 'CN=system:node:a'],
      names: [...names.map((value) => ({ type: 'DNS', value })), ...addresses.map((value) => ({ type: 'IP', value }))],
      otherExtensions: [],
      key: { type: 'ec', curve: 'prime256v1' },
      signature: 'valid',
    },
    facts: {
      machine: 'HCloudMachine a',
      trusted: rangesOf('Robot', ...own),
      reserved: rangesOf('a gateway', ...reserved),
      reservedNames: ['a.api.example'],
      gap,
    },
    isFresh,
    rules,
  };
}
const outcomeOf = (situation) => decide(caseOf(situation)).outcome;

// Few addresses, so that the lists overlap. An address's class plays no part.
const POOL = ['10.0.0.1', '10.0.0.2', '10.0.1.1', '127.0.0.1', '203.0.113.10', '2001:db8::1', 'fd00::1'];
const COVERS = { '10.0.0.0/24': POOL.slice(0, 2), '0.0.0.0/0': POOL.slice(0, 5), 'FD00:0::/8': ['fd00::1'] };
const situations = fc.record({
  addresses: fc.shuffledSubarray(POOL, { maxLength: 3 }),
  own: fc.subarray(POOL),
  reserved: fc.subarray(POOL),
  gap: fc.constantFrom(undefined, undefined, 'Robot is down'),
  isFresh: fc.boolean(),
  rules: fc.record({
    mode: fc.constantFrom('Enforce', 'ApproveOnly'),
    extraIPRanges: fc.subarray(Object.keys(COVERS)),
  }),
});

function unvouchedIn({ addresses, own, reserved, gap, rules }) {
  const extra = gap ? [] : rules.extraIPRanges.flatMap((range) => COVERS[range]).filter((ip) => !reserved.includes(ip));
  return addresses.filter((address) => !own.includes(address) && !extra.includes(address));
}

test('a request is approved exactly when every address is vouched for', () => {
  const holds = (situation) => (outcomeOf(situation) === 'approve') === (unvouchedIn(situation).length === 0);
  fc.assert(fc.property(situations, holds), SEED);
});

test('an address is denied exactly on fresh and complete facts under Enforce, and is named', () => {
  const property = fc.property(situations, (situation) => {
    const { outcome, message } = decide(caseOf(situation));
    const { isFresh, gap, rules } = situation;
    const offending = unvouchedIn(situation);
    expect(outcome === 'deny').toBe(offending.length > 0 && isFresh && !gap && rules.mode === 'Enforce');
    expect(offending.filter((address) => !message.includes(`IP ${address}`))).toEqual([]);
  });
  fc.assert(property, SEED);
});

test.each([
  ['an unknown node is pending', (given) => ({ ...given, facts: { unknown: 'no machine' } }), 'pending'],
  ['Disabled touches nothing', (given) => ({ ...given, rules: { mode: 'Disabled' } }), 'ignore'],
  ['another signer is not ours', (given) => ({ ...given, spec: { ...SPEC, signerName: 'example.com/a' } }), 'ignore'],
  ['another requester is not ours', (given) => ({ ...given, spec: { ...SPEC, username: 'admin' } }), 'ignore'],
])('%s, whatever is asked for', (_title, change, outcome) => {
  fc.assert(
    fc.property(situations, (situation) => decide(change(caseOf(situation))).outcome === outcome),
    SEED,
  );
});

test('whatever a node writes, the reason is one short printable line', () => {
  const names = fc.array(fc.string({ unit: 'binary', minLength: 2, maxLength: 400, size: 'max' }), { minLength: 1 });
  fc.assert(
    fc.property(names, (names) => /^Denied: [ -~]{1,1016}$/.test(decide(caseOf({ names })).message)),
    SEED,
  );
});

test.each([
  [{ groups: ['system:authenticated'] }, 'not in the group system:nodes'],
  [{ usages: ['digital signature'] }, 'the usage "server auth" is missing'],
  [{ usages: [...SPEC.usages, 'cert sign'] }, 'the usage "cert sign" is not allowed'],
])('%j is denied with no need for fresh facts', (spec, reason) => {
  const decision = decide(caseOf({ spec, isFresh: false }));
  expect(decision).toMatchObject({ outcome: 'deny', message: expect.stringContaining(reason) });
});

test.each([
  ['A', 'approve'],
  ['a.Mesh.example', 'approve'],
  ['b.mesh.example', 'deny'],
  ['x.a.mesh.example', 'deny'],
  ['a.x.mesh.example', 'deny'],
  ['a.api.example', 'deny'],
  ['kubernetes', 'deny'],
])('with extraDNSSuffixes, the name %s gives %s', (name, outcome) => {
  expect(outcomeOf({ names: [name], rules: { extraDNSSuffixes: ['.mesh.EXAMPLE.', 'api.example'] } })).toBe(outcome);
});

const IP = '10.0.16.10';
const host = (serverID, vSwitchIP, status = {}) => ({
  kind: 'HetznerBareMetalHost',
  metadata: { namespace: 'a', name: `host-${serverID}` },
  spec: { serverID, vSwitchIP, status: { hetznerClusterRef: 'demo', provisioningState: 'provisioned', ...status } },
});
const addressObject = (namespace, hostName) => ({ metadata: { namespace }, spec: { address: IP, hostName } });

test.each([
  ['allocated', { own: host(1, undefined, { vSwitch: { id: 7, ip: IP } }) }, 'approve'],
  ['allocated on another vSwitch', { own: host(1, undefined, { vSwitch: { id: 8, ip: IP } }) }, 'deny'],
  ['not allocated yet', { own: host(1, undefined, { provisioningState: 'preparing' }) }, 'pending'],
  ['not pinned on a provisioned host', { own: host(1) }, 'deny'],
  ['pinned', {}, 'approve'],
  ['pinned while Robot is still at work', { status: 'in process' }, 'pending'],
  ['pinned on two hosts', { others: [host(2, IP)] }, 'pending'],
  [
    'pinned on two hosts, and held by this one',
    { others: [host(2, IP)], addressObjects: [addressObject('a', 'host-1')] },
    'approve',
  ],
  ['pinned, and held in another namespace', { addressObjects: [addressObject('b', 'host-1')] }, 'pending'],
])(
  'a vSwitch address that is %s',
  (_title, { own = host(1, IP), others = [], addressObjects = [], status = 'ready' }, outcome) => {
    const given = caseOf({ addresses: [IP] });
    const testimony = vSwitchAddressFacts(
      own,
      { id: 7, server: [{ server_number: 1, status }] },
      [own, ...others],
      addressObjects,
    );
    expect(decide({ ...given, facts: { ...given.facts, ...testimony } }).outcome).toBe(outcome);
  },
);
