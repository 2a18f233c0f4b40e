import { CLUSTER_COLUMN, COMMAND_NAME_RULE, machineStatusFields, NOT_OBSERVED_YET, READY_COLUMNS } from './fields.ts';
import { installImage, sshSpec } from './install-image.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import {
  atCreation,
  flag,
  immutable,
  list,
  object,
  optional,
  type Rule,
  rules,
  text,
  textMap,
  time,
} from './schema.ts';

const hostSelector = object('Which hosts of this namespace may be claimed. Immutable.', {
  matchLabels: optional(textMap('Labels that a host must have.', { maxProperties: 64 })),
  matchExpressions: optional(
    list(
      'Further requirements.',
      object('A requirement.', {
        key: text('The label.'),
        operator: text('In any letter case: in, notin, exists, !, =, ==, !=, gt or lt.', {
          maxLength: 16,
          ...rules({
            rule: "self.lowerAscii() in ['in', 'notin', 'exists', '!', '=', '==', '!=', 'gt', 'lt']",
            message: 'must be one of in, notin, exists, ! (for "does not exist"), =, ==, !=, gt and lt',
          }),
        }),
        values: list('What the label is compared with.', text()),
      }),
      { maxItems: 64 },
    ),
  ),
});

export const bareMetalMachineFields = {
  installImage,
  hostSelector: optional(hostSelector),
  sshSpec: optional(sshSpec),
  reuseHost: optional(
    flag(
      'When the machine is deleted, its host is held for the next machine of its MachineDeployment or control plane.',
    ),
  ),
  skipCheckDisk: optional(flag("Skips the disks' health check before the install.")),
  providerID: optional(text("The node's provider ID. Written once, by the operator.", { maxLength: 512 })),
};

const isSet = (field: string): string => `self.installImage${field.replaceAll('.', '.?')}.orValue('') != ''`;
const [hasPath, hasURL, hasName, hasCommand] = ['.image.path', '.image.url', '.image.name', '.imageURLCommand'].map(
  (field) => `(${isSet(field)})`,
);

const imageRules: Rule[] = [
  {
    rule: `has(self.installImage.diskImage) || (${hasCommand} ? ${hasURL} && !${hasName} && !${hasPath} : ${hasPath} || (${hasURL} && ${hasName}))`,
    message: 'needs path, or url and name; with imageURLCommand, url alone',
    fieldPath: '.installImage.image',
  },
  {
    rule: `${hasCommand} || !${hasURL} || self.installImage.image.url.matches('^(oci://.+|https?://.+[.](tar([.](gz|bz|bz2|xz|zst))?|tgz|tbz|tbz2|txz)([?].*)?)$')`,
    message: 'must start with oci://, or be the http(s) URL of a tar archive, such as .tar.gz or .tar.zst',
    fieldPath: '.installImage.image.url',
  },
  {
    rule: `!${hasCommand} || ${COMMAND_NAME_RULE.replaceAll('self', 'self.installImage.imageURLCommand')}`,
    message: 'must be a file name in lower case, with no folder',
    fieldPath: '.installImage.imageURLCommand',
  },
  {
    rule: `${hasCommand} || !(${isSet('.deviceStringType')})`,
    message: 'applies only with imageURLCommand: remove it',
    fieldPath: '.installImage.deviceStringType',
  },
];

export const HetznerBareMetalMachine = defineKind({
  kind: 'HetznerBareMetalMachine',
  shortName: 'hbmm',
  description: 'A claim on one dedicated server.',
  spec: object(
    'Which host to claim, and what to install on it.',
    bareMetalMachineFields,
    rules(
      ...imageRules.map(atCreation),
      {
        rule: "oldSelf.?providerID.orValue('') in ['', self.?providerID.orValue('')]",
        message: 'is immutable once set',
        fieldPath: '.providerID',
      },
      ...immutable('roll out a new machine instead', 'installImage', 'hostSelector', 'sshSpec'),
    ),
  ),
  status: object(
    'What was last observed.',
    {
      phase: optional(text('Pending, Provisioning, Running or Deleting.')),
      lastUpdated: optional(time('When the phase last changed.')),
      failureDomain: optional(text("Its host's location.")),
      ...machineStatusFields,
    },
    NOT_OBSERVED_YET,
  ),
  columns: [
    CLUSTER_COLUMN,
    { name: 'Host', jsonPath: '.metadata.annotations.infrastructure\\.cluster\\.x-k8s\\.io/HetznerBareMetalHost' },
    { name: 'Phase', jsonPath: '.status.phase' },
    { name: 'ProviderID', jsonPath: '.spec.providerID' },
    ...READY_COLUMNS,
  ],
});
export type HetznerBareMetalMachine = ObjectOf<typeof HetznerBareMetalMachine>;
