import type { Registry } from 'prom-client';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { ABANDON_ANNOTATION, finalizersOf, isRequested } from '../../api/names.ts';
import { isWantedAsDefault } from '../../domain/addresses/default-range.ts';
import { addressObjectsIn, dependentOn, freeCount, type Pool, winnerOver } from '../../domain/addresses/pool.ts';
import { readPool, VSWITCH_READS, withAllocationLock } from '../../domain/addresses/pool-reader.ts';
import { clustersByVSwitch } from '../../domain/addresses/vswitch.ts';
import type { Services } from '../../domain/services.ts';
import type { Controller } from '../../operator/controller.ts';
import { namesOf } from '../../operator/messages.ts';
import { addGauge, type Sample, sampleIn } from '../../operator/metrics.ts';
import { keyOf } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import { cloudReachCondition, onLinkCondition } from './reach.ts';

type RangeScope = Scope<HetznerIPRange>;

export function ipRangeController({ registry }: Services): Controller<HetznerIPRange> {
  const publish = freeAddressGauge(registry);
  const observe = (scope: RangeScope): Pool => {
    const range = scope.object;
    const pool = readPool(scope, range.spec.vSwitchID);
    const clusters = scope.list(HetznerCluster, clustersByVSwitch(range.spec.vSwitchID));
    scope.status.used = addressObjectsIn(pool, range).length;
    scope.status.free = freeCount(pool, range);
    scope.setCondition('OnLink', onLinkCondition(range, clusters));
    scope.setCondition('ReachableFromCloud', cloudReachCondition(range, clusters));
    publish(scope, scope.status.free);
    return pool;
  };
  return {
    name: 'hetzneriprange',
    resource: HetznerIPRange,
    reads: VSWITCH_READS,
    conditions: ['OnLink', 'ReachableFromCloud'],
    finalizers: finalizersOf(HetznerIPRange),
    async reconcile(scope) {
      await scope.addFinalizer();
      assertNoConflict(observe(scope), scope.object);
    },
    // An address may have been chosen just before the deletion, and have no address object yet.
    finalize: (scope) => withAllocationLock(() => waitForAddresses(scope, observe(scope))),
  };
}

function assertNoConflict(pool: Pool, range: HetznerIPRange): void {
  const winner = winnerOver(pool, range);
  if (!winner) return;
  const cause = `It overlaps HetznerIPRange ${keyOf(winner.metadata)} (${winner.spec.cidr}) on the same vSwitch`;
  throw new Stalled('RangeConflict', `${cause}, and gives out nothing: give each namespace a range of its own`);
}

function waitForAddresses(scope: RangeScope, pool: Pool): void {
  const range = scope.object;
  const hosts = dependentOn(pool, range).map(({ spec }) => spec.hostName);
  if (hosts.length === 0 || isRequested(range, ABANDON_ANNOTATION)) return;
  // A default range that is being deleted gives out nothing, and blocks the one that its cluster creates again.
  if (isWantedAsDefault(scope, range)) return;
  const remedy = 'release those hosts, or add a range that covers their addresses';
  throw new Waiting('AddressesInUse', `Its addresses are held by ${namesOf(hosts)}: ${remedy}`);
}

function freeAddressGauge(registry: Registry): (scope: RangeScope, free: number) => void {
  const samples = new Set<Sample>();
  const [name, help] = ['capi_hetzner_ip_range_free_addresses', 'Addresses that a HetznerIPRange can still give out.'];
  addGauge(registry, { name, help, labelNames: ['namespace', 'range', 'vswitch'] }, () => [...samples]);
  return ({ object: { metadata, spec }, watch }, free) =>
    watch(sampleIn(samples, [{ namespace: metadata.namespace, range: metadata.name, vswitch: spec.vSwitchID }, free]));
}
