import { disksBeingAdded, noteSwaps } from '../../domain/hosts/disk-swaps.ts';
import { protectedWwnsOf } from '../../domain/hosts/protected-disks.ts';
import { namedDisks, normalWwn, survives } from '../../domain/hosts/root-disks.ts';
import { type Disk, describeDisks, type Examination, examineDisks } from '../../hetzner/disks.ts';
import { ScriptFailed, type Shell } from '../../hetzner/host-shell.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { inspect } from './hardware.ts';
import type { HostScope } from './scope.ts';

// The disks that a running node was installed on, once a repair has taken some of them away.

function presentWwns({ state }: HostScope): string[] {
  return state.hardwareDetails?.storage?.map(({ wwn = '' }) => normalWwn(wwn)) ?? [];
}

/**
 * Reads the hardware, and notes which of the system's disks are left. A server that has lost them all has nothing to clean
 * up. A later repair may bring one back, or find that the system has been rebuilt on a disk that the hints name.
 */
export async function inspectAfterRepair(host: HostScope, shell: Shell): Promise<void> {
  const before = host.state;
  await inspect(host, shell);
  const swaps = noteSwaps(before, host.state.hardwareDetails?.storage ?? []);
  host.stageState({ ...swaps, rebuildProblem: undefined, rebuildTries: undefined });
  const { installedDisks = [], replacedDisks = [] } = host.state;
  if (installedDisks.length + replacedDisks.length === 0) return;
  const present = presentWwns(host);
  const systems = replacedDisks.length > 0 ? (await examineDisks(shell)).volumes.filter(({ system }) => system) : [];
  const successors = namedDisks(host.spec.rootDeviceHints)
    .filter((wwn) => ![...installedDisks, ...replacedDisks, ...disksBeingAdded(host.state)].includes(wwn))
    .filter((wwn) => systems.some(({ reach }) => reach.some(({ names }) => names.includes(wwn))));
  const kept = [...installedDisks, ...replacedDisks, ...successors].filter((wwn) => present.includes(wwn));
  const gone = [...replacedDisks, ...installedDisks].filter((wwn) => !present.includes(wwn)).slice(successors.length);
  // The list may have come from hints that name the wrong disks.
  const isClean =
    kept.length === 0 && !(await examineDisks(shell)).volumes.some(({ system }) => system?.hasKubeletCredentials);
  await host.updateState({
    installedDisks: kept,
    replacedDisks: gone.length > 0 ? gone : undefined,
    disks: isClean ? 'clean' : 'dirty',
  });
}

export function assertSystemSurvives(host: HostScope): void {
  const { installedDisks = [], replacedDisks = [] } = host.state;
  const diskCount = installedDisks.length + replacedDisks.length;
  if (replacedDisks.length === 0 || survives(host.waitForConsumer().installImage, diskCount, replacedDisks.length))
    return;
  const cause = `The system was on ${replacedDisks.join(', ')}, which the server no longer has, so it waits in rescue`;
  const remedy =
    'make sure that spec.rootDeviceHints selects the new disk, and delete the Machine to have the server installed again';
  throw new Stalled('SystemDiskReplaced', `${cause}: ${remedy}`);
}

/**
 * For a node that runs on what is left of its RAID. A user who has rebuilt it by hand says so by changing the hints
 * to the present disks.
 */
export function degradedRaid(host: HostScope): Stalled | undefined {
  const { replacedDisks, rebuildProblem } = host.state;
  const named = namedDisks(host.spec.rootDeviceHints);
  const isChanged = named.some((wwn) => !rebuildProblem?.namedDisks.includes(wwn));
  const isRebuilt = isChanged && named.every((wwn) => presentWwns(host).includes(wwn));
  if (!replacedDisks || isRebuilt) return undefined;
  const cause = `The node's RAID has lost ${replacedDisks.join(', ')}`;
  const problem = rebuildProblem ? `, and was not rebuilt: ${rebuildProblem.message}` : '';
  const remedy =
    'Once a suitable blank disk is there, name it in spec.rootDeviceHints.raid.wwn, and set spec.serviceMode to true and back';
  return new Stalled('SystemDiskReplaced', `${cause}${problem}. ${remedy}`);
}

/**
 * The disks that the system has been rebuilt on since a repair, if only in part. They hold the node's credentials too.
 * One that the user has added may be wiped only if spec.rootDeviceHints names it.
 */
export function rebuiltDisks({ state, spec, object }: HostScope, { disks, volumes }: Examination): string[] {
  if (!state.replacedDisks) return [];
  const isAllowed = (wwn: string): boolean => !protectedWwnsOf(object).includes(wwn);
  const begun = disksBeingAdded(state).filter(
    (wwn) => isAllowed(wwn) && disks.some(({ names }) => names.includes(wwn)),
  );
  const known = [...(state.installedDisks ?? []), ...begun];
  const isKnown = ({ names }: Disk): boolean => names.some((name) => known.includes(name));
  const systems = volumes.filter((volume) => volume.system && volume.disks.some(isKnown));
  const added = [...new Set(systems.flatMap(({ reach }) => reach))].filter((disk) => !isKnown(disk));
  const allowed = namedDisks(spec.rootDeviceHints).filter(isAllowed);
  const wwns = allowed.filter((wwn) => added.some(({ names }) => names.includes(wwn)));
  if (wwns.length === added.length) return [...begun, ...wwns];
  throw new ScriptFailed(
    'CleanUpFailed',
    `The system has been rebuilt on ${describeDisks(added)}, which spec.rootDeviceHints does not name`,
  );
}
