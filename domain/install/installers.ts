import type { InstallImage } from '../../api/install-image.ts';
import { diskImage } from './disk-image.ts';
import { imageCommand } from './image-command.ts';
import type { Installer } from './installer.ts';
import { installimage } from './installimage.ts';

export function installerFor(spec: InstallImage): Installer {
  if (spec.diskImage) return diskImage(spec.diskImage, 'installImage.diskImage');
  const archive = { image: {}, partitions: [], ...spec };
  return spec.imageURLCommand
    ? imageCommand(archive, 'installImage.imageURLCommand', 'spec.installImage.image.url')
    : installimage(archive);
}
