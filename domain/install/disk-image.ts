import { architectureOfImage, type DiskImage } from '../../api/disk-image.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { IgnitionUnusable, ignitionSeed, parseIgnition } from '../../hetzner/disk-images/ignition.ts';
import { checkDiskImageJob, writeDiskImageJob } from '../../hetzner/disk-images/jobs.ts';
import { cloudNetwork, dedicatedNetwork, readRescueNetwork } from '../../hetzner/disk-images/network.ts';
import { cloudInitSeed, talosSeed } from '../../hetzner/disk-images/nocloud.ts';
import type { FirstBoot, Seed, SeedPartition } from '../../hetzner/disk-images/seed.ts';
import {
  isFromTalosFactory,
  isTalosConfigured,
  setsHostName,
  settingGivenTwice,
  syntaxErrorIn,
  talosAuthorityIn,
  unsuitableTalosIn,
} from '../../hetzner/disk-images/talos.ts';
import { failoverSetup } from '../../hetzner/failover-unit.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { BootstrapData } from '../clusters/bootstrap-data.ts';
import { architectureOf } from '../hosts/labels.ts';
import type { Installer, InstallTarget } from './installer.ts';
import { fetchImage } from './rescue-job.ts';

interface Delivery {
  partition: SeedPartition;
  seed: (firstBoot: FirstBoot) => Seed;
}

/** By the format of the bootstrap data. */
const DELIVERIES = new Map<string, Delivery>([
  // The config drive goes at the end of the disk, so that the root file system can grow into the space before it.
  ['cloud-config', { partition: 'drive-at-end', seed: cloudInitSeed }],
  // The config drive goes right after the image's last partition. At the end of the disk it would lie beyond the
  // partitions that Talos adds, and Talos would renumber it while it is mounted.
  ['talos', { partition: 'drive-next', seed: talosSeed }],
  ['ignition', { partition: 'oem', seed: ignitionSeed }],
]);

/** A whole-disk image, written unchanged. What its first boot needs goes where that system looks for it. */
export function diskImage(image: DiskImage, field: string): Installer<InstallTarget> {
  return {
    // Admission has checked all that does not depend on the bootstrap data or the server.
    validate: () => {},
    validateBootstrapData(data, cluster) {
      deliveryOf(data);
      if (data.format === 'ignition') checkIgnition(data);
      if (data.format === 'talos') checkTalos(data, cluster);
      checkTalosImage(image, field, data);
    },
    ignoredFields: () => [],
    prepare(rescue, { disks, bootstrapData }) {
      const plan = { url: image.url.trim(), sha256: image.sha256?.trim(), disks, ...deliveryOf(bootstrapData) };
      return fetchImage(rescue, field, () => checkDiskImageJob(rescue.shell, rescue.settings, plan));
    },
    problemOn({ architecture: arch }) {
      const [wanted, found] = [architectureOfImage(image), architectureOf({ cpu: { arch } })];
      if (!wanted || !found || wanted === found) return undefined;
      return ['diskImage', `is for ${wanted}, and the server is ${found}`];
    },
    diskUse: () => ({ volumeGroups: [], needsHealthyDisks: true, arrangesBoot: false }),
    async job({ hostName, bootstrapData, disks, vlan, failover, metaData, identity }, { shell }) {
      const rescueNetwork = await readRescueNetwork(shell);
      const network = 'wwns' in disks ? dedicatedNetwork(rescueNetwork, vlan) : cloudNetwork(rescueNetwork);
      const { authorizedKeys, marker } = await identity();
      const { partition, seed } = deliveryOf(bootstrapData);
      const setup = failover && failoverSetup(failover);
      const files = seed({ hostName, bootstrapData: bootstrapData.text, network, authorizedKeys, metaData, setup });
      return writeDiskImageJob(disks, partition, files, marker);
    },
    // Talos's first control plane has no Node until its control plane provider has reached it, and that provider waits
    // for us to report the machine as provisioned.
    async showsFirstBoot(address, { format, text }) {
      const authority = format === 'talos' ? talosAuthorityIn(text) : undefined;
      return authority !== undefined && isTalosConfigured(address, authority);
    },
  };
}

function undeliverable(problem: string): Stalled {
  return new Stalled('BootstrapDataInvalid', `The bootstrap data ${problem}`);
}

function deliveryOf({ format }: BootstrapData): Delivery {
  const delivery = DELIVERIES.get(format);
  if (delivery) return delivery;
  const remedy = `set the Secret's key "format" to one of ${[...DELIVERIES.keys()].join(', ')}, or roll out a machine with imageURLCommand`;
  throw undeliverable(`has the format "${format.slice(0, 64)}", which diskImage cannot deliver: ${remedy}`);
}

function checkIgnition({ text }: BootstrapData): void {
  try {
    parseIgnition(text);
  } catch (error) {
    throw error instanceof IgnitionUnusable ? undeliverable(`for Ignition ${error.message}`) : error;
  }
}

function checkTalos({ text }: BootstrapData, { spec }: HetznerCluster): void {
  if (spec.controlPlaneFailoverIP) {
    const remedy = 'create the cluster again with a load balancer instead';
    throw undeliverable(
      `is for Talos, which cannot follow the HetznerCluster's spec.controlPlaneFailoverIP: ${remedy}`,
    );
  }
  const syntaxError = syntaxErrorIn(text);
  if (syntaxError) {
    throw undeliverable(`for Talos is no valid YAML ${syntaxError}: correct the TalosConfig and its patches`);
  }
  const setting = settingGivenTwice(text);
  if (setting) {
    const remedy = 'set talosVersion (TALOS_VERSION in the template) to v1.13 or earlier, which later images read too';
    throw undeliverable(`has the format of Talos 1.14 and the older ${setting}, which Talos refuses: ${remedy}`);
  }
  if (setsHostName(text)) {
    const remedy = "take hostname out of the TalosConfig and its patches, so that the operator's is used";
    throw undeliverable(`for Talos sets a host name, under which the node would get no certificate: ${remedy}`);
  }
}

/** A Talos that finds no configuration waits for one from anybody who reaches it. */
function checkTalosImage({ url }: DiskImage, field: string, { format }: BootstrapData): void {
  if (format !== 'talos' && isFromTalosFactory(url)) {
    throw undeliverable(`is not for Talos, which ${field}.url names: give the Machine a TalosConfig, or another image`);
  }
  const unsuitable = format === 'talos' && unsuitableTalosIn(url);
  if (!unsuitable) return;
  const problem = `${field}.url names ${unsuitable}, which would not find its configuration and would be open to anyone`;
  throw new Stalled(
    'DiskImageUnsuitable',
    `${problem}: roll out a machine with the nocloud image of Talos 1.12.3 or later`,
  );
}
