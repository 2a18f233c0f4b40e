// For each alert: series that make it fire, and near misses that must not.

/** By series, without the prefix `capi_hetzner_`: its values in promtool's notation, one for each step. */
export type Series = Record<string, string>;

export interface AlertCase {
  /** Default: a minute. */
  step?: 'h';
  fires: {
    series: Series;
    /** The step at which it starts. It must not fire a step earlier. */
    at: number;
    labels?: Record<string, string>;
    /** As its summary shows it. */
    value?: string;
  }[];
  /** Each runs for as long as the first of `fires`, and five steps more. */
  quiet: Series[];
}

const HOST = 'namespace="a",host="h"';
const DISK = `${HOST},serial_number="S1",model="M"`;
const OF_HOST = { namespace: 'a', host: 'h' };
const OF_DISK = { ...OF_HOST, serial_number: 'S1', model: 'M' };
const CLUSTER = 'cluster="a/demo"';
const OF_CLUSTER = { cluster: 'a/demo' };

const hosts = (state: string): string => `hosts{namespace="a",state="${state}"}`;
const servers = (state: string): string => `resources{${CLUSTER},kind="server",state="${state}"}`;
const reconciles = (controller: string, result: string): string =>
  `reconcile_total{controller="${controller}",result="${result}"}`;
const requests = (status: number): string => `api_requests_total{api="Robot",method="GET",status="${status}"}`;
const budget = (api: string): string => `request_budget_remaining{api="${api}",secret="a/s",allowance="resets"}`;
const cancelled = (machine: string): string => `host_cancelled{${HOST},machine="${machine}",paid_until="2030-01-31"}`;
const free = (range: string): string => `ip_range_free_addresses{namespace="a",range="${range}",vswitch="7"}`;
const up = (host: string): string => `failover_ip_up{${CLUSTER},address="192.0.2.1",server_ip="",host="${host}"}`;
const moves = (reason: string): string => `failover_ip_moves_total{${CLUSTER},reason="${reason}"}`;
const decisions = (decision: string): string => `csr_decisions_total{${CLUSTER},decision="${decision}"}`;
const problem = (name: string): string => `disk_problem{${DISK},problem="${name}"}`;
const arrays = (state: string): string => `raid_arrays{${HOST},state="${state}"}`;
const rebuild = (state: string): string => `host_rebuild{${HOST},state="${state}"}`;
const erase = (state: string): string => `host_erase{${HOST},state="${state}"}`;
const unknown = (reason: string): string => `disk_health_unknown{${HOST},reason="${reason}"}`;

export const ALERT_CASES: Record<string, AlertCase> = {
  HetznerOperatorAbsent: {
    fires: [
      { series: { 'leader{}': '0x20' }, at: 10 },
      { series: { 'leader{}': '1 stale' }, at: 11 },
    ],
    quiet: [{ 'leader{pod="a"}': '1x4 0x20', 'leader{pod="b"}': '0x6 1x20' }],
  },
  HetznerReconcileErrors: {
    fires: [{ series: { [reconciles('failover', 'error')]: '1+1x40' }, at: 31, labels: { controller: 'failover' } }],
    quiet: [{ [reconciles('failover', 'error')]: '1 2 3x40' }, { [reconciles('failover', 'conflict')]: '1+1x40' }],
  },
  HetznerCredentialsRejected: {
    fires: [{ series: { [requests(401)]: '_x2 1x20' }, at: 2, labels: { api: 'Robot' } }],
    quiet: [{ [requests(403)]: '1+1x20', [requests(200)]: '1+1x20' }],
  },
  HetznerCloudBudgetLow: {
    fires: [{ series: { [budget('Cloud')]: '359x20' }, at: 15, labels: { secret: 'a/s' }, value: '359' }],
    quiet: [{ [budget('Cloud')]: '360x20' }, { [budget('Cloud')]: '0x10 3000x10' }, { [budget('Robot')]: '50x20' }],
  },
  HetznerRobotBudgetSpent: {
    fires: [{ series: { [budget('Robot')]: '0x20' }, at: 15, labels: { secret: 'a/s', allowance: 'resets' } }],
    quiet: [{ [budget('Robot')]: '1x20' }, { [budget('Cloud')]: '0x20' }],
  },
  HetznerHostsFailed: {
    fires: [{ series: { [hosts('failed')]: '2x20' }, at: 15, labels: { namespace: 'a' }, value: '2' }],
    quiet: [{ [hosts('failed')]: '1x10 stale', [hosts('free')]: '1x20' }],
  },
  HetznerHostsStuck: {
    fires: [{ series: { [hosts('registering')]: '1x70' }, at: 60, labels: { namespace: 'a', state: 'registering' } }],
    quiet: [
      { [hosts('provisioned')]: '1x70', [hosts('held')]: '1x70' },
      { [hosts('registering')]: '1x40 stale', [hosts('image-installing')]: '_x41 1x30' },
    ],
  },
  HetznerServerCancelled: {
    fires: [
      {
        series: { [cancelled('m')]: '_ 1x5' },
        at: 1,
        labels: { ...OF_HOST, machine: 'm', paid_until: '2030-01-31' },
      },
    ],
    quiet: [{ [cancelled('')]: '1x10' }],
  },
  HetznerHostsUnlisted: {
    fires: [{ series: { [hosts('unlisted')]: '3x20' }, at: 15, labels: { namespace: 'a' }, value: '3' }],
    quiet: [{ [hosts('unlisted')]: '1x10 stale', [hosts('free')]: '1x20' }],
  },
  HetznerDiskFailing: {
    fires: [{ series: { [problem('SMARTFailed')]: '1x20' }, at: 10, labels: { ...OF_DISK, problem: 'SMARTFailed' } }],
    quiet: [{ [problem('Missing')]: '1x20' }, { [problem('PendingSectors')]: '1x5 stale' }],
  },
  HetznerDiskMissing: {
    fires: [{ series: { [problem('Missing')]: '1x20' }, at: 10, labels: OF_DISK }],
    quiet: [{ [problem('WornOut')]: '1x20' }],
  },
  HetznerDiskWearingOut: {
    fires: [{ series: { [`disk_wear_ratio{${DISK}}`]: '0.9x20' }, at: 10, labels: OF_DISK }],
    quiet: [{ [`disk_wear_ratio{${DISK}}`]: '0.89x20' }, { [`disk_wear_ratio{${DISK}}`]: '1x20' }],
  },
  HetznerRAIDDegraded: {
    fires: [
      { series: { [arrays('Degraded')]: '2x10', [arrays('Healthy')]: '1x10' }, at: 5, labels: OF_HOST },
      { series: { [arrays('Failed')]: '1x10' }, at: 5, labels: OF_HOST },
    ],
    quiet: [{ [arrays('Healthy')]: '1x10', [arrays('Initializing')]: '1x10', [arrays('Rebuilding')]: '1x10' }],
  },
  HetznerRAIDStillRebuilding: {
    step: 'h',
    fires: [{ series: { [arrays('Rebuilding')]: '1x30' }, at: 24, labels: OF_HOST }],
    quiet: [{ [arrays('Initializing')]: '1x30', [arrays('Rebuilding')]: '1x10 stale' }],
  },
  HetznerDisksUnreadable: {
    fires: [
      { series: { [unknown('DisksUnreadable')]: '1x70' }, at: 60, labels: OF_HOST },
      { series: { [unknown('SmartctlMissing')]: '1x70' }, at: 60, labels: OF_HOST },
    ],
    quiet: [{ [unknown('DisksNotMonitored')]: '1x70' }, { [unknown('DisksUnreadable')]: '1x10 stale' }],
  },
  HetznerRebuildFailed: {
    fires: [{ series: { [rebuild('failed')]: '1x20' }, at: 15, labels: OF_HOST }],
    quiet: [{ [rebuild('failed')]: '1x5 stale', [rebuild('running')]: '_x6 1x20' }],
  },
  HetznerRebuildUnfinished: {
    step: 'h',
    fires: [{ series: { [rebuild('running')]: '1x20' }, at: 12, labels: OF_HOST }],
    quiet: [{ [rebuild('running')]: '1x10 stale' }, { [rebuild('failed')]: '1x20' }],
  },
  HetznerEraseFailed: {
    fires: [{ series: { [erase('failed')]: '1x20' }, at: 15, labels: OF_HOST }],
    quiet: [{ [erase('failed')]: '1x5 stale', [erase('running')]: '_x6 1x20' }, { [erase('waiting')]: '1x20' }],
  },
  HetznerEraseUnfinished: {
    step: 'h',
    fires: [
      { series: { [erase('running')]: '1x80' }, at: 72, labels: { ...OF_HOST, state: 'running' } },
      { series: { [erase('waiting')]: '1x80' }, at: 72, labels: { ...OF_HOST, state: 'waiting' } },
    ],
    quiet: [{ [erase('waiting')]: '1x40 stale', [erase('running')]: '_x41 1x40' }, { [erase('failed')]: '1x80' }],
  },
  HetznerVSwitchAddressesLow: {
    fires: [
      {
        series: { [free('one')]: '0x20', [free('two')]: '1x20' },
        at: 15,
        labels: { namespace: 'a', vswitch: '7' },
        value: '1',
      },
    ],
    quiet: [{ [free('one')]: '0x20', [free('two')]: '2x20' }],
  },
  HetznerFailoverIPDown: {
    fires: [{ series: { [up('h')]: '1 0x10' }, at: 4, labels: { ...OF_CLUSTER, address: '192.0.2.1' } }],
    quiet: [{ [up('h')]: '1 0 0 stale', [up('other')]: '_x3 1x10' }],
  },
  HetznerFailoverIPFlapping: {
    fires: [{ series: { [moves('HolderNotAnswering')]: '0x69 1x9 2x9 3x9' }, at: 90, labels: OF_CLUSTER }],
    quiet: [{ [moves('HolderNotAnswering')]: '0x69 1x9 2x19' }, { [moves('HolderLeaving')]: '0+1x100' }],
  },
  HetznerVolumesStalled: {
    fires: [
      { series: { [reconciles('persistentvolume', 'stalled')]: '1x30' }, at: 15 },
      { series: { [reconciles('volumes', 'stalled')]: '1x30' }, at: 15 },
    ],
    quiet: [{ [reconciles('persistentvolume', 'waiting')]: '1+1x30', [reconciles('failover', 'stalled')]: '1+1x30' }],
  },
  HetznerResourcesLeaked: {
    step: 'h',
    fires: [{ series: { [servers('leaked')]: '1x10' }, at: 6, labels: { ...OF_CLUSTER, kind: 'server' } }],
    quiet: [{ [servers('leaked')]: '1x4 0x10', [servers('owned')]: '3x15', [servers('unclaimed')]: '1x15' }],
  },
  HetznerKubeletCertificateDenied: {
    fires: [
      { series: { [decisions('denied')]: '_x2 1x10' }, at: 2, labels: OF_CLUSTER },
      { series: { [decisions('denied')]: '0x39 1x10' }, at: 40, labels: OF_CLUSTER },
    ],
    quiet: [{ [decisions('approved')]: '1+1x10', [decisions('denied')]: '0x10' }],
  },
  HetznerKubeletCertificatePending: {
    fires: [
      {
        series: { [`csr_oldest_pending_age_seconds{${CLUSTER}}`]: '0+60x30' },
        at: 21,
        labels: OF_CLUSTER,
        value: '21m 0s',
      },
    ],
    quiet: [{ [`csr_oldest_pending_age_seconds{${CLUSTER}}`]: '0+60x18 0x10' }],
  },
  HetznerKubeletCertificateNotIssued: {
    fires: [{ series: { [`csr_unissued{${CLUSTER}}`]: '1x20' }, at: 10, labels: OF_CLUSTER }],
    quiet: [{ [`csr_unissued{${CLUSTER}}`]: '1x5 0x15' }],
  },
};
