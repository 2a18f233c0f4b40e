import { join } from 'node:path';
import type { ArchiveInstall } from '../../api/install-image.ts';
import { imageCommandJob } from '../../hetzner/host-commands.ts';
import { registryTokenFor } from '../../hetzner/registry-login.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Installer, InstallTarget } from './installer.ts';
import { invalidField } from './installimage-rules.ts';
import { readProgram } from './programs.ts';
import type { InstallSettings } from './rescue-job.ts';

type Spec = Pick<ArchiveInstall, 'image' | 'imageURLCommand'> & Partial<ArchiveInstall>;

/** curl takes a URL with no scheme for http. */
const PLAIN_TEXT_URL = /^\s*((http|t?ftp|rsync):\/\/|[\w.-]+(:\d+)?\/)/i;
const LAYOUT_FIELDS = ['partitions', 'logicalVolumeDefinitions', 'btrfsDefinitions'] as const;

/** The administrator's own program, which fetches the image, lays out the disks and delivers the bootstrap data. */
export function imageCommand(spec: Spec, field: string, urlField: string): Installer<InstallTarget> {
  const read = ({ commandFolder }: InstallSettings): Promise<Buffer> =>
    readProgram(join(commandFolder, spec.imageURLCommand ?? ''), field);
  return {
    validate() {
      if (spec.image.sha256)
        throw invalidField('image.sha256', 'cannot be checked when imageURLCommand fetches the image');
      if (!PLAIN_TEXT_URL.test(spec.image.url ?? '')) return;
      const problem = 'has no TLS, and the operator cannot check what imageURLCommand fetches';
      const remedy = 'roll out a machine with an https:// or oci:// URL, or with diskImage and its sha256';
      throw new Stalled('InstallImageInvalid', `${urlField} ${problem}: ${remedy}`);
    },
    validateBootstrapData: () => {},
    ignoredFields() {
      const layout = LAYOUT_FIELDS.filter((name) => spec[name]?.length).join(' and ');
      return [
        spec.postInstallScript && 'spec.installImage.postInstallScript is not run with imageURLCommand',
        layout && `With imageURLCommand, spec.installImage.${layout} have no effect: the command lays out the disks`,
        spec.image.path && 'spec.installImage.image.path is ignored, since url is set',
      ].flatMap((sentence) => sentence || []);
    },
    prepare: ({ settings }) => read(settings),
    problemOn: () => undefined,
    diskUse: () => ({ volumeGroups: [], needsHealthyDisks: false, arrangesBoot: true }),
    job: async ({ hostName, bootstrapData, disks, vlan, failover }, { settings }) =>
      imageCommandJob({
        program: await read(settings),
        imageURL: spec.image.url?.trim() ?? '',
        bootstrapData: bootstrapData.text,
        hostName,
        disks: 'wwns' in disks ? { ...disks, passAs: spec.deviceStringType || 'short' } : disks,
        environment: {
          OCI_REGISTRY_AUTH_TOKEN: registryTokenFor(settings, spec.image.url ?? ''),
          VSWITCH_INTERFACE: vlan && JSON.stringify(vlan),
          FAILOVER_IP: failover && JSON.stringify(failover),
        },
      }),
  };
}
