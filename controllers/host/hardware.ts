import type { HardwareDetails } from '../../api/hardware-details.ts';
import { addressIn } from '../../domain/addresses/ip.ts';
import { hardwareChanges, isVlanEntry } from '../../domain/hosts/hardware-changes.ts';
import { readHardware } from '../../hetzner/hardware.ts';
import type { Shell } from '../../hetzner/host-shell.ts';
import { type Vlan, vlanInterfaceName } from '../../hetzner/installed-system.ts';
import type { HostScope } from './scope.ts';

/** Reads the hardware afresh, and reports how it differs from the last reading. */
export async function inspect(host: HostScope, shell: Shell): Promise<void> {
  const { scope, state } = host;
  const [old, hardwareDetails] = [state.hardwareDetails, await readHardware(shell)];
  const elapsedMs = host.reboot.elapsedMs ?? Number.POSITIVE_INFINITY;
  if (mayLackWwnsYet(hardwareDetails, old) && elapsedMs < host.settings.rebootTimeoutMs) {
    throw host.poll('BootingRescue', "Waiting for the rescue system to learn the disks' WWNs", elapsedMs);
  }
  const message = old && hardwareChanges(old, hardwareDetails).join('; ');
  // First the Event, then the host state: a retry in between sends the same Event, which is stored once.
  if (message) {
    const notice = { type: 'Normal', reason: 'HardwareDetailsChanged', message } as const;
    await scope.runtime.events.sendOnce(scope.object, notice, `${state.rescueHostKeys?.join()} ${message}`);
  }
  host.stageState({ hardwareDetails });
  if (message) scope.log.info({ changes: message, old, new: hardwareDetails }, 'HardwareDetails changed');
}

/** Some disks never have a WWN, so a reading is doubted only if it has no WWN at all, or fewer than the last one. */
function mayLackWwnsYet({ storage = [] }: HardwareDetails, old?: HardwareDetails): boolean {
  const named = storage.filter(({ wwn }) => wwn).length;
  return named < storage.length && named < (old?.storage?.filter(({ wwn }) => wwn).length ?? 1);
}

/** The MAC address of the interface that has the server's public address. The vSwitch's VLAN runs over it. */
export function uplinkMac({ state }: HostScope): string | undefined {
  return state.hardwareDetails?.nics?.find(({ ip = '' }) => addressIn(ip) === state.ipv4)?.mac;
}

/** Shows the vSwitch address among the NICs; with no VLAN, removes it. */
export function showVlan(host: HostScope, vlan: Vlan | undefined): void {
  const details = host.state.hardwareDetails;
  const entry = vlan && { name: vlanInterfaceName(vlan.vlanID), mac: uplinkMac(host), ip: vlan.address };
  const nics = [...(details?.nics ?? []).filter((nic) => !isVlanEntry(nic)), ...(entry ? [entry] : [])];
  if (details?.nics || entry) host.stageState({ hardwareDetails: { ...details, nics } });
}
