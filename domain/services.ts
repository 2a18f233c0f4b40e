import type { Registry } from 'prom-client';
import type { RegistryLogin } from '../hetzner/registry-login.ts';
import type { Endpoint } from '../hetzner/transport.ts';
import type { Store } from '../operator/store.ts';
import type { WorkloadClusters } from '../operator/workload-clusters.ts';
import type { Accounts } from './accounts/accounts.ts';

/** What the flags and the environment say. */
export interface Settings extends RegistryLogin {
  robot: Endpoint;
  cloud: Endpoint;
  syncPeriodMs: number;
  rateLimitPauseMs: number;
  rescueSshPort: number;
  /** How long a host may take to answer after a reboot, before the next harder one. */
  rebootTimeoutMs: number;
  /** How long an install, or the first boot's cloud-init, may take. */
  installTimeoutMs: number;
  /** Where `imageURLCommand` scripts are. */
  commandFolder: string;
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
  /** For metrics. A reconcile reads through its own methods, which wake it. */
  store: Store;
}
