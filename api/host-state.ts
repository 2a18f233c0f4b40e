import type { Static } from 'typebox';
import { diskErase } from './disk-erase.ts';
import { diskHealth } from './disk-health.ts';
import { conditionFields, sshKey } from './fields.ts';
import { hardwareDetails } from './hardware-details.ts';
import { installImage, sshSpec } from './install-image.ts';
import { flag, id, integer, list, object, optional, text, time } from './schema.ts';
import { hostVSwitch } from './vswitch.ts';

const secretReference = object(
  'A Secret.',
  { name: optional(text('Its name.')), namespace: optional(text('Its namespace.')) },
  { 'x-kubernetes-map-type': 'atomic' },
);

const secretInUse = object('Written by CAPH alone: this operator identifies keys by their fingerprints.', {
  credentials: optional(secretReference),
  credentialsDataHash: optional(text("The SHA-256 digest of the Secret's data.", { format: 'byte' })),
  credentialsVersion: optional(text('Not written.')),
});

/** The host state. It is in `spec.status` because it cannot be rebuilt, and `clusterctl move` drops `.status`. */
export const hostState = object('The host state, which the operator writes. Do not edit it.', {
  provisioningState: optional(text('Where the host is in its lifecycle; empty while it is free.')),
  hetznerClusterRef: text(
    'The HetznerCluster whose credentials reach the server; empty while it is free and not held.',
  ),
  heldFor: optional(
    text('The pool that the released host is kept for: MachineDeployment/<name> or ControlPlane/<cluster>.'),
  ),
  reusedBy: optional(text('The pool that the host was held for when its present machine claimed it.')),
  servicePhase: optional(text('How far a repair in serviceMode is: repair, inspecting, rebuilding or booting.')),
  installImage: optional(installImage),
  sshSpec: optional(sshSpec),
  userData: optional({ ...secretReference, description: 'The Secret with the bootstrap data.' }),
  ipv4: optional(text("The server's main IPv4 address in Robot.")),
  ipv6Subnet: optional(text('The network address of its IPv6 /64 in Robot.')),
  ipv6: optional(text('The address that it has in that subnet, as the rescue system showed it.')),
  serverName: optional(
    object('Its names in Robot, while it has one that the operator gave it.', {
      original: text('The name that it had before, which is restored later.'),
      given: list('The node names that it has been given since.', text()),
    }),
  ),
  robotLoginDigest: optional(text('A digest of the webservice user under which Robot last listed it.')),
  vSwitch: optional(hostVSwitch),
  hardwareDetails: optional(hardwareDetails),
  diskHealth: optional(diskHealth),
  sshStatus: optional(
    object('The SSH keys that the server was given.', {
      osKey: optional(sshKey),
      rescueKey: optional(sshKey),
      currentOS: optional(secretInUse),
      currentRescue: optional(secretInUse),
    }),
  ),
  rebootTypes: optional(list('The kinds of reset that Robot offers for the server.', text())),
  rescueHostKeys: optional(list("SHA-256 fingerprints of the running rescue system's host keys, from Robot.", text())),
  hostKeys: optional(list("SHA-256 fingerprints of the installed system's host keys, learned at install.", text())),
  installMark: optional(
    object('The marker file that the last install wrote, which identifies the node on the disks.', {
      node: text("The node's name."),
      machine: text('Its machine, as namespace/name.'),
      bootstrapDataSha256: text('The digest of its bootstrap data.'),
    }),
  ),
  installedDisks: optional(list('The WWNs of the disks that the last install wrote to.', text())),
  replacedDisks: optional(list('Those of installedDisks that were missing after a repair.', text())),
  newDisks: optional(list('The WWNs of the disks that repairs have brought in place of replacedDisks.', text())),
  rebuildTries: optional(integer('How often the rebuild has been tried in the present rescue system.')),
  rebuildProblem: optional(
    object('Why the RAID was not rebuilt after the last repair.', {
      message: text('The cause.'),
      namedDisks: list('The WWNs in rootDeviceHints at that time.', text()),
    }),
  ),
  formerDisks: optional(
    list(
      'The system disks that repairs have taken out. A hint that selects one of them selects its replacement.',
      object('One of them, as it was last read.', {
        wwn: text('Its world wide name.'),
        model: optional(text('Its model.')),
        sizeBytes: optional(id('Its size in bytes.')),
        sizeGB: optional(id('Its size in GB.')),
        rota: optional(flag('It was a spinning disk.')),
        replacedBy: optional(text('The WWN of the disk that a rebuild has taken for its place.')),
        isGivenUp: optional(flag('That rebuild did not end, and the node may have written to the new disk since.')),
      }),
    ),
  ),
  systemVolumes: optional(
    list(
      "The UUIDs of volumes that were seen to be the present node's. Absent if the operator has not chosen its disks.",
      text(),
    ),
  ),
  servedCluster: optional(
    text(
      'The Cluster that it was last installed for, whose data its other disks may hold. Empty for one that is not known.',
    ),
  ),
  dataDisks: optional(list('The other disks that held data when a rescue system last read them.', text())),
  disksToClear: optional(
    list(
      "The system disks that may hold another cluster's remains, and are cleared before the install writes to them.",
      object('A disk.', {
        name: text('Its WWN.'),
        bytesLeft: optional(id('How much of it, from its start, an overwrite has yet to reach.')),
      }),
    ),
  ),
  erase: optional(diskErase),
  isClean: optional(
    flag("False from the start of an install until the node's credentials are known to be off the disks."),
  ),
  isCleanUpGivenUp: optional(flag('The clean-up of the present release has failed, and is not tried again.')),
  rebootMethod: optional(text('How the pending reboot is requested: ssh, power, power-again, sw or hw.')),
  lastRescueBoot: optional(text("Robot's time of the last rescue boot before the pending one.")),
  knownRescueBoot: optional(text("Robot's time of the last rescue boot that the host state takes account of.")),
  rebootTriggeredAt: optional(time('When the pending reboot was requested.')),
  rebooted: optional(flag('The requested reboot has taken place.')),
  nodeBootID: optional(text("The system's boot ID before that reboot.")),
  errorType: optional(text('The kind of the last error.')),
  errorReason: optional(text('Its cause, as one word.')),
  errorMessage: optional(text('The last error.')),
  errorCount: integer('Failed attempts since the host was last provisioned.', { default: 0 }),
  remediationReboot: optional(
    time('When a remediation last ordered a reboot, so that each order is delivered only once.'),
  ),
  failedRemediations: optional(list('The recent remediations that failed here.', time('When one was requested.'))),
  fulfilledRequests: optional(
    list(
      'One-time annotations that have been carried out. They are listed so that applying a manifest again does not repeat them.',
      object('One of them.', {
        annotation: text('Its key.'),
        value: text('The value that was carried out.'),
        isRemoved: optional(flag('The annotation has been removed, so setting it by hand triggers it again.')),
      }),
    ),
  ),
  confirmations: optional(
    list(
      'Annotations that confirm an action which can destroy or expose data, and that have not been carried out yet.',
      object('One of them.', {
        annotation: text('Its key.'),
        value: text('Its value.'),
        hostUID: optional(
          text('The host object that it was set on. Absent if it came with the object, or has lapsed.'),
        ),
        hasLapsed: optional(flag('Robot has shown a later boot of the rescue system that the host state had missed.')),
        wasInUse: optional(flag('A machine had the host when the annotation erase was set.')),
        coversUntil: optional(time('The confirmation does not apply to a system installed after this time.')),
      }),
    ),
  ),
  lastUpdated: optional(time('When the host entered its present state.')),
  deadlineStartedAt: optional(time("When the present state's deadline began, if that is later than lastUpdated.")),
  conditions: optional({
    ...conditionFields.conditions,
    description: 'Written by CAPH alone; see .status.conditions.',
  }),
  v1beta2: conditionFields.v1beta2,
});
export type HostState = Static<typeof hostState>;
