import type { Static } from 'typebox';
import { conditionFields, sshKey } from './common.ts';
import { hardwareDetails } from './hardware-details.ts';
import { installImage, sshSpec } from './install-image.ts';
import { flag, integer, list, object, optional, text, time } from './schema.ts';
import { hostVSwitch } from './vswitch.ts';

const secretReference = object(
  'A Secret.',
  { name: optional(text('Its name.')), namespace: optional(text('Its namespace.')) },
  { 'x-kubernetes-map-type': 'atomic' },
);

const secretInUse = object('The Secret that held the key.', {
  credentials: optional(secretReference),
  credentialsDataHash: optional(text("The SHA-256 digest of the Secret's data.", { format: 'byte' })),
  credentialsVersion: optional(text('Not written.')),
});

/** A host's `spec.status`. It cannot be observed again, and `clusterctl move` would drop it from `.status`. */
export const hostRecord = object("The operator's record of the server. Do not edit it.", {
  provisioningState: optional(text('Where the host is in its life; empty while it is free.')),
  hetznerClusterRef: text('The HetznerCluster whose credentials reach the server; empty while it is free.'),
  installImage: optional(installImage),
  sshSpec: optional(sshSpec),
  userData: optional({ ...secretReference, description: 'The Secret with the bootstrap data.' }),
  ipv4: optional(text("The server's main IPv4 address in Robot.")),
  ipv6: optional(text('An address in its IPv6 subnet.')),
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
  rebootTriggeredAt: optional(time('When the reboot that is awaited was asked for.')),
  rebooted: optional(flag('The reboot that the annotation asks for has been sent.')),
  nodeBootID: optional(text("The Node's boot ID before that reboot.")),
  errorType: optional(text('The kind of the last error.')),
  errorMessage: optional(text('The last error.')),
  errorCount: integer('How often it has occurred in a row.', { default: 0 }),
  lastUpdated: optional(time('When provisioningState last changed.')),
  conditions: optional({
    ...conditionFields.conditions,
    description: 'Written by CAPH alone; see .status.conditions.',
  }),
  v1beta2: conditionFields.v1beta2,
});
export type HostRecord = Static<typeof hostRecord>;
