import type { SystemSetup } from '../failover-unit.ts';
import type { Network } from './network.ts';

/** All that a whole-disk image's first boot is to be told. */
export interface FirstBoot {
  hostName: string;
  bootstrapData: string;
  network: Network;
  authorizedKeys: string[];
  /** In NoCloud's terms. */
  metaData: Record<string, string | undefined>;
  setup?: SystemSetup;
}

/** The same as files, by their names. */
export type Seed = Record<string, string>;

/** Where they go: a config drive that we add, at the disk's end or after the last partition, or the image's own OEM. */
export type SeedPartition = 'drive-at-end' | 'drive-next' | 'oem';
