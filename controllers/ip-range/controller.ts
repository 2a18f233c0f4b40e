import { Gauge, type Registry } from 'prom-client';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { ABANDON_ANNOTATION, finalizersOf, isRequested } from '../../api/names.ts';
import type { Controller } from '../../operator/controller.ts';
import { keyOf } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { namesOf } from '../shared/name-list.ts';
import type { Services } from '../shared/services.ts';
import { inTurn } from '../vswitch/address.ts';
import { isWantedAsDefault } from '../vswitch/default-range.ts';
import { dependentOn, freeCount, type Pool, recordsIn, winnerOver } from '../vswitch/pool.ts';
import { clustersOn, readPool, VSWITCH_READS } from '../vswitch/read.ts';
import { cloudVerdict, onLinkVerdict } from './reach.ts';

type RangePass = Pass<HetznerIPRange>;

export function ipRangeController({ registry }: Services): Controller<HetznerIPRange> {
  const publish = freeAddressGauge(registry);
  const observe = (pass: RangePass): Pool => {
    const range = pass.object;
    const pool = readPool(pass, range.spec.vSwitchID);
    const clusters = clustersOn(pass, range.spec.vSwitchID);
    pass.status.used = recordsIn(pool, range).length;
    pass.status.free = freeCount(pool, range);
    pass.setCondition('OnLink', onLinkVerdict(range, clusters));
    pass.setCondition('ReachableFromCloud', cloudVerdict(range, clusters));
    publish(pass, pass.status.free);
    return pool;
  };
  return {
    name: 'hetzneriprange',
    resource: HetznerIPRange,
    reads: VSWITCH_READS,
    conditions: ['OnLink', 'ReachableFromCloud'],
    finalizers: finalizersOf(HetznerIPRange),
    async reconcile(pass) {
      await pass.addFinalizer();
      assertNoConflict(observe(pass), pass.object);
    },
    // An address may have been chosen just before the deletion, and have no record yet.
    finalize: (pass) => inTurn(() => waitForAddresses(pass, observe(pass))),
  };
}

function assertNoConflict(pool: Pool, range: HetznerIPRange): void {
  const winner = winnerOver(pool, range);
  if (!winner) return;
  const cause = `It overlaps HetznerIPRange ${keyOf(winner.metadata)} (${winner.spec.cidr}) on the same vSwitch`;
  throw new Stalled('RangeConflict', `${cause}, and gives out nothing: give each namespace a range of its own`);
}

function waitForAddresses(pass: RangePass, pool: Pool): void {
  const range = pass.object;
  const hosts = dependentOn(pool, range).map(({ spec }) => spec.hostName);
  if (hosts.length === 0 || isRequested(range, ABANDON_ANNOTATION)) return;
  // It gives out nothing any more, and stands in the way of the one that its cluster creates again.
  if (isWantedAsDefault(pass, range)) return;
  const cure = 'release those hosts, or add a range that covers their addresses';
  throw new Waiting('AddressesInUse', `Its addresses are held by ${namesOf(hosts)}: ${cure}`);
}

/** A sample lasts until the range's next pass, so it goes with the range however that goes. */
function freeAddressGauge(registry: Registry): (pass: RangePass, free: number) => void {
  const samples = new Set<{ range: HetznerIPRange; free: number }>();
  const gauge: Gauge<'namespace' | 'range' | 'vswitch'> = new Gauge({
    name: 'capi_hetzner_ip_range_free_addresses',
    help: 'Addresses that a HetznerIPRange can still give out.',
    labelNames: ['namespace', 'range', 'vswitch'],
    registers: [registry],
    collect: () => {
      gauge.reset();
      for (const { range, free } of samples) {
        const { namespace, name } = range.metadata;
        gauge.set({ namespace, range: name, vswitch: range.spec.vSwitchID }, free);
      }
    },
  });
  return (pass, free) =>
    pass.follow(() => {
      const sample = { range: pass.object, free };
      samples.add(sample);
      return () => samples.delete(sample);
    });
}
