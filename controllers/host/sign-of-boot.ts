import { deadlineStartOf, isOverdue } from '../../domain/hosts/deadlines.ts';
import { Node } from '../../domain/nodes/node.ts';
import { NotReady, Stalled } from '../../operator/outcomes.ts';
import { failMachine } from './faults.ts';
import { causesOfSilence } from './reboot.ts';
import { leaveRescue } from './rescue.ts';
import type { HostScope } from './scope.ts';
import { rescueSession } from './shells.ts';

// Waits for the first boot of a system that we never log in to. A registered Node, or the installer's own probe, shows
// that it runs, and is trusted for nothing else.

const MINUTE_MS = 60_000;

type Registration = { state: 'registered' | 'absent' } | { state: 'unknown'; cause: string };

export async function waitForSignOfBoot(host: HostScope): Promise<void> {
  const { installer, nodeName } = host.waitForConsumer();
  const { clock } = host.scope;
  const bootedAt = host.reboot.sentAt ?? host.state.lastUpdated;
  const registration = await registrationSince(host, Date.parse(bootedAt ?? '') || 0);
  if (registration.state === 'registered') return;
  if (await installer.showsFirstBoot?.(host.state.ipv4 ?? '', await host.bootstrapData())) return;
  if (await needsReboot(host)) {
    await leaveRescue(host);
    throw host.poll('BootingInstalledSystem', 'Waiting for the rescue system to go down', host.reboot.elapsedMs);
  }

  const { installTimeoutMs, rebootTimeoutMs } = host.settings;
  const elapsedMs = clock.now() - (clock.timeOf(bootedAt) || 0);
  const overdue = async (problem: string): Promise<string> =>
    `The system has given no sign within --install-timeout. ${problem}${await causesOfSilence(host)}`;
  if (registration.state === 'unknown') {
    // An outage of the workload cluster says nothing of this node, which gets time to register once that is over.
    if (!(clock.since(deadlineStartOf(host.state)) < MINUTE_MS)) host.stageState({ deadlineStartedAt: clock.stamp() });
    const problem = `The workload cluster cannot be asked for the Node ${nodeName}. ${registration.cause}`;
    if (elapsedMs > installTimeoutMs) throw new Stalled('FirstBootTimedOut', await overdue(problem), MINUTE_MS);
    throw host.poll('WaitingForFirstBoot', problem, elapsedMs);
  }
  const problem = `The Node ${nodeName} has not registered`;
  if (isOverdue(host.state, clock, rebootTimeoutMs) && elapsedMs > installTimeoutMs) {
    await failMachine(host, 'FirstBootTimedOut', await overdue(problem));
  }
  throw host.poll('WaitingForFirstBoot', problem, elapsedMs);
}

/**
 * A silent server may be the new system booting, which no reset may interrupt. So a reboot is sent again only if the
 * rescue system's host key still answers.
 */
async function needsReboot(host: HostScope): Promise<boolean> {
  const { method, sentAt } = host.reboot;
  const { rescueHostKeys } = host.state;
  if (!rescueHostKeys) return false;
  if (!sentAt && method !== 'ssh') return true;
  return rescueHostKeys.includes((await rescueSession(host).probeHostKey()) ?? '');
}

/** An earlier node of the same name may have left its Node behind, so one counts only if it has been heard of since. */
async function registrationSince(host: HostScope, since: number): Promise<Registration> {
  const { nodeName } = host.waitForConsumer();
  try {
    const workload = await host.workloadCluster();
    // Throws at once if the cache knows of an outage, where a request would have to time out.
    workload.liveCache(host.scope, Node);
    const node = await workload.client.get(Node, { name: nodeName });
    const heartbeats = node?.status?.conditions?.map(({ lastHeartbeatTime }) => lastHeartbeatTime) ?? [];
    // Kubernetes keeps whole seconds.
    const isHeardOf = [node?.metadata.creationTimestamp, ...heartbeats].some(
      (time = '') => Date.parse(time) > since - 1000,
    );
    return { state: isHeardOf ? 'registered' : 'absent' };
  } catch (error) {
    if (error instanceof NotReady) return { state: 'unknown', cause: error.message };
    throw error;
  }
}
