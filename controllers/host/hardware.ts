import type { HardwareDetails } from '../../api/hardware-details.ts';
import { readHardware } from '../../hetzner/hardware.ts';
import type { Shell } from '../../hetzner/host-shell.ts';
import { vlanInterfaceName } from '../../hetzner/installed-system.ts';
import type { Vlan } from '../vswitch/vlan.ts';
import { hardwareChanges, isVlanEntry } from './hardware-changes.ts';
import type { Host } from './host.ts';
import { sinceRebootMs } from './reboot.ts';

/** Reads the hardware afresh, and reports how it differs from the last reading. */
export async function inspect(host: Host, shell: Shell): Promise<void> {
  const { pass, record } = host;
  const [old, hardwareDetails] = [record.hardwareDetails, await readHardware(shell)];
  const elapsedMs = sinceRebootMs(host) ?? Number.POSITIVE_INFINITY;
  if (mayLackWwnsYet(hardwareDetails, old) && elapsedMs < host.settings.rebootTimeoutMs) {
    throw host.poll('BootingRescue', "Waiting for the rescue system to learn the disks' WWNs", elapsedMs);
  }
  const message = old && hardwareChanges(old, hardwareDetails).join('; ');
  // First the Event, then the record: a repeat in between sends the same Event, which is stored once.
  if (message) {
    const notice = { type: 'Normal', reason: 'HardwareDetailsChanged', message } as const;
    await pass.runtime.events.sendOnce(pass.object, notice, `${record.rescueHostKeys?.join()} ${message}`);
  }
  await host.note({ hardwareDetails });
  if (message) pass.log.info({ changes: message, old, new: hardwareDetails }, 'HardwareDetails changed');
}

/** Some disks never have a WWN, so it takes a reading with none at all, or with fewer than the last. */
function mayLackWwnsYet({ storage = [] }: HardwareDetails, old?: HardwareDetails): boolean {
  const named = storage.filter(({ wwn }) => wwn).length;
  return named < storage.length && named < (old?.storage?.filter(({ wwn }) => wwn).length ?? 1);
}

/** The MAC address of the interface that has the server's public address. The vSwitch's VLAN runs over it. */
export function uplinkMac({ record }: Host): string | undefined {
  return record.hardwareDetails?.nics?.find(({ ip }) => ip?.replace(/\/.*/, '') === record.ipv4)?.mac;
}

/** Shows the vSwitch address among the NICs; with no VLAN, removes it. */
export async function showVlan(host: Host, vlan: Vlan | undefined): Promise<void> {
  const details = host.record.hardwareDetails;
  const entry = vlan && { name: vlanInterfaceName(vlan.vlanID), mac: uplinkMac(host), ip: vlan.address };
  const nics = [...(details?.nics ?? []).filter((nic) => !isVlanEntry(nic)), ...(entry ? [entry] : [])];
  if (details?.nics || entry) await host.note({ hardwareDetails: { ...details, nics } });
}
