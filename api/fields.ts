import { type TObject, type TOptional, type TSchema, type TUnsafe, Type } from 'typebox';
import type { Column } from './kind.ts';
import { flag, id, list, object, oneOf, optional, text, textMap, time } from './schema.ts';

// Schema parts that several kinds share.

export const REGIONS = ['fsn1', 'hel1', 'nbg1', 'ash', 'hil', 'sin'] as const;
export type Region = (typeof REGIONS)[number];
export const ZONES: Record<Region, string> = {
  fsn1: 'eu-central',
  nbg1: 'eu-central',
  hel1: 'eu-central',
  ash: 'us-east',
  hil: 'us-west',
  sin: 'ap-southeast',
};

/** A script in the operator's /shared folder. */
export const COMMAND_NAME_RULE = "self.matches('^([a-z][a-z0-9._-]*)?$') && !self.contains('..')";

export const condition = object('One aspect of the state.', {
  type: text('What it is about.'),
  status: text('True, False or Unknown.'),
  reason: optional(text('The cause, as one word.')),
  message: optional(text('The cause and, where a user has to act, the remedy.')),
  lastTransitionTime: time('When the status last changed.'),
  observedGeneration: optional(id('The generation of the object that this was worked out from.')),
  severity: optional(text('Written by CAPH alone.')),
});

export const conditionFields = {
  observedGeneration: optional(id('The generation that the operator last worked on.')),
  conditions: optional(list('The state. Ready sums it up.', condition)),
  v1beta2: optional(
    object("CAPH's second list of conditions. Removed at the first reconcile.", {
      conditions: optional(list('Written by CAPH alone.', condition)),
    }),
  ),
};

/** A default for `.status`. Without one, kstatus reports an object as healthy before any operator has seen it. */
export const NOT_OBSERVED_YET = { default: { observedGeneration: -1 } };

/** The status of a machine template: what the autoscaler needs to scale from zero. */
export function capacityFields(description: string): {
  capacity: TOptional<TUnsafe<Record<string, string>>>;
  nodeInfo: typeof nodeInfo;
} {
  const quantities = { type: 'object', description, additionalProperties: { 'x-kubernetes-int-or-string': true } };
  return { capacity: optional(Type.Unsafe<Record<string, string>>(quantities)), nodeInfo };
}

const nodeInfo = optional(
  object('What its nodes will be.', {
    architecture: optional(text('amd64 or arm64.')),
    operatingSystem: optional(text('linux.')),
  }),
);

export const initialization = optional(
  object('Cluster API reads this.', { provisioned: optional(flag('Provisioning has finished. Never goes back.')) }),
);

export const machineStatusFields = {
  ready: optional(flag('The same as initialization.provisioned, for older readers.')),
  initialization,
  addresses: optional(
    list(
      "The machine's addresses.",
      object('An address.', {
        type: oneOf('Its kind.', ['Hostname', 'ExternalIP', 'InternalIP', 'ExternalDNS', 'InternalDNS']),
        address: text('An IP address or a name.', { minLength: 1, maxLength: 256 }),
      }),
    ),
  ),
  lastRemediatedAt: optional(time('When the machine last recovered after a remediation.')),
  failureReason: optional(text('Never written; see the conditions.')),
  failureMessage: optional(text('Never written; see the conditions.')),
  ...conditionFields,
};

export const sshKey = object('An SSH key stored at Hetzner.', {
  name: text('Its name there.', { minLength: 1 }),
  fingerprint: optional(text('Its MD5 fingerprint.')),
});

export const sshSecretRef = object('A Secret in this namespace that holds an SSH key pair.', {
  name: text("The Secret's name."),
  key: object("The Secret's keys.", {
    name: text('The key that holds the name under which the public key is stored in Robot.'),
    publicKey: text('The key that holds the public key, in OpenSSH format.'),
    privateKey: text('The key that holds the private key, with no passphrase.'),
  }),
});

const templateMetadata = optional(
  object('Metadata for each copy.', {
    labels: optional(textMap('Labels.')),
    annotations: optional(textMap('Annotations.')),
  }),
);

export function templateOf<Spec extends TSchema>(
  spec: Spec,
): TObject<{ template: TObject<{ metadata: typeof templateMetadata; spec: Spec }> }> {
  return object('The template.', { template: object('What each copy gets.', { metadata: templateMetadata, spec }) });
}

export const CLUSTER_COLUMN: Column = {
  name: 'Cluster',
  jsonPath: '.metadata.labels.cluster\\.x-k8s\\.io/cluster-name',
};

export const READY_COLUMNS: Column[] = [
  { name: 'Ready', jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  { name: 'Reason', jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
  { name: 'Message', jsonPath: '.status.conditions[?(@.type=="Ready")].message', isWide: true },
];
