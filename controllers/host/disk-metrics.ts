import { DISKS_CONDITION, type DiskHealth } from '../../api/disk-health.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { healthOf } from '../../domain/hosts/disk-findings.ts';
import { provisioningStateOf } from '../../domain/hosts/state.ts';
import type { Services } from '../../domain/services.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { addGauge, type Sample } from '../../operator/metrics.ts';

const DISK_LABELS = ['serial_number', 'model'];

/** A node could make up new names for ever, and each would be a new series. */
function labelsOf({ isUnconfirmed, serialNumber = '', model = '' }: DiskHealth): Sample[0] {
  return isUnconfirmed ? { serial_number: '', model: '' } : { serial_number: serialNumber, model };
}

function problemsOf(host: HetznerBareMetalHost): Sample[] {
  return (healthOf(host).disks ?? []).flatMap(
    (disk) => disk.findings?.map(({ problem }): Sample => [{ ...labelsOf(disk), problem }, 1]) ?? [],
  );
}

/** Of the disks that share their labels, the most worn comes last, and so counts. */
function wearOf(host: HetznerBareMetalHost): Sample[] {
  return (healthOf(host).disks ?? [])
    .flatMap((disk): Sample[] => (disk.wearPercent === undefined ? [] : [[labelsOf(disk), disk.wearPercent / 100]]))
    .sort((a, b) => a[1] - b[1]);
}

function arraysOf(host: HetznerBareMetalHost): Sample[] {
  return (healthOf(host).arrays ?? []).map(({ state }) => [{ state }, 1]);
}

function unknownOf(host: HetznerBareMetalHost): Sample[] {
  const { status, reason = '' } = conditionOf(host, DISKS_CONDITION) ?? {};
  return status === 'Unknown' && provisioningStateOf(host) === 'provisioned' ? [[{ reason }, 1]] : [];
}

export function addDiskMetrics({ registry, store }: Services): void {
  const gauge = (
    { name, help, labels }: { name: string; help: string; labels: string[] },
    samplesOf: (host: HetznerBareMetalHost) => Sample[],
    combine: 'set' | 'inc' = 'set',
  ): void => {
    const ofHost = (host: HetznerBareMetalHost): Sample[] =>
      samplesOf(host).map(([own, value]) => [
        { namespace: host.metadata.namespace, host: host.metadata.name, ...own },
        value,
      ]);
    const samples = (): Sample[] => store.cache(HetznerBareMetalHost).list().flatMap(ofHost);
    addGauge(registry, { name, help, labelNames: ['namespace', 'host', ...labels] }, samples, combine);
  };
  gauge(
    {
      name: 'capi_hetzner_disk_problem',
      help: 'Is 1 for each problem of a disk: SMARTFailed, CriticalWarning, PendingSectors, WornOut or Missing.',
      labels: [...DISK_LABELS, 'problem'],
    },
    problemsOf,
  );
  gauge(
    {
      name: 'capi_hetzner_disk_wear_ratio',
      help: "The share of an SSD's rated endurance that is used. It may pass 1.",
      labels: DISK_LABELS,
    },
    wearOf,
  );
  gauge(
    {
      name: 'capi_hetzner_raid_arrays',
      help: "A node's software RAID arrays, by state: Healthy, Initializing, Rebuilding, Degraded or Failed.",
      labels: ['state'],
    },
    arraysOf,
    'inc',
  );
  gauge(
    {
      name: 'capi_hetzner_disk_health_unknown',
      help: 'Is 1 for a provisioned host whose condition DisksHealthy is Unknown.',
      labels: ['reason'],
    },
    unknownOf,
  );
}
