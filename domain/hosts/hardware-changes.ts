import type { HardwareDetails } from '../../api/hardware-details.ts';
import { addressIn } from '../addresses/ip.ts';

type Nic = NonNullable<HardwareDetails['nics']>[number];

/** The kernel keeps some memory for itself, and how much differs between its versions. */
const RAM_TOLERANCE_GB = 1;

/** The entry that we add for the vSwitch. No inspection sees it. */
export function isVlanEntry({ name }: Nic): boolean {
  return /^vlan\d+$/.test(name ?? '');
}

/** A part for each physical interface and each address, with nothing in it that may differ between two boots. */
function networkOf({ nics = [] }: HardwareDetails): Record<'NIC' | 'address', string[]> {
  const physical = nics.filter((nic) => !isVlanEntry(nic));
  const addresses = physical.map(({ ip = '' }) => addressIn(ip).toLowerCase());
  return {
    NIC: physical.flatMap(({ mac }) => mac?.toLowerCase() ?? []),
    address: addresses.filter((address) => address && !address.startsWith('fe80:')),
  };
}

function disksOf({ storage = [] }: HardwareDetails): string[] {
  return storage.map(({ wwn, serialNumber, sizeBytes = 0 }) => {
    return `${wwn?.toLowerCase() || serialNumber || 'unnamed'} (${Math.floor(sizeBytes / 1e9)} GB)`;
  });
}

function changeOf(what: string, before: string[], after: string[]): string[] {
  const only = (these: string[], those: string[]): string =>
    [...new Set(these)]
      .filter((part) => !those.includes(part))
      .sort()
      .join(', ') || 'none';
  const [removed, added] = [only(before, after), only(after, before)];
  // A part that was never read has not changed.
  return before.length === 0 || removed === added ? [] : [`${what}: ${removed} -> ${added}`];
}

/** What has changed, old and new, a part each. Clock speeds, device names and ordering do not count. */
export function hardwareChanges(before: HardwareDetails, after: HardwareDetails): string[] {
  const isRamChanged = before.ramGB !== undefined && Math.abs(before.ramGB - (after.ramGB ?? 0)) > RAM_TOLERANCE_GB;
  const cpuChanges = (['arch', 'model', 'threads'] as const).flatMap((field) => {
    const [old, next] = [before.cpu?.[field], after.cpu?.[field]].map((value) =>
      String(value ?? '')
        .replaceAll(/\s+/g, ' ')
        .trim(),
    );
    return old && old !== next ? `CPU ${field}: ${old} -> ${next || 'none'}` : [];
  });
  // Counted, not named: a newer rescue system may know a card by another name.
  const [oldGpus, newGpus] = [before.gpus?.length, after.gpus?.length ?? 0];
  const [oldNetwork, newNetwork] = [networkOf(before), networkOf(after)];
  return [
    ...changeOf('NIC', oldNetwork.NIC, newNetwork.NIC),
    ...changeOf('address', oldNetwork.address, newNetwork.address),
    ...changeOf('disk', disksOf(before), disksOf(after)),
    ...(isRamChanged ? [`memory: ${before.ramGB} GB -> ${after.ramGB} GB`] : []),
    ...cpuChanges,
    ...(before.gpus && oldGpus !== newGpus ? [`GPU: ${oldGpus} -> ${newGpus}`] : []),
  ];
}
