import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { keyOf, type Resource } from '../../operator/objects.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { Pool } from './pool.ts';
import { clustersOn } from './vswitch.ts';

export const VSWITCH_READS: Resource[] = [HetznerIPRange, HetznerIPAddress, HetznerBareMetalHost, HetznerCluster];

/** The address that a free host keeps, because its clean-up failed or was given up. */
export function keptAddressOf({ spec: { consumerRef, status } }: HetznerBareMetalHost): string | undefined {
  return consumerRef || status?.provisioningState ? undefined : status?.vSwitch?.ip;
}

/** Every address that is taken or freed wakes the reader, so a host reads this only while it lacks one. */
export function readPool(scope: BaseScope, vSwitchID: number): Pool {
  const isOnVSwitch = ({ spec }: HetznerIPRange | HetznerIPAddress): boolean => spec.vSwitchID === vSwitchID;
  const pinned = scope.list(HetznerBareMetalHost, ({ spec }) => spec.vSwitchIP !== undefined);
  const keepsAddress = (host: HetznerBareMetalHost): boolean =>
    host.spec.status?.vSwitch?.id === vSwitchID && keptAddressOf(host) !== undefined;
  const keepers = scope.list(HetznerBareMetalHost, keepsAddress, 'everywhere');
  return {
    namespace: scope.object.metadata.namespace,
    ranges: scope.list(HetznerIPRange, isOnVSwitch, 'everywhere'),
    records: scope.list(HetznerIPAddress, isOnVSwitch, 'everywhere'),
    kept: keepers.map((host) => ({ host: keyOf(host.metadata), address: keptAddressOf(host) ?? '' })),
    pins: pinned.flatMap(({ spec }) => spec.vSwitchIP ?? []),
    cloudRanges: clustersOn(scope, vSwitchID, 'everywhere').flatMap(({ status }) => status?.vSwitch?.cloudRange ?? []),
  };
}

/**
 * Each turn sees the records of those before it. So hosts do not all try the same address, and neither another
 * namespace nor the deletion of a range can come between a choice and its record.
 */
export function inTurn<R>(work: () => R | Promise<R>): Promise<R> {
  const turn = lastTurn.then(work);
  lastTurn = turn.catch(() => {});
  return turn;
}
