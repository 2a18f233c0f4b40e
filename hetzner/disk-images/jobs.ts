import { type Shell, withDiskPrelude } from '../host-shell.ts';
import { imageJob } from '../images.ts';
import { IMAGE_MARKER_NAME, type NodeMarker } from '../node-marker.ts';
import type { RegistryLogin } from '../registry-login.ts';
import checkDiskImage from '../scripts/check-disk-image.sh';
import diskImagePrelude from '../scripts/disk-image-prelude.sh';
import writeDiskImage from '../scripts/write-disk-image.sh';
import type { Script } from '../ssh.ts';
import type { Seed, SeedPartition } from './seed.ts';

/** A cloud server's disk has a fixed name. A dedicated server's goes by WWN. */
type Disks = { names: string[] } | { wwns: string[] };

const FILE = '/root/images/disk-image';

function job(text: string, disks: Disks, partition: SeedPartition, variables: Script['variables']): Script {
  const disk =
    'names' in disks
      ? { DISK_NAME: disks.names[0] ?? '', DISK_WWN: '' }
      : { DISK_NAME: '', DISK_WWN: disks.wwns[0] ?? '' };
  return {
    text: withDiskPrelude(diskImagePrelude + text),
    variables: { ...variables, ...disk, FILE, SEED: partition },
  };
}

/** Leaves the image in the rescue system's memory, known to be whole and to suit the server. */
export async function checkDiskImageJob(
  shell: Shell,
  login: RegistryLogin,
  plan: { url: string; sha256?: string; disks: Disks; partition: SeedPartition },
): Promise<Script> {
  const { text, variables } = await imageJob(shell, { file: FILE, url: plan.url, sha256: plan.sha256 }, login);
  return job(`fetch_image() {\n${text}\n}\n${checkDiskImage}`, plan.disks, plan.partition, variables);
}

export function writeDiskImageJob(disks: Disks, partition: SeedPartition, seed: Seed, marker?: NodeMarker): Script {
  const files = { ...seed, ...(marker && { [IMAGE_MARKER_NAME]: `${JSON.stringify(marker)}\n` }) };
  return job(writeDiskImage, disks, partition, { SEED_NAMES: Object.keys(files), SEED_TEXTS: Object.values(files) });
}
