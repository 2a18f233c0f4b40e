import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { CONSTANT_HOSTNAME_ANNOTATION } from '../../api/names.ts';
import { checkSelector } from '../../domain/hosts/selector.ts';
import { checkInstallImage } from '../../domain/install/installimage.ts';
import { Stalled } from '../../operator/outcomes.ts';

// What is looked at before a host is claimed. Admission lets it through, so that CAPH's objects stay writable.

type Spec = HetznerBareMetalMachine['spec'];

/** A host name's limit, and that of the label which the kubelet makes of it. */
const MAX_NODE_NAME_LENGTH = 63;

export function checkSpec({ installImage, hostSelector, sshSpec }: Spec): void {
  checkInstallImage(installImage);
  checkSelector(hostSelector);
  const port = sshSpec?.portAfterInstallImage;
  if (port === undefined || (port >= 1 && port <= 65_535)) return;
  const message = 'spec.sshSpec.portAfterInstallImage must be from 1 to 65535: roll out a corrected machine';
  throw new Stalled('SSHPortInvalid', message);
}

export function checkNodeName(name: string): void {
  if (name.length <= MAX_NODE_NAME_LENGTH) return;
  const cure = `shorten the machines' names, or annotate the Cluster with ${CONSTANT_HOSTNAME_ANNOTATION}=true`;
  throw new Stalled('NodeNameTooLong', `The node name ${name} has over ${MAX_NODE_NAME_LENGTH} characters: ${cure}`);
}

/** A sentence for each field that another one overrides. */
export function overriddenFields({ installImage, sshSpec }: Spec): string[] {
  const { image, imageURLCommand, postInstallScript } = installImage;
  const { portAfterCloudInit, portAfterInstallImage } = sshSpec ?? {};
  const layout = (['partitions', 'logicalVolumeDefinitions', 'btrfsDefinitions'] as const).filter(
    (field) => installImage[field]?.length,
  );
  const isDownloaded = image.url && image.name;
  return [
    imageURLCommand && postInstallScript && 'spec.installImage.postInstallScript is not run with imageURLCommand',
    imageURLCommand &&
      layout.length > 0 &&
      `With imageURLCommand, spec.installImage.${layout.join(' and ')} have no effect: the command lays out the disks`,
    image.path && isDownloaded && 'spec.installImage.image.path gives way to url and name',
    image.path &&
      !isDownloaded &&
      (image.url || image.name) &&
      'spec.installImage.image.url and name count only together, so path is used',
    portAfterCloudInit &&
      portAfterCloudInit !== portAfterInstallImage &&
      'spec.sshSpec.portAfterCloudInit gives way to portAfterInstallImage',
  ].flatMap((sentence) => sentence || []);
}
