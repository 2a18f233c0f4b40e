import type { Static } from 'typebox';
import { diskImage } from './disk-image.ts';
import { sshSecretRef } from './fields.ts';
import { flag, integer, list, object, oneOf, optional, type Rule, rules, text } from './schema.ts';

// What a bare-metal machine asks for. Its host keeps a copy while it is claimed.

const word = (description: string): ReturnType<typeof text> => text(description, { maxLength: 255 });

const fields = {
  diskImage: optional(diskImage),
  image: optional(
    object('Either path, or url with name.', {
      path: optional(text('An archive in the rescue system.', { maxLength: 4096 })),
      url: optional(text('An archive to download, by https or oci, or by http with sha256.', { maxLength: 4096 })),
      name: optional(word('What to call the download. installimage reads the distribution from it.')),
      sha256: optional(text('The digest that the archive must have.', { pattern: '^([0-9a-fA-F]{64})?$' })),
    }),
  ),
  imageURLCommand: optional(word("A script in the operator's /shared folder that writes image.url instead.")),
  deviceStringType: optional(oneOf('How imageURLCommand is told the disks. Default: short.', ['', 'short', 'wwn'])),
  partitions: optional(
    list(
      'The partitions, in order.',
      object('A partition.', {
        mount: word('A path, swap, lvm or btrfs.<id>.'),
        fileSystem: word("Such as ext4 or esp; for lvm, the volume group's name."),
        size: word('MiB, a number with M, G or T, or all.'),
      }),
      { maxItems: 128 },
    ),
  ),
  logicalVolumeDefinitions: optional(
    list(
      'LVM volumes.',
      object('A volume.', {
        vg: word('Its volume group.'),
        name: word('Its name.'),
        mount: word('Its mount point.'),
        filesystem: word('Its file system.'),
        size: word('Its size.'),
      }),
      { maxItems: 128 },
    ),
  ),
  btrfsDefinitions: optional(
    list(
      'Btrfs subvolumes.',
      object('A subvolume.', {
        volume: word('Its volume, btrfs.<id>.'),
        subvolume: word('Its name.'),
        mount: word('Its mount point.'),
      }),
      { maxItems: 128 },
    ),
  ),
  swraid: oneOf("1 makes a software RAID of the host's disks.", [0, 1], { default: 0 }),
  swraidLevel: oneOf('The RAID level.', [0, 1, 5, 6, 10], { default: 1 }),
  postInstallScript: optional(text('A script to run inside the new system before its first boot.')),
};

const isFilled = (field: string): string => `(has(self.${field}) && size(self.${field}) > 0)`;

function notWithDiskImage(field: string, isSet: string, remedy: string): Rule {
  return {
    rule: `!has(self.diskImage) || !(${isSet})`,
    message: `cannot be used with diskImage, ${remedy}`,
    fieldPath: `.${field}`,
  };
}

export const installImage = object(
  'What to install: diskImage alone, or image with partitions. Immutable.',
  fields,
  rules(
    ...['image', 'partitions'].map((field) => ({
      rule: `has(self.diskImage) || has(self.${field})`,
      message: 'is required, unless diskImage is set',
      fieldPath: `.${field}`,
    })),
    notWithDiskImage('image', 'has(self.image)', 'which takes its place: remove one of them'),
    notWithDiskImage('imageURLCommand', isFilled('imageURLCommand'), 'which the operator writes itself: remove it'),
    ...['partitions', 'logicalVolumeDefinitions', 'btrfsDefinitions'].map((field) =>
      notWithDiskImage(field, isFilled(field), 'which brings its own layout: remove it'),
    ),
    notWithDiskImage('swraid', 'self.swraid == 1', 'which is written to one disk: set it to 0'),
    notWithDiskImage(
      'postInstallScript',
      isFilled('postInstallScript'),
      'which is written unchanged: move the script into the bootstrap data',
    ),
  ),
);
export type InstallImage = Static<typeof installImage>;
/** One with no `diskImage`. */
export type ArchiveInstall = InstallImage & Required<Pick<InstallImage, 'image' | 'partitions'>>;

export const sshSpec = object(
  'SSH access to the installed system. With diskImage, the key is only for your own logins. Immutable.',
  {
    secretRef: sshSecretRef,
    portAfterInstallImage: integer("The installed system's SSH port.", { default: 22 }),
    portAfterCloudInit: optional(integer('Retired: portAfterInstallImage is used throughout.')),
    noSSHAfterInstallImage: optional(flag('Never connects to the installed system.')),
  },
);
