import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import ipaddr from 'ipaddr.js';
import type { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import type { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { overlaps, toAddress, toNumber } from './ip.ts';
import { dependentOn, faultOfPin, freeCount, nextAddress, ownRanges, type Pool, winnerOver } from './pool.ts';

const RUNS = { seed: 2095, numRuns: 100 };

function range(cidr: string, metadata: object = {}) {
  const defaults = { name: cidr, namespace: 'ours', creationTimestamp: '2026-01-02', finalizers: ['ours'] };
  return { metadata: { ...defaults, ...metadata }, spec: { vSwitchID: 1, cidr } } as HetznerIPRange;
}

function addressObject(address: string, namespace = 'ours') {
  return { metadata: { namespace }, spec: { vSwitchID: 1, address, hostName: 'host' } } as HetznerIPAddress;
}

function pool(fields: Partial<Pool>): Pool {
  return { namespace: 'ours', ranges: [], addressObjects: [], kept: [], pins: [], cloudRanges: [], ...fields };
}

/** Takes addresses until there is none. */
function drain(start: Pool, preferred: string[] = []) {
  const [addressObjects, given] = [[...start.addressObjects], [] as string[]];
  for (let next = nextAddress(start, preferred); next; next = nextAddress({ ...start, addressObjects }, preferred)) {
    given.push(next);
    addressObjects.push(addressObject(next, start.namespace));
  }
  return given;
}

// Everything lies in one /26, so that ranges, addresses and pins often meet. The expectations use no code of the pool's.
const ALL = Array.from({ length: 64 }, (_, index) => `192.168.7.${192 + index}`);
const isIn = (address: string, cidr: string) => ipaddr.IPv4.parse(address).match(ipaddr.IPv4.parseCIDR(cidr));
const edgesOf = (cidr: string) => ALL.filter((each) => isIn(each, cidr)).filter((_, at, all) => at < 2 || !all[at + 1]);

const anyAddress = fc.constantFrom(...ALL);
const anyNamespace = fc.constantFrom('ours', 'ours', 'theirs');
const anyCidr = fc
  .tuple(anyAddress, fc.integer({ min: 26, max: 30 }))
  .map(([address, length]) => `${ipaddr.IPv4.networkAddressFromCIDR(`${address}/${length}`).toString()}/${length}`);
const anyMetadata = fc.record({
  name: fc.uuid(),
  namespace: anyNamespace,
  creationTimestamp: fc.constantFrom('2026-01-01', '2026-01-02'),
  deletionTimestamp: fc.constantFrom(undefined, undefined, undefined, '2026-01-03'),
});
const anyRange = fc.tuple(anyCidr, anyMetadata).map((parts) => range(...parts));
const anyRecord = fc.tuple(anyAddress, anyNamespace).map((parts) => addressObject(...parts));
const anyPool = fc
  .record({
    ranges: fc.uniqueArray(anyRange, { maxLength: 5, selector: ({ metadata }) => metadata.name }),
    addressObjects: fc.array(anyRecord, { maxLength: 6 }),
    pins: fc.array(anyAddress, { maxLength: 4 }),
    cloudRanges: fc.array(anyCidr, { maxLength: 1 }),
  })
  .map(pool);
const anyLonePool = anyPool.map((each) => ({ ...each, ranges: ownRanges(each) }));

describe('in any pool', () => {
  test('every usable address is given once, and no other', () => {
    const property = fc.property(anyLonePool, fc.array(anyCidr, { maxLength: 2 }), (each, preferred) => {
      const reserved = [...each.ranges.map(({ spec }) => spec.cidr), ...each.cloudRanges].flatMap(edgesOf);
      const barred = [...reserved, ...each.pins, ...each.addressObjects.map(({ spec }) => spec.address)];
      const open = each.ranges.filter(({ metadata }) => !metadata.deletionTimestamp);
      const usable = ALL.filter((one) => !barred.includes(one) && open.some(({ spec }) => isIn(one, spec.cidr)));
      expect(drain(each, preferred).sort()).toEqual(usable);
    });
    fc.assert(property, RUNS);
  });

  test("a range's free count is what it goes on to give", () => {
    const property = fc.property(anyLonePool, (each) => {
      const given = drain(each);
      for (const one of each.ranges) {
        const expected = one.metadata.deletionTimestamp ? [] : given.filter((address) => isIn(address, one.spec.cidr));
        expect(freeCount(each, one)).toBe(expected.length);
      }
    });
    fc.assert(property, RUNS);
  });

  test('of two overlapping ranges in different namespaces, at least one yields', () => {
    const property = fc.property(anyPool, (each) => {
      const winners = each.ranges.filter((one) => !winnerOver(each, one));
      const [ours, theirs] = ['ours', 'theirs'].map((name) => winners.filter((w) => w.metadata.namespace === name));
      expect(ours?.filter((one) => theirs?.some((other) => overlaps(one.spec.cidr, other.spec.cidr)))).toEqual([]);
    });
    fc.assert(property, RUNS);
  });

  test('two namespaces that choose at the same moment never choose the same address', () => {
    const property = fc.property(anyPool, (each) => {
      const ours = nextAddress(each, []);
      fc.pre(ours !== undefined);
      expect(nextAddress({ ...each, namespace: 'theirs' }, [])).not.toBe(ours);
    });
    fc.assert(property, RUNS);
  });

  test('the order of the lists plays no part', () => {
    const property = fc.property(anyPool, (each) => {
      const reversed = { ...each, ranges: each.ranges.toReversed(), addressObjects: each.addressObjects.toReversed() };
      expect(nextAddress(reversed, [])).toBe(nextAddress(each, []));
    });
    fc.assert(property, RUNS);
  });
});

test('every address survives being a number', () => {
  const property = fc.property(fc.ipV4(), (address) => toAddress(toNumber(address)) === address);
  fc.assert(property, RUNS);
});

test('a /29 gives five addresses, the lowest first', () => {
  const expected = ['10.0.16.2', '10.0.16.3', '10.0.16.4', '10.0.16.5', '10.0.16.6'];
  expect(drain(pool({ ranges: [range('10.0.16.0/29')] }))).toEqual(expected);
});

test("the cluster's own range is used first, then those on its link", () => {
  const ranges = ['10.0.1.0/30', '10.0.16.0/30', '10.0.17.0/30'].map((cidr) => range(cidr));
  expect(drain(pool({ ranges }), ['10.0.17.0/30', '10.0.16.0/22'])).toEqual(['10.0.17.2', '10.0.16.2', '10.0.1.2']);
});

test('a range of any size is counted without being walked', () => {
  const everything = range('0.0.0.0/0');
  expect(freeCount(pool({ ranges: [everything] }), everything)).toBe(2 ** 32 - 3);
});

test('a range with no finalizer yet gives nothing', () => {
  expect(drain(pool({ ranges: [range('10.0.16.0/29', { finalizers: undefined })] }))).toEqual([]);
});

test('the range that holds addresses wins, else the older', () => {
  const older = range('10.0.16.0/22', { namespace: 'theirs', creationTimestamp: '2026-01-01' });
  const newer = range('10.0.16.0/24');
  expect(winnerOver(pool({ ranges: [older, newer] }), newer)).toBe(older);
  expect(winnerOver(pool({ ranges: [older, newer], addressObjects: [addressObject('10.0.16.2')] }), older)).toBe(newer);
});

test('a range in use is not displaced by a wider one whose addresses lie elsewhere', () => {
  const wider = range('10.0.16.0/22', { namespace: 'theirs', creationTimestamp: '2026-01-01' });
  const inUse = range('10.0.16.0/24');
  const addressObjects = [addressObject('10.0.16.2'), addressObject('10.0.17.2', 'theirs')];
  expect(winnerOver(pool({ ranges: [wider, inUse], addressObjects }), wider)).toBe(inUse);
});

test('only a range that stays, in the same namespace, covers an address', () => {
  const [going, addressObjects] = [range('10.0.16.0/24'), [addressObject('10.0.16.2'), addressObject('10.0.16.200')]];
  const uncovered = (other: HetznerIPRange) => dependentOn(pool({ ranges: [going, other], addressObjects }), going);
  expect(uncovered(range('10.0.16.0/23'))).toEqual([]);
  expect(uncovered(range('10.0.16.0/25'))).toEqual([addressObjects[1]]);
  expect(uncovered(range('10.0.16.0/23', { deletionTimestamp: '2026-01-03' }))).toEqual(addressObjects);
  expect(uncovered(range('10.0.16.0/23', { namespace: 'theirs' }))).toEqual(addressObjects);
});

test.each([
  ['10.0.16.11', undefined],
  ['10.0.18.11', undefined],
  ['10.0.16.1', 'is the network, gateway or broadcast address of 10.0.16.0/24'],
  ['10.0.19.255', 'is the network, gateway or broadcast address of 10.0.16.0/22'],
  ['10.0.17.11', 'lies in HetznerIPRange theirs/next'],
  ['10.0.20.11', 'is outside 10.0.16.0/22 and every HetznerIPRange'],
])('the pin %s has the fault: %s', (pin, fault) => {
  const ranges = [range('10.0.16.0/24'), range('10.0.17.0/24', { namespace: 'theirs', name: 'next' })];
  expect(faultOfPin(pool({ ranges }), pin, '10.0.16.0/22')).toBe(fault);
});
