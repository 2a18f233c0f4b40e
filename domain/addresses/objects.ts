import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import { finalizersOf, PERMANENT_ERROR_ANNOTATION } from '../../api/names.ts';
import { defineIndex } from '../../operator/indexes.ts';
import { namesOf } from '../../operator/messages.ts';
import { keyOf } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import { inheritedLabels } from '../clusters/predicate.ts';
import { faultOfPin, nextAddress, ownRanges, type Pool, winnerOver } from './pool.ts';
import { readPool, withAllocationLock } from './pool-reader.ts';

// A host's address objects (HetznerIPAddress): taking one, and giving it back.

/** Stored on the host before its address object is created. */
type Intent = (draft: HetznerBareMetalHost) => void;

/** Where a cluster's hosts get their addresses. */
export interface AddressSpace {
  id: number;
  ipRange: string;
  onLinkRange: string;
}

export function addressObjectName(vSwitchID: number, address: string): string {
  return `${vSwitchID}-${address}`;
}

const byHost = defineIndex<HetznerIPAddress>(({ spec }) => spec.hostName);

function addressObjectsOf(scope: Scope<HetznerBareMetalHost>): HetznerIPAddress[] {
  return scope.list(HetznerIPAddress, byHost(scope.object.metadata.name));
}

/**
 * The address that the host has taken on a vSwitch, going by its address objects and not by its host state. If it has
 * several, the pinned one.
 */
export function heldAddress(scope: Scope<HetznerBareMetalHost>, vSwitchID: number): string | undefined {
  const addresses = addressObjectsOf(scope)
    .filter(({ metadata, spec }) => !metadata.deletionTimestamp && spec.vSwitchID === vSwitchID)
    .map(({ spec }) => spec.address);
  return addresses.find((address) => address === scope.object.spec.vSwitchIP) ?? addresses[0];
}

/** The address that the host is to have: its pin, the one that a killed reconcile took, or the next free one. */
export async function takeAddress(
  scope: Scope<HetznerBareMetalHost>,
  space: AddressSpace,
  intent?: Intent,
): Promise<string> {
  const pin = scope.object.spec.vSwitchIP;
  const taken = heldAddress(scope, space.id);
  if (taken && taken === (pin ?? taken)) return taken;
  return withAllocationLock(async () => {
    const pool = readPool(scope, space.id);
    const address = pin ? checkPin(scope, pool, pin, space) : allocate(pool, space);
    await createAddressObject(scope, space.id, address, intent);
    return address;
  });
}

/** Leaves the host with the address object for this address, and with no other. */
export async function holdAddress(
  scope: Scope<HetznerBareMetalHost>,
  vSwitchID: number,
  address: string,
): Promise<void> {
  const name = addressObjectName(vSwitchID, address);
  await freeAddresses(scope, name);
  if (addressObjectsOf(scope).some(({ metadata }) => metadata.name === name)) return;
  await withAllocationLock(() => {
    assertNotTaken(scope, readPool(scope, vSwitchID), address);
    return createAddressObject(scope, vSwitchID, address);
  });
}

/** An address object's finalizer keeps it for as long as the host's `spec.status` names its address. */
export async function freeAddresses(scope: Scope<HetznerBareMetalHost>, exceptName?: string): Promise<void> {
  for (const { metadata } of addressObjectsOf(scope)) {
    if (metadata.name === exceptName || metadata.deletionTimestamp) continue;
    await scope.beforeOutsideWrite();
    await scope.runtime.store.client.delete(HetznerIPAddress, metadata);
  }
}

function allocate(pool: Pool, { id, ipRange, onLinkRange }: AddressSpace): string {
  const address = nextAddress(pool, [ipRange, onLinkRange]);
  if (address) return address;
  const conflicts = ownRanges(pool).filter((range) => winnerOver(pool, range));
  const note = conflicts.map(({ metadata }) => `; ${metadata.name} overlaps a range of another namespace`).sort();
  const message = `No range of vSwitch ${id} has a free address: add a HetznerIPRange, or release a host`;
  if (pool.kept.length > 0)
    note.push(`; ${namesOf(pool.kept.map(({ host }) => host))} keep their addresses until they are wiped`);
  throw new Waiting('NoFreeAddress', message + note.join(''));
}

function checkPin(scope: Scope<HetznerBareMetalHost>, pool: Pool, pin: string, { onLinkRange }: AddressSpace): string {
  assertNotTaken(scope, pool, pin);
  const fault = faultOfPin(pool, pin, onLinkRange);
  if (!fault) return pin;
  throw new Stalled(
    'VSwitchIPInvalid',
    `spec.vSwitchIP ${pin} ${fault}: set it to a host address in the cluster's ranges`,
  );
}

function assertNotTaken(scope: Scope<HetznerBareMetalHost>, pool: Pool, address: string): void {
  const keeper = pool.kept.find((kept) => kept.address === address)?.host;
  if (keeper && keeper !== keyOf(scope.object.metadata)) {
    const remedy = `wipe that server and remove the annotation ${PERMANENT_ERROR_ANNOTATION} from its host, or change spec.vSwitchIP`;
    throw new Stalled('VSwitchIPTaken', `Host ${keeper} was not cleaned up, and may still use ${address}: ${remedy}`);
  }
  const addressObject = pool.addressObjects.find(({ spec }) => spec.address === address);
  if (!addressObject) return;
  const holder = keyOf({ namespace: addressObject.metadata.namespace, name: addressObject.spec.hostName });
  if (holder === keyOf(scope.object.metadata)) {
    throw new Waiting('WaitingForAddress', `Waiting for the earlier HetznerIPAddress of ${address} to be deleted`);
  }
  throw new Stalled('VSwitchIPTaken', `Host ${holder} holds ${address}: release it, or change spec.vSwitchIP`);
}

/** If the cache was behind and the address is taken, the API server's 409 runs the reconcile again. */
async function createAddressObject(
  scope: Scope<HetznerBareMetalHost>,
  vSwitchID: number,
  address: string,
  intent?: Intent,
): Promise<void> {
  await scope.beforeOutsideWrite(intent);
  const { namespace, name: hostName } = scope.object.metadata;
  const [finalizer] = finalizersOf(HetznerIPAddress);
  const labels = inheritedLabels(scope.object);
  await scope.runtime.store.create(HetznerIPAddress, {
    metadata: { namespace, name: addressObjectName(vSwitchID, address), labels, finalizers: [finalizer] },
    spec: { vSwitchID, address, hostName },
  });
}
