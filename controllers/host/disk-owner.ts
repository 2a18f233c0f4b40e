import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { describeDisks, type Examination, type System } from '../../hetzner/disks.ts';
import { rebootOver, ScriptFailed, type Shell } from '../../hetzner/host-shell.ts';
import type { NodeMarker } from '../../hetzner/node-marker.ts';
import { adviceToWipe, disksToWipe } from './disk-wipe.ts';
import { quarantine } from './faults.ts';
import type { HostScope } from './scope.ts';

// Decides which node a system on the disks belongs to. The host state may come from an old backup, so it is believed
// only where the disks agree with it.

export async function markerFileOf(host: HostScope): Promise<NodeMarker> {
  const { machine, nodeName } = host.waitForConsumer();
  return {
    node: nodeName,
    machine: `${machine.metadata.namespace}/${machine.metadata.name}`,
    bootstrapDataSha256: createHash('sha256')
      .update((await host.bootstrapData()).text)
      .digest('hex'),
  };
}

export function hasBegunInstall({ disks }: HostScope): boolean {
  return disks !== 'clean';
}

export function isPresentInstall(host: HostScope, system: System, marker: NodeMarker): boolean {
  return hasBegunInstall(host) && isDeepStrictEqual(system.marker, marker);
}

/**
 * The host state has this system's host keys, so we finished this install. The host has since been released, or has
 * started over.
 */
export function isEarlierInstall({ state }: HostScope, { hostKeys }: System): boolean {
  return hostKeys.some((key) => state.hostKeys?.includes(key));
}

function servesAnother(host: HostScope, system: System, marker: NodeMarker): boolean {
  if (isEarlierInstall(host, system) || isPresentInstall(host, system, marker)) return false;
  return Boolean(system.marker) || system.hasKubeletCredentials || (system.hasMarkerFolder && !hasBegunInstall(host));
}

/** The host keys of the present install, if its node may have joined without the host state knowing of it. */
export async function hostKeysOfJoinedInstall(
  host: HostScope,
  { volumes }: Examination,
): Promise<string[] | undefined> {
  const marker = await markerFileOf(host);
  // A disk image may keep its credentials where we cannot see them.
  const mayHaveJoined = (system: System): boolean => system.hasKubeletCredentials || system.isDiskImage;
  const joined = volumes.find(
    ({ system }) =>
      system && mayHaveJoined(system) && isPresentInstall(host, system, marker) && !isEarlierInstall(host, system),
  );
  return joined?.system?.hostKeys;
}

/** If the disks hold somebody else's node, and may not be wiped, boots that node again and quarantines the host. */
export async function yieldToAnotherNode(host: HostScope, shell: Shell, examination: Examination): Promise<void> {
  const [marker, wiped] = [await markerFileOf(host), disksToWipe(host, examination)];
  const found = examination.volumes.find(
    (volume) =>
      volume.system && servesAnother(host, volume.system, marker) && volume.disks.some((disk) => !wiped.includes(disk)),
  );
  if (!found) return;
  // The install that the host state lists is gone, and a clean-up must not wipe what is there now. `servedCluster` is
  // set all the same, since the server has served some cluster.
  await host.updateState({ disks: 'clean', installedDisks: undefined, servedCluster: host.state.servedCluster ?? '' });
  await bootInstalledSystem(host, shell);
  const other = found.system?.marker;
  const node = other
    ? await host.redact(`the node ${other.node} of the machine ${other.machine}`)
    : 'a Kubernetes node';
  const problem = `The system on ${describeDisks(found.disks)} still serves ${node}, so it has been booted again, unchanged`;
  await quarantine(host, 'ServesAnotherCluster', `${problem}; ${adviceToWipe(host, examination, found.disks)}`);
}

export function isInstalledSince(host: HostScope, system: System): boolean {
  const { scope, spec, state } = host;
  if (isEarlierInstall(host, system)) return false;
  const machine = `${scope.object.metadata.namespace}/${spec.consumerRef?.name}`;
  // Host state from before the install has no copy of the marker file, so only the machine's name can be compared.
  const ours = state.installMark?.machine === machine ? state.installMark : undefined;
  if (system.marker) return ours ? !isDeepStrictEqual(system.marker, ours) : system.marker.machine !== machine;
  // A node with no marker file counts as ours only if the host state has neither host keys nor a marker, as after CAPH.
  return system.hasKubeletCredentials && Boolean(ours ?? state.hostKeys?.length);
}

/** Call before a clean-up wipes these disks: they may have been installed again since the host state was written. */
export async function assertNotReinstalled(
  host: HostScope,
  shell: Shell,
  { volumes }: Examination,
  wwns: string[],
): Promise<void> {
  for (const { disks, system } of volumes) {
    const isAmongThem = disks.some(({ names }) => names.some((name) => wwns.includes(name)));
    if (!isAmongThem || !system || !isInstalledSince(host, system)) continue;
    await bootInstalledSystem(host, shell);
    const problem = `The system on ${describeDisks(disks)} serves another node${system.marker ? ` (${system.marker.node})` : ''}`;
    throw new ScriptFailed('ServesAnotherCluster', `${problem}, so it has been booted again, unchanged`);
  }
}

export async function bootInstalledSystem(host: HostScope, shell: Shell): Promise<void> {
  await host.beforeOutsideWrite();
  await (await host.robot()).client.disarmRescue(host.spec.serverID);
  await rebootOver(shell);
  await host.updateState({ rescueHostKeys: undefined });
}
