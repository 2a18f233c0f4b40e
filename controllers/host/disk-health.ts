import { isDeepStrictEqual } from 'node:util';
import { DISKS_CONDITION, type HostHealth, RAID_CONDITION } from '../../api/disk-health.ts';
import { currentHealth, disksCondition, noticesFor, raidCondition } from '../../domain/hosts/disk-findings.ts';
import { afterNodeReading, afterRescueReading } from '../../domain/hosts/disk-health.ts';
import { readDiskHealth } from '../../hetzner/disk-health.ts';
import { ScriptFailed, type Shell } from '../../hetzner/host-shell.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { RefCounted } from '../../operator/ref-counted.ts';
import { DiskMonitor, failureOf } from './disk-monitor.ts';
import type { HostScope } from './scope.ts';
import { installedLogin } from './shells.ts';

// The health of a host's disks only warns: nothing here stops a reconcile, and no decision reads what it records.

export const HEALTH_CONDITIONS = [DISKS_CONDITION, RAID_CONDITION];

/** A monitor stops when a reconcile has not asked for it: in a pause, a repair or a release. */
const monitors = new RefCounted<DiskMonitor>((monitor) => monitor.stop());

/** Once for each boot, before any other script has stopped an array or hidden a disk. */
export async function readHealthInRescue(host: HostScope, shell: Shell): Promise<void> {
  const { state } = host;
  const rescueHostKey = state.rescueHostKeys?.[0];
  if (state.diskHealth?.rescueHostKey === rescueHostKey) return;
  try {
    record(host, { ...afterRescueReading(state, await readDiskHealth(shell, 'rescue')), rescueHostKey });
  } catch (error) {
    if (!(error instanceof ScriptFailed)) throw error;
    record(host, { ...state.diskHealth, failure: failureOf(error), rescueHostKey });
  }
}

/** Call in every reconcile, however it ends. */
export async function reportHealth(host: HostScope): Promise<void> {
  const obstacle = await monitorNode(host);
  const last = host.state.diskHealth ?? {};
  // What rescue saw of the arrays is from before their rebuild, and with no monitor, nothing would ever correct it.
  record(host, obstacle && host.lifecycleState === 'provisioned' ? { ...last, arrays: undefined } : last);
  const health = host.state.diskHealth ?? {};
  const hasNode = host.provisioningState === 'provisioned';
  host.scope.setCondition(DISKS_CONDITION, disksCondition(health, obstacle));
  host.scope.setCondition(RAID_CONDITION, hasNode ? raidCondition(health, obstacle) : undefined);
}

/** Keeps a running node's monitor going, and records its last reading. It returns what stands in the way of that. */
async function monitorNode(host: HostScope): Promise<string | undefined> {
  const { scope, lifecycleState, settings } = host;
  if (lifecycleState === 'in-repair') return 'Nothing is read while spec.serviceMode is set';
  if (lifecycleState !== 'provisioned') return undefined;
  if (settings.diskHealthIntervalMs === 0) return 'With --disk-health-interval=0, no running node is read';
  const login = await installedLogin(host).catch((error: Error) => error);
  if (login instanceof Stalled) record(host, { ...host.state.diskHealth, failure: login.message });
  // Any other failure to read the Secret has failed the reconcile too, which is retried.
  if (login instanceof Error) return undefined;
  if (!login) return 'The operator does not log in to this node: its machine forbids SSH, or no host key is pinned';

  const key = `${scope.object.metadata.uid} ${host.state.lastUpdated}`;
  const monitor = monitors.use(
    key,
    () => new DiskMonitor(login, settings.diskHealthIntervalMs, scope.clock),
    scope.watch,
  );
  monitor.login = login;
  scope.watch(monitor.changes.source);
  const [{ outcome }, { state }] = [monitor, host];
  if (outcome)
    record(host, 'failure' in outcome ? { ...state.diskHealth, ...outcome } : afterNodeReading(state, outcome));
  return undefined;
}

/** The Events go first. If the write is lost, they are sent again for the same occurrence, and so stored once. */
function record(host: HostScope, read: HostHealth): void {
  const { scope } = host;
  const before = host.state.diskHealth ?? {};
  // As the API server would store it, without the fields that are undefined.
  const after: HostHealth = JSON.parse(JSON.stringify(currentHealth(host.object, read)));
  if (isDeepStrictEqual(before, after)) return;
  for (const { message, ...notice } of noticesFor(before, after)) {
    const event = { ...notice, message: `Server ${host.spec.serverID}: ${message}` };
    scope.log[notice.type === 'Warning' ? 'warn' : 'info']({ reason: event.reason }, event.message);
    scope.runtime.events.send(scope.object, event, `${before.changedAt} ${message}`);
  }
  host.stageState({ diskHealth: { ...after, changedAt: scope.clock.stamp() } });
}
