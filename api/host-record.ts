import type { Static } from 'typebox';
import { conditionFields, sshKey } from './fields.ts';
import { hardwareDetails } from './hardware-details.ts';
import { installImage, sshSpec } from './install-image.ts';
import { flag, integer, list, object, optional, text, time } from './schema.ts';
import { hostVSwitch } from './vswitch.ts';

const secretReference = object(
  'A Secret.',
  { name: optional(text('Its name.')), namespace: optional(text('Its namespace.')) },
  { 'x-kubernetes-map-type': 'atomic' },
);

const secretInUse = object('Written by CAPH alone: keys go by their fingerprints.', {
  credentials: optional(secretReference),
  credentialsDataHash: optional(text("The SHA-256 digest of the Secret's data.", { format: 'byte' })),
  credentialsVersion: optional(text('Not written.')),
});

/** A host's `spec.status`. It cannot be observed again, and `clusterctl move` would drop it from `.status`. */
export const hostRecord = object("The operator's record of the server. Do not edit it.", {
  provisioningState: optional(text('Where the host is in its life; empty while it is free.')),
  hetznerClusterRef: text(
    'The HetznerCluster whose credentials reach the server; empty while it is free and not held.',
  ),
  heldFor: optional(
    text('The pool that the released host is kept for: MachineDeployment/<name> or ControlPlane/<cluster>.'),
  ),
  reusedBy: optional(text('The pool that the host was held for when its present machine claimed it.')),
  servicePhase: optional(text('How far a repair in serviceMode is: repair, inspecting or booting.')),
  installImage: optional(installImage),
  sshSpec: optional(sshSpec),
  userData: optional({ ...secretReference, description: 'The Secret with the bootstrap data.' }),
  ipv4: optional(text("The server's main IPv4 address in Robot.")),
  ipv6Subnet: optional(text('The network address of its IPv6 /64 in Robot.')),
  ipv6: optional(text('The address that it has in that subnet, as the rescue system showed it.')),
  serverName: optional(
    object('Its names in Robot, while it has one that the operator gave it.', {
      original: text('The one to give back.'),
      given: list("The nodes' names that it has had since.", text()),
    }),
  ),
  robotLoginDigest: optional(text('A digest of the webservice user under which Robot last listed it.')),
  vSwitch: optional(hostVSwitch),
  hardwareDetails: optional(hardwareDetails),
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
    object('What the last install wrote on its disks to say whom they serve.', {
      node: text("The node's name."),
      machine: text('Its machine, as namespace/name.'),
      bootstrapDataSha256: text('The digest of its bootstrap data.'),
    }),
  ),
  installedDisks: optional(list('The WWNs of the disks that the last install wrote to.', text())),
  replacedDisks: optional(list('Those of them that were gone after a repair.', text())),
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
  isClean: optional(
    flag("False from the start of an install until the node's credentials are known to be off the disks."),
  ),
  isCleanUpGivenUp: optional(flag('The clean-up of the present release has failed, and is not tried again.')),
  rebootMethod: optional(text('How the reboot that is awaited is asked for: ssh, power, power-again, sw or hw.')),
  lastRescueBoot: optional(text("Robot's time of the rescue boot before the one that is awaited.")),
  rebootTriggeredAt: optional(time('When the reboot that is awaited was asked for.')),
  rebooted: optional(flag('The reboot that was awaited has taken place.')),
  nodeBootID: optional(text("The system's boot ID before that reboot.")),
  errorType: optional(text('The kind of the last error.')),
  errorReason: optional(text('Its cause, as one word.')),
  errorMessage: optional(text('The last error.')),
  errorCount: integer('Failed attempts since the host was last provisioned.', { default: 0 }),
  remediationReboot: optional(time('Names the last reboot that a remediation asked for, so that it asks only once.')),
  failedRemediations: optional(list('The recent remediations that failed here.', time('When one was requested.'))),
  fulfilledRequests: optional(
    list(
      'Annotations that have acted, and that a manifest may apply again.',
      object('One of them.', {
        annotation: text('Its key.'),
        value: text('The value that has acted.'),
        isRemoved: optional(flag('The host no longer has it, so it acts if it is set by hand.')),
      }),
    ),
  ),
  confirmations: optional(
    list(
      'Annotations that put data at stake and have yet to act.',
      object('One of them.', {
        annotation: text('Its key.'),
        value: text('Its value.'),
        hostUID: optional(text('The host object that it was set on. Absent if it came with the object.')),
        coversUntil: optional(time('It does not cover a server that was installed after this.')),
      }),
    ),
  ),
  lastUpdated: optional(time('When the present state, or its deadline, began.')),
  conditions: optional({
    ...conditionFields.conditions,
    description: 'Written by CAPH alone; see .status.conditions.',
  }),
  v1beta2: conditionFields.v1beta2,
});
export type HostRecord = Static<typeof hostRecord>;
