import type { InstallImage } from '../../api/install-image.ts';
import type { Image } from '../../hetzner/images.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { BootstrapData } from '../clusters/bootstrap-data.ts';
import { disksNeeded } from '../hosts/root-disks.ts';
import { ARCHIVE_ENDING, problemsOnAnyServer } from './installimage-rules.ts';

// From a machine's installImage to installimage's configuration.

function invalid(field: string, problem: string): Stalled {
  return new Stalled('InstallImageInvalid', `spec.installImage.${field} ${problem}: roll out a corrected machine`);
}

/** installimage has no quoting, and hands values to its shell, so only plain words get through. */
function word(field: string, text: string): string {
  const trimmed = text.trim();
  if (!/^[\w./+:@-]+$/.test(trimmed)) throw invalid(field, 'must be one word of letters, digits and . _ - / + : @');
  if (trimmed.includes('PASSWD')) throw invalid(field, 'must not contain PASSWD, which makes installimage prompt');
  return trimmed;
}

export function imageOf({ image: { path = '', url, name = '', sha256 } }: InstallImage): Image {
  if (!url || !name) return { file: word('image.path', path), sha256 };
  if (name.includes('/')) throw invalid('image.name', 'must be a file name, with no folder');
  // installimage reads the distribution and the compression from the file's name.
  const ending = url.startsWith('oci://') ? '.tar.gz' : ARCHIVE_ENDING.exec(url.replace(/\?.*/s, ''))?.[0];
  if (!ending) throw invalid('image.url', 'must name a tar archive');
  return { file: `/root/images/${word('image.name', name)}${ending}`, url, sha256 };
}

function linesOf<T extends Record<string, string>>(
  keyword: string,
  list: string,
  entries: T[] = [],
  fields: (keyof T & string)[],
): string[] {
  return entries.map((entry, index) =>
    [keyword, ...fields.map((field) => word(`${list}[${index}].${field}`, entry[field] ?? ''))].join(' '),
  );
}

export function layoutOf(spec: InstallImage): string[] {
  return [
    ...linesOf('PART', 'partitions', spec.partitions, ['mount', 'fileSystem', 'size']),
    ...linesOf('LV', 'logicalVolumeDefinitions', spec.logicalVolumeDefinitions, [
      'vg',
      'name',
      'mount',
      'filesystem',
      'size',
    ]),
    ...linesOf('SUBVOL', 'btrfsDefinitions', spec.btrfsDefinitions, ['volume', 'subvolume', 'mount']),
  ];
}

/** All but the drives, which only the boot that installs can name. */
export function configurationFor(spec: InstallImage, hostName: string): string {
  const lines = [
    // installimage takes the first line that starts with a key, so SWRAID must come before SWRAIDLEVEL.
    `SWRAID ${spec.swraid}`,
    `SWRAIDLEVEL ${spec.swraidLevel}`,
    `HOSTNAME ${hostName}`,
    ...layoutOf(spec),
    `IMAGE ${imageOf(spec).file}`,
  ];
  return `${lines.join('\n')}\n`;
}

/** Refuses what no host could install, before one is rebooted for it. */
export function checkInstallImage(spec: InstallImage): void {
  if (spec.imageURLCommand) {
    if (spec.image.sha256) throw invalid('image.sha256', 'cannot be checked when imageURLCommand fetches the image');
    return;
  }
  layoutOf(spec);
  const [problem] = problemsOnAnyServer(spec, imageOf(spec).file, disksNeeded(spec));
  if (problem) throw invalid(...problem);
}

/** installimage hands the data to cloud-init. A command delivers it as it sees fit. */
export function checkBootstrapFormat({ imageURLCommand }: InstallImage, { format }: BootstrapData): void {
  if (imageURLCommand || format !== 'ignition') return;
  const cure =
    'set the format to cloud-config, or write an image that reads Ignition with installImage.imageURLCommand';
  throw new Stalled('BootstrapDataInvalid', `The bootstrap data is for Ignition, which cloud-init cannot run: ${cure}`);
}
