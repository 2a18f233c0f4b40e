import { rescueFirewall } from '../disk-image-flavour.ts';
import { CLOUD, DEDICATED, type NodeKind } from '../firewalls.ts';
import { flatcarCommands, flatcarFiles, VOLUME_PLUGINS_FLAG } from '../flatcar.ts';
import { registration } from '../kubeadm.ts';
import { NO_MIRRORS } from '../mirrors.ts';
import { type Manifest, SSH_SECRET_REF } from '../parts.ts';
import type { ClassParts } from './cluster-class.ts';
import { VARIABLE_SETTINGS } from './nodes.ts';
import {
  failIf,
  isSet,
  OF_CLUSTER,
  OF_CONTROL_PLANE,
  ofWorkers,
  PATCHED,
  patching,
  REMOVED,
  rendered,
} from './patches.ts';

const NEEDS_RESCUE = failIf(
  'not .allowRescue',
  'flatcar on cloud servers needs allowRescue: set it for the whole cluster',
);
const NO_PRIVATE_NODES = failIf('.privateNodes', 'flatcar does not work with privateNodes: remove one');
const NO_UBUNTU_MIRROR = failIf(
  `ne .ubuntuMirror \`${NO_MIRRORS.ubuntu}\``,
  'flatcar needs no ubuntuMirror: remove it',
);
const NO_RAID = failIf('.swraid', 'flatcar is written to one disk: set swraid to 0');

/** `prefix` is the path to the kubeadm configuration in its template. */
function bootstrapData(node: NodeKind, prefix = ''): Record<string, object> {
  const fixed = Object.entries(flatcarFiles(node)).map(([field, value]) => [prefix + field, { value }]);
  const commands = rendered(JSON.stringify(flatcarCommands(node, VARIABLE_SETTINGS)));
  return { ...Object.fromEntries(fixed), [`${prefix}preKubeadmCommands`]: commands };
}

/** It has a variable of its own, since `flatcar` may be set for one pool alone, which the HetznerCluster does not see. */
export function rescuePatch(cluster: Manifest): object {
  return {
    name: 'allowRescue',
    enabledIf: isSet('allowRescue'),
    definitions: [
      patching(cluster, OF_CLUSTER, {
        'hcloudFirewalls/-': rendered(
          JSON.stringify(rescueFirewall(PATCHED)).replace(`"${PATCHED}"`, '{{ toJson .operatorSourceRanges }}'),
        ),
        'sshKeys/robotRescueSecretRef': { value: SSH_SECRET_REF },
      }),
    ],
  };
}

/** Turns Ubuntu's templates into those of the flavour `flatcar`. It must be the class's last patch. */
export function flatcarPatch({ controlPlane, workers }: Pick<ClassParts, 'controlPlane' | 'workers'>): object {
  const cloudImage = {
    imageName: REMOVED,
    diskImage: rendered(`${NEEDS_RESCUE}${NO_PRIVATE_NODES}${NO_UBUNTU_MIRROR}{{ toJson .flatcar }}`),
  };
  const dedicatedImage = { installImage: rendered(`${NO_RAID}${NO_UBUNTU_MIRROR}{diskImage: {{ toJson .flatcar }}}`) };
  return {
    name: 'flatcar',
    enabledIf: isSet('flatcar'),
    definitions: [
      patching(controlPlane.machine, OF_CONTROL_PLANE, cloudImage),
      patching(controlPlane.config, OF_CONTROL_PLANE, {
        ...bootstrapData(CLOUD, 'kubeadmConfigSpec/'),
        'kubeadmConfigSpec/clusterConfiguration/controllerManager/extraArgs/-': { value: VOLUME_PLUGINS_FLAG },
      }),
      ...workers.flatMap(({ servers, machine, config }) => [
        patching(machine, ofWorkers(servers), servers === 'cloud' ? cloudImage : dedicatedImage),
        patching(config, ofWorkers(servers), {
          ...bootstrapData(servers === 'cloud' ? CLOUD : DEDICATED),
          joinConfiguration: { value: registration(CLOUD) },
        }),
      ]),
    ],
  };
}
