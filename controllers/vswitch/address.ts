import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import { finalizersOf } from '../../api/names.ts';
import { keyOf } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { namesOf } from '../shared/name-list.ts';
import { faultOfPin, nextAddress, ownRanges, type Pool, winnerOver } from './pool.ts';
import { inheritedLabels, readPool } from './read.ts';

// A host's address records: taking one, and giving it back.

type HostPass = Pass<HetznerBareMetalHost>;
/** Stored on the host before its record is created. */
type Intent = (draft: HetznerBareMetalHost) => void;

/** Where a cluster's hosts get their addresses. */
export interface AddressSpace {
  id: number;
  ipRange: string;
  onLinkRange: string;
}

let lastTurn: Promise<unknown> = Promise.resolve();

/**
 * Each turn sees the records of those before it. So hosts do not all try the same address, and neither another
 * namespace nor the deletion of a range can come between a choice and its record.
 */
export function inTurn<R>(work: () => R | Promise<R>): Promise<R> {
  const turn = lastTurn.then(work);
  lastTurn = turn.catch(() => {});
  return turn;
}

export function recordName(vSwitchID: number, address: string): string {
  return `${vSwitchID}-${address}`;
}

function recordsOf(pass: HostPass): HetznerIPAddress[] {
  return pass.list(HetznerIPAddress, ({ spec }) => spec.hostName === pass.object.metadata.name);
}

/** The address that the host has taken on a vSwitch, whatever its own record says. Of several, its pin. */
export function recordedAddress(pass: HostPass, vSwitchID: number): string | undefined {
  const addresses = recordsOf(pass)
    .filter(({ metadata, spec }) => !metadata.deletionTimestamp && spec.vSwitchID === vSwitchID)
    .map(({ spec }) => spec.address);
  return addresses.find((address) => address === pass.object.spec.vSwitchIP) ?? addresses[0];
}

/** The address that the host is to have: its pin, the one that a killed pass took, or the next free one. */
export async function takeAddress(pass: HostPass, space: AddressSpace, intent?: Intent): Promise<string> {
  const pin = pass.object.spec.vSwitchIP;
  const taken = recordedAddress(pass, space.id);
  if (taken && taken === (pin ?? taken)) return taken;
  return inTurn(async () => {
    const pool = readPool(pass, space.id);
    const address = pin ? checkPin(pass, pool, pin, space) : allocate(pool, space);
    await createRecord(pass, space.id, address, intent);
    return address;
  });
}

/** Leaves the host with the record of the address that it has, and with no other. */
export async function holdAddress(pass: HostPass, vSwitchID: number, address: string): Promise<void> {
  const name = recordName(vSwitchID, address);
  await freeAddresses(pass, name);
  if (recordsOf(pass).some(({ metadata }) => metadata.name === name)) return;
  await inTurn(() => {
    assertNotTaken(pass, readPool(pass, vSwitchID), address);
    return createRecord(pass, vSwitchID, address);
  });
}

/** A record's finalizer keeps it for as long as the host's `spec.status` names its address. */
export async function freeAddresses(pass: HostPass, exceptName?: string): Promise<void> {
  for (const { metadata } of recordsOf(pass)) {
    if (metadata.name === exceptName || metadata.deletionTimestamp) continue;
    await pass.beforeOutsideWrite();
    await pass.runtime.store.client.delete(HetznerIPAddress, metadata);
  }
}

function allocate(pool: Pool, { id, ipRange, onLinkRange }: AddressSpace): string {
  const address = nextAddress(pool, [ipRange, onLinkRange]);
  if (address) return address;
  const conflicts = ownRanges(pool).filter((range) => winnerOver(pool, range));
  const note = conflicts.map(({ metadata }) => `; ${metadata.name} overlaps a range of another namespace`).sort();
  const message = `No range of vSwitch ${id} has a free address: add a HetznerIPRange, or release a host`;
  if (pool.kept.length > 0)
    note.push(`; ${namesOf(pool.kept.map(({ host }) => host))} keep theirs until they are clean`);
  throw new Waiting('NoFreeAddress', message + note.join(''));
}

function checkPin(pass: HostPass, pool: Pool, pin: string, { onLinkRange }: AddressSpace): string {
  assertNotTaken(pass, pool, pin);
  const fault = faultOfPin(pool, pin, onLinkRange);
  if (!fault) return pin;
  throw new Stalled('VSwitchIPInvalid', `spec.vSwitchIP ${pin} ${fault}: pin a host address of the cluster's ranges`);
}

function assertNotTaken(pass: HostPass, pool: Pool, address: string): void {
  const keeper = pool.kept.find((kept) => kept.address === address)?.host;
  if (keeper && keeper !== keyOf(pass.object.metadata)) {
    const cure = 'wipe that server and lift its fault, or change spec.vSwitchIP';
    throw new Stalled('VSwitchIPTaken', `Host ${keeper} was not cleaned up, and may still use ${address}: ${cure}`);
  }
  const record = pool.records.find(({ spec }) => spec.address === address);
  if (!record) return;
  const holder = keyOf({ namespace: record.metadata.namespace, name: record.spec.hostName });
  if (holder === keyOf(pass.object.metadata)) {
    throw new Waiting('WaitingForAddress', `Waiting for the earlier record of ${address} to go`);
  }
  throw new Stalled('VSwitchIPTaken', `Host ${holder} holds ${address}: release it, or change spec.vSwitchIP`);
}

/** If the cache was behind and the address is taken, the API server's 409 runs the pass again. */
async function createRecord(pass: HostPass, vSwitchID: number, address: string, intent?: Intent): Promise<void> {
  await pass.beforeOutsideWrite(intent);
  const { namespace, name: hostName } = pass.object.metadata;
  const [finalizer] = finalizersOf(HetznerIPAddress);
  const labels = inheritedLabels(pass.object);
  await pass.runtime.store.create(HetznerIPAddress, {
    metadata: { namespace, name: recordName(vSwitchID, address), labels, finalizers: [finalizer] },
    spec: { vSwitchID, address, hostName },
  });
}
