import { Node } from '../../domain/nodes/node.ts';
import { probeHostKey } from '../../hetzner/ssh.ts';
import { keyOf } from '../../operator/objects.ts';
import { NotReady, Stalled } from '../../operator/outcomes.ts';
import { failMachine } from './faults.ts';
import { causesOfSilence } from './reboot.ts';
import { leaveRescue } from './rescue.ts';
import type { HostScope } from './scope.ts';
import { rescueTarget } from './shells.ts';

// The first boot of a system that we never log in to. Its sign says that it runs, and nothing else is taken from it.

const STALLED_RETRY_MS = 60_000;

export async function waitForSignOfBoot(host: HostScope): Promise<void> {
  const { installer, nodeName } = host.waitForConsumer();
  if (await needsReboot(host)) {
    await leaveRescue(host);
    throw host.poll('BootingInstalledSystem', 'Waiting for the rescue system to go down', host.reboot.elapsedMs);
  }
  const registration = await hasRegistered(host);
  if (registration === true) return;
  if (await installer.showsFirstBoot?.(host.record.ipv4 ?? '', await host.bootstrapData())) return;

  const elapsedMs = host.reboot.elapsedMs ?? Date.now() - host.enteredAt;
  const problem = registration
    ? `The workload cluster cannot be asked for the Node ${nodeName}. ${registration.message}`
    : `The Node ${nodeName} has not registered`;
  if (elapsedMs <= host.settings.installTimeoutMs) throw host.poll('WaitingForFirstBoot', problem, elapsedMs);
  const message = `The system has given no sign within --install-timeout. ${problem}${await causesOfSilence(host)}`;
  // An outage of the workload cluster says nothing of this node.
  if (registration) throw new Stalled('FirstBootTimedOut', message, STALLED_RETRY_MS);
  await failMachine(host, 'FirstBootTimedOut', message);
}

/** Silence may be the new system at work, and no reset may cut into that. Only the rescue system's key proves otherwise. */
async function needsReboot(host: HostScope): Promise<boolean> {
  const { method, sentAt } = host.reboot;
  const { rescueHostKeys } = host.record;
  if (!rescueHostKeys) return false;
  if (!sentAt && method !== 'ssh') return true;
  return rescueHostKeys.includes((await probeHostKey(rescueTarget(host))) ?? '');
}

/** Gives the cause if that is not known. A Node from before the machine is an earlier one of the same name. */
async function hasRegistered(host: HostScope): Promise<boolean | NotReady> {
  const { machine, nodeName } = host.waitForConsumer();
  try {
    const node = (await host.workloadCluster()).liveCache(host.scope, Node).get(keyOf({ name: nodeName }));
    return node !== undefined && node.metadata.creationTimestamp >= machine.metadata.creationTimestamp;
  } catch (error) {
    if (error instanceof NotReady) return error;
    throw error;
  }
}
