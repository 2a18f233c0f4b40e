import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { CONSTANT_HOSTNAME_ANNOTATION } from '../../api/names.ts';
import { checkSelector } from '../../domain/hosts/selector.ts';
import { installerFor } from '../../domain/install/installers.ts';
import { dotProblemIn, RENAME_MACHINES } from '../../domain/nodes/names.ts';
import { Stalled } from '../../operator/outcomes.ts';

// Checks of the spec before a host is claimed. They are not admission rules, so that CAPH's objects stay writable.

type Spec = HetznerBareMetalMachine['spec'];

/** A host name's limit, and that of the label which the kubelet makes of it. */
const MAX_NODE_NAME_LENGTH = 63;
const DEFAULT_SSH_PORT = 22;

export function checkSpec({ installImage, hostSelector, sshSpec }: Spec): void {
  installerFor(installImage).validate();
  checkSelector(hostSelector);
  const port = sshSpec?.portAfterInstallImage;
  if (port === undefined || (port >= 1 && port <= 65_535)) return;
  const message = 'spec.sshSpec.portAfterInstallImage must be from 1 to 65535: roll out a corrected machine';
  throw new Stalled('SSHPortInvalid', message);
}

export function checkNodeName(name: string): void {
  const problem = dotProblemIn(name);
  if (problem)
    throw new Stalled(
      'NodeNameInvalid',
      `${problem}: ${RENAME_MACHINES}. If the dot is in the Cluster's name, turn ${CONSTANT_HOSTNAME_ANNOTATION} off too`,
    );
  if (name.length <= MAX_NODE_NAME_LENGTH) return;
  const remedy = `${RENAME_MACHINES}; or annotate the Cluster with ${CONSTANT_HOSTNAME_ANNOTATION}=true`;
  throw new Stalled('NodeNameTooLong', `The node name ${name} has over ${MAX_NODE_NAME_LENGTH} characters: ${remedy}`);
}

/** A sentence for each field that another one overrides. */
export function overriddenFields({ installImage, sshSpec }: Spec): string[] {
  const { portAfterCloudInit, portAfterInstallImage } = sshSpec ?? {};
  const isPortIgnored = portAfterCloudInit && portAfterCloudInit !== portAfterInstallImage;
  const ports = isPortIgnored ? ['spec.sshSpec.portAfterCloudInit gives way to portAfterInstallImage'] : [];
  if (installImage.diskImage && (portAfterInstallImage ?? DEFAULT_SSH_PORT) !== DEFAULT_SSH_PORT) {
    ports.push('spec.sshSpec.portAfterInstallImage has no effect: the operator never logs in to a whole-disk image');
  }
  return [...installerFor(installImage).ignoredFields(), ...ports];
}
