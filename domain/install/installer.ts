import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { FailoverAddress } from '../../hetzner/failover-unit.ts';
import type { VlanInterface } from '../../hetzner/installed-system.ts';
import type { NodeMarker } from '../../hetzner/node-marker.ts';
import type { Script } from '../../hetzner/ssh.ts';
import type { BootstrapData } from '../clusters/bootstrap-data.ts';
import type { Problem, ServerFacts } from './installimage-rules.ts';
import { type RescueSystem, runJob } from './rescue-job.ts';

/** The server to install on, and what its system is to be given. */
export interface InstallTarget {
  hostName: string;
  bootstrapData: BootstrapData;
  /** A cloud server's disk has a fixed name. A dedicated server's go by WWN. */
  disks: { names: string[] } | { wwns: string[] };
  vlan?: VlanInterface;
  /** For a control plane of a cluster with `controlPlaneFailoverIP`. */
  failover?: FailoverAddress;
  metaData: Record<string, string | undefined>;
  /** For an installer that puts SSH keys, and our marker file, on the system. */
  identity: () => Promise<{ authorizedKeys: string[]; marker?: NodeMarker }>;
}

export interface DedicatedTarget extends InstallTarget {
  disks: { wwns: string[] };
  /** A call is noted in the host state. */
  identity: () => Promise<{ authorizedKeys: string[]; marker: NodeMarker }>;
}

/** What the checks before an install need to know of the way that it treats the disks. */
export interface DiskUse {
  /** The PART and LV lines that it makes, if they are known beforehand. */
  layout?: string[];
  volumeGroups: string[];
  needsHealthyDisks: boolean;
  /** It sees to it that its system boots, even if another disk has one too. */
  arrangesBoot: boolean;
}

/** One way of writing a system, made from one machine's `installImage`. The members are in the order of their use. */
export interface Installer<Target = DedicatedTarget> {
  /** Before a claim: throws for what no host could install. */
  validate(): void;
  /** Before a claim and before a reboot: throws for bootstrap data that it cannot deliver. */
  validateBootstrapData(data: BootstrapData, cluster: HetznerCluster): void;
  /** A sentence for each field that it does not use. */
  ignoredFields(): string[];
  /** Before a disk is touched: throws until all that it needs is at hand. */
  prepare(rescue: RescueSystem, target: Pick<InstallTarget, 'disks' | 'bootstrapData'>): Promise<unknown>;
  /** Before a disk is touched: which field does not suit this server, and why. */
  problemOn(server: ServerFacts): Problem | undefined;
  diskUse(): DiskUse;
  /** The job that writes the system. It may print the system's host keys. */
  job(target: Target, rescue: RescueSystem): Promise<Script>;
  /**
   * For a system that we wait for and never log in to: whether it shows at this address that it has taken its bootstrap
   * data. If not, its Node is waited for.
   */
  showsFirstBoot?(address: string, data: BootstrapData): Promise<boolean>;
}

/** Throws until the job that writes the system has ended. */
export function runInstall<Target>(
  rescue: RescueSystem,
  installer: Installer<Target>,
  target: () => Promise<Target>,
): ReturnType<typeof runJob> {
  const script = async (): Promise<Script> => installer.job(await target(), rescue);
  return runJob(rescue, { name: 'install', waiting: ['Installing', 'Installing the image'], script });
}
