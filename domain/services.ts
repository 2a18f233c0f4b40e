import type { Registry } from 'prom-client';
import type { Store } from '../operator/store.ts';
import type { WorkloadClusters } from '../operator/workload-clusters.ts';
import type { AccountSettings, Accounts } from './accounts/accounts.ts';
import type { InstallSettings } from './install/rescue-job.ts';

/** What the flags and the environment say. */
export interface Settings extends AccountSettings, InstallSettings {
  rescueSshPort: number;
  /** How long a host may take to answer after a reboot, before the next harder one. */
  rebootTimeoutMs: number;
  /** How often a running node's disks are read; 0 for never. */
  diskHealthIntervalMs: number;
  preProvisionCommand?: string;
  isCsrApprovalDisabled: boolean;
  concurrency: Partial<Record<'cluster' | 'cloudMachine' | 'bareMetalMachine' | 'host', number>>;
}

/** What controllers are built from. */
export interface Services {
  settings: Settings;
  accounts: Accounts;
  workloadClusters: WorkloadClusters;
  registry: Registry;
  /** For what outlasts a reconcile, such as metrics. A reconcile reads through its own methods, which wake it. */
  store: Store;
}
