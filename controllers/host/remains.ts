import type { HostState } from '../../api/host-state.ts';
import { clusterNameOf } from '../../domain/clusters/owners.ts';
import { hasServedAnotherCluster } from '../../domain/hosts/data-disks.ts';
import { describeProgress, eraseTimeoutMs } from '../../domain/hosts/erase.ts';
import { protectedNamesOf } from '../../domain/hosts/protected-disks.ts';
import { holdsData, volumesOn } from '../../domain/install/disk-contents.ts';
import { runJob } from '../../domain/install/rescue-job.ts';
import { NODE_NAME_PREFIX } from '../../domain/nodes/names.ts';
import { clearJob, type DiskProgress, ERASE_JOB, readEraseProgress } from '../../hetzner/disk-erase.ts';
import { type Disk, describeDisks, type Examination, type Volume } from '../../hetzner/disks.ts';
import type { Shell } from '../../hetzner/host-shell.ts';
import { isStillErased } from './erase-plan.ts';
import { quarantine } from './faults.ts';
import { disksNamedBy } from './node-disks.ts';
import type { HostScope } from './scope.ts';

// What another cluster's node has left on its system disks. Neither a clean-up nor an install overwrites the blocks
// that were in use, so the next node could read them.

type DisksToClear = NonNullable<HostState['disksToClear']>;

function wasNode({ system }: Volume): boolean {
  return Boolean(
    system && (system.marker || system.hasKubeletCredentials || system.hostName?.startsWith(NODE_NAME_PREFIX)),
  );
}

/** One from a backup proves nothing: a node may have run since, and a disk that its clean-up has wiped looks blank too. */
function witnessedErase({ object, state: { erase } }: HostScope): HostState['erase'] {
  return erase && Date.parse(erase.startedAt) >= Date.parse(object.metadata.creationTimestamp) ? erase : undefined;
}

/** The disks that may hold such remains: the `chosen` ones, and those of the last install. */
export function disksWithRemains(host: HostScope, examination: Examination, chosen: Disk[]): Disk[] {
  const { disksToClear = [], installedDisks = [], servedCluster } = host.state;
  const { volumes } = examination;
  const suspects = disksNamedBy(
    disksToClear.map(({ name }) => name),
    examination,
  );
  if (hasServedAnotherCluster(host.object, clusterNameOf(host.waitForConsumer().machine)))
    suspects.push(...chosen, ...disksNamedBy(installedDisks, examination));
  // A server that comes from another namespace, or from CAPH, has a host that knows nothing of its past.
  if (servedCluster === undefined && chosen.some((disk) => volumesOn(disk, volumes).some(wasNode)))
    suspects.push(...chosen);
  const erase = witnessedErase(host);
  return [...new Set(suspects)].filter((disk) => !isStillErased(erase, disk, volumes));
}

/** For the host state. An overwrite goes on where it was, unless something has been written to the disk since. */
export function planClearing(host: HostScope, { volumes }: Examination, disks: Disk[]): HostState['disksToClear'] {
  const plan = disks.map((disk) => {
    const begun = host.state.disksToClear?.find(({ name }) => disk.names.includes(name));
    return begun && !holdsData(disk, volumes) ? begun : { name: describeDisks([disk]) };
  });
  return plan.length > 0 ? plan : undefined;
}

/** A disk that has failed starts over. */
function leftToClear(disks: DisksToClear, progress: DiskProgress[]): DisksToClear {
  return disks.flatMap(({ name, bytesLeft: stored }) => {
    const { bytesLeft = stored, error, erasedAt } = progress.find((one) => one.name === name) ?? {};
    return erasedAt ? [] : { name, bytesLeft: error ? undefined : bytesLeft };
  });
}

/** Throws until the disks in `disksToClear` read as zeros. */
export async function clearRemains(host: HostScope, shell: Shell): Promise<void> {
  const { disksToClear, hardwareDetails } = host.state;
  if (!disksToClear) return;
  const progress = await readEraseProgress(shell);
  // A spinning disk may take longer than a health check gives one machine, so the next must not start over.
  host.stageState({ disksToClear: leftToClear(disksToClear, progress) });
  const { failure } = await runJob(host.rescueSystem(shell), {
    name: ERASE_JOB,
    waiting: ['Erasing', `Clearing another cluster's remains off ${describeProgress(progress)}`],
    script: () => clearJob(disksToClear, protectedNamesOf(host.object)),
    timeoutMs: eraseTimeoutMs(hardwareDetails?.storage ?? []),
  });
  if (failure?.reason === 'DiskNotFound') throw failure;
  const results = await readEraseProgress(shell);
  const problems = disksToClear.flatMap((disk) => {
    const { erasedAt, error = 'it has no result' } = results.find(({ name }) => name === disk.name) ?? {};
    return erasedAt ? [] : `${disk.name}: ${failure?.message ?? error}`;
  });
  if (problems.length > 0) {
    host.stageState({ disksToClear: leftToClear(disksToClear, results) });
    return quarantine(host, 'DiskNotCleared', `Another cluster's remains may still be on ${problems.join('; ')}`);
  }
  await host.updateState({ disksToClear: undefined });
  const methods = results.map(({ name, method }) => `${name} by ${method}`).join(', ');
  host.scope.event('SystemDisksCleared', `Cleared another cluster's remains off ${methods}, with samples read back`);
}
