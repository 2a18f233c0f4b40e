import pLimit from 'p-limit';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { defineIndex } from '../../operator/indexes.ts';
import { keyOf, type Resource } from '../../operator/objects.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { Pool } from './pool.ts';
import { byVSwitch, clustersByVSwitch } from './vswitch.ts';

export const VSWITCH_READS: Resource[] = [HetznerIPRange, HetznerIPAddress, HetznerBareMetalHost, HetznerCluster];

/** The address that a free host keeps, because its clean-up failed or was given up. */
export function keptAddressOf({ spec: { consumerRef, status } }: HetznerBareMetalHost): string | undefined {
  return consumerRef || status?.provisioningState || status?.heldFor ? undefined : status?.vSwitch?.ip;
}

const byHavingPin = defineIndex<HetznerBareMetalHost>(({ spec }) => spec.vSwitchIP && 'pinned');
const byVSwitchOfKeptAddress = defineIndex<HetznerBareMetalHost>(
  (host) => keptAddressOf(host) && host.spec.status?.vSwitch?.id,
);

/** Every address that is taken or freed wakes the reader, so a host calls this only while it has no address. */
export function readPool(scope: BaseScope, vSwitchID: number): Pool {
  const pinned = scope.list(HetznerBareMetalHost, byHavingPin('pinned'));
  const keepers = scope.listAll(HetznerBareMetalHost, byVSwitchOfKeptAddress(vSwitchID));
  return {
    namespace: scope.object.metadata.namespace,
    ranges: scope.listAll(HetznerIPRange, byVSwitch(vSwitchID)),
    addressObjects: scope.listAll(HetznerIPAddress, byVSwitch(vSwitchID)),
    kept: keepers.map((host) => ({ host: keyOf(host.metadata), address: keptAddressOf(host) ?? '' })),
    pins: pinned.flatMap(({ spec }) => spec.vSwitchIP ?? []),
    cloudRanges: scope
      .listAll(HetznerCluster, clustersByVSwitch(vSwitchID))
      .flatMap(({ status }) => status?.vSwitch?.cloudRange ?? []),
  };
}

/**
 * Runs one allocation at a time, so that each sees the address objects of those before it. Then hosts do not all try
 * the same address, and neither another namespace nor the deletion of a range can come between the choice of an address
 * and the creation of its object.
 */
export const withAllocationLock = pLimit(1);

export const byAddress = defineIndex<HetznerIPAddress>(({ spec }) => spec.address);
export const hostsByAddress = defineIndex<HetznerBareMetalHost>(({ spec: { vSwitchIP, status } }) => [
  vSwitchIP,
  status?.vSwitch?.ip,
  status?.ipv4,
]);
