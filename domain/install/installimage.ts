import type { ArchiveInstall } from '../../api/install-image.ts';
import { type Image, imageJob } from '../../hetzner/images.ts';
import { installJob } from '../../hetzner/installed-system.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { disksNeeded } from '../hosts/root-disks.ts';
import type { Installer } from './installer.ts';
import { ARCHIVE_ENDING, invalidField, problemsOnAnyServer, problemsOnServer } from './installimage-rules.ts';
import { fetchImage } from './rescue-job.ts';

/** Hetzner's own installer, which unpacks a tar archive. cloud-init runs the bootstrap data. */
export function installimage(spec: ArchiveInstall): Installer {
  return {
    validate() {
      layoutOf(spec);
      const { url, sha256 } = imageOf(spec);
      if (url && !sha256 && !/^(https|oci):\/\//i.test(url)) {
        throw invalidField(
          'image.sha256',
          'is needed for a download with no TLS. Give what sha256sum prints, or use https://',
        );
      }
      const [problem] = problemsOnAnyServer(spec, imageOf(spec).file, disksNeeded(spec));
      if (problem) throw invalidField(...problem);
    },
    validateBootstrapData({ format }) {
      const system = { ignition: 'Ignition', talos: 'Talos' }[format];
      if (!system) return;
      const remedy = `roll out a machine with the format cloud-config, or with an image for ${system} in installImage.diskImage`;
      throw new Stalled(
        'BootstrapDataInvalid',
        `The bootstrap data is for ${system}, which cloud-init cannot run: ${remedy}`,
      );
    },
    ignoredFields() {
      const { path, url, name } = spec.image;
      if (!path || !(url || name)) return [];
      return [
        `spec.installImage.image.${url && name ? 'path is ignored, since url and name are set' : 'url and name count only together, so path is used'}`,
      ];
    },
    prepare: (rescue) =>
      fetchImage(rescue, 'installImage.image', () => imageJob(rescue.shell, imageOf(spec), rescue.settings)),
    problemOn: (server) => problemsOnServer(spec, imageOf(spec).file, server).next().value,
    diskUse: () => ({
      layout: layoutOf(spec),
      volumeGroups: spec.partitions.flatMap(({ mount, fileSystem }) =>
        mount.trim() === 'lvm' ? fileSystem.trim() : [],
      ),
      needsHealthyDisks: true,
      arrangesBoot: false,
    }),
    job: async (target) =>
      installJob({
        ...(await target.identity()),
        wwns: target.disks.wwns,
        configuration: configurationFor(spec, target.hostName),
        postInstallScript: spec.postInstallScript ?? '',
        userData: target.bootstrapData.text,
        metaData: target.metaData,
        vlan: target.vlan,
        failover: target.failover,
      }),
  };
}

/** installimage has no quoting, and hands values to its shell, so only plain words get through. */
function word(field: string, text: string): string {
  const trimmed = text.trim();
  if (!/^[\w./+:@-]+$/.test(trimmed))
    throw invalidField(field, 'must be one word of letters, digits and . _ - / + : @');
  if (trimmed.includes('PASSWD')) throw invalidField(field, 'must not contain PASSWD, which makes installimage prompt');
  return trimmed;
}

export function imageOf({ image: { path = '', url, name = '', sha256 } }: ArchiveInstall): Image {
  if (!url || !name) return { file: word('image.path', path), sha256 };
  if (name.includes('/')) throw invalidField('image.name', 'must be a file name, with no folder');
  // installimage reads the distribution and the compression from the file's name.
  const ending = url.startsWith('oci://') ? '.tar.gz' : ARCHIVE_ENDING.exec(url.replace(/\?.*/s, ''))?.[0];
  if (!ending) throw invalidField('image.url', 'must name a tar archive');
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

function layoutOf(spec: ArchiveInstall): string[] {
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
export function configurationFor(spec: ArchiveInstall, hostName: string): string {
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
