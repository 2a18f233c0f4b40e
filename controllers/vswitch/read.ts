import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { WATCH_FILTER_LABEL } from '../../api/names.ts';
import { CREATED_VSWITCH_ANNOTATION } from '../../api/vswitch.ts';
import { type KubeObject, keyOf, type Resource } from '../../operator/objects.ts';
import type { Reader } from '../../operator/pass.ts';
import type { Pool } from './pool.ts';

export const VSWITCH_READS: Resource[] = [HetznerIPRange, HetznerIPAddress, HetznerBareMetalHost, HetznerCluster];

export function createdVSwitchID({ metadata }: HetznerCluster): number | undefined {
  const value = metadata.annotations?.[CREATED_VSWITCH_ANNOTATION]?.trim() ?? '';
  return /^\d+$/.test(value) ? Number(value) : undefined;
}

/** It needs no status, which a move drops. */
export function vSwitchIDOf(cluster: HetznerCluster): number | undefined {
  return cluster.spec.vSwitch && (cluster.spec.vSwitch.id ?? createdVSwitchID(cluster));
}

export function clustersOn(pass: Reader, vSwitchID: number, scope?: 'everywhere'): HetznerCluster[] {
  return pass.list(HetznerCluster, (cluster) => vSwitchIDOf(cluster) === vSwitchID, scope);
}

/** The address that a free host keeps, because its clean-up failed or was given up. */
export function keptAddressOf({ spec: { consumerRef, status } }: HetznerBareMetalHost): string | undefined {
  return consumerRef || status?.provisioningState ? undefined : status?.vSwitch?.ip;
}

/** Every address that is taken or freed wakes the reader, so a host reads this only while it lacks one. */
export function readPool(pass: Reader, vSwitchID: number): Pool {
  const isOnVSwitch = ({ spec }: HetznerIPRange | HetznerIPAddress): boolean => spec.vSwitchID === vSwitchID;
  const pinned = pass.list(HetznerBareMetalHost, ({ spec }) => spec.vSwitchIP !== undefined);
  const keepsAddress = (host: HetznerBareMetalHost): boolean =>
    host.spec.status?.vSwitch?.id === vSwitchID && keptAddressOf(host) !== undefined;
  const keepers = pass.list(HetznerBareMetalHost, keepsAddress, 'everywhere');
  return {
    namespace: pass.object.metadata.namespace,
    ranges: pass.list(HetznerIPRange, isOnVSwitch, 'everywhere'),
    records: pass.list(HetznerIPAddress, isOnVSwitch, 'everywhere'),
    kept: keepers.map((host) => ({ host: keyOf(host.metadata), address: keptAddressOf(host) ?? '' })),
    pins: pinned.flatMap(({ spec }) => spec.vSwitchIP ?? []),
    cloudRanges: clustersOn(pass, vSwitchID, 'everywhere').flatMap(({ status }) => status?.vSwitch?.cloudRange ?? []),
  };
}

/** An operator with `--watch-filter` must see the ranges and records that it creates. */
export function inheritedLabels({ metadata }: KubeObject): Record<string, string> {
  const filter = metadata.labels?.[WATCH_FILTER_LABEL];
  return filter === undefined ? {} : { [WATCH_FILTER_LABEL]: filter };
}
