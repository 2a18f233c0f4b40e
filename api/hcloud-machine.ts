import { diskImage } from './disk-image.ts';
import {
  CLUSTER_COLUMN,
  COMMAND_NAME_RULE,
  machineStatusFields,
  NOT_OBSERVED_YET,
  READY_COLUMNS,
  REGIONS,
  sshKey,
} from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import {
  atCreation,
  flag,
  id,
  immutable,
  integer,
  list,
  object,
  oneOf,
  optional,
  type Rule,
  rules,
  text,
  textMap,
  time,
} from './schema.ts';

export const cloudMachineFields = {
  type: optional(text('The server type, such as cx23. Immutable.')),
  typeRequirements: optional(
    object('In place of type: the cheapest type that meets these and is in stock. Immutable.', {
      minCores: optional(integer('The fewest CPU cores.', { minimum: 1 })),
      minMemoryGB: optional(integer('The least memory.', { minimum: 1 })),
      minDiskGB: optional(integer('The smallest disk.', { minimum: 1 })),
      architecture: oneOf("The CPU's architecture.", ['x86', 'arm'], { default: 'x86' }),
      cpuType: optional(oneOf('Whether the cores are shared. Default: either.', ['shared', 'dedicated'])),
    }),
  ),
  fallbackTypes: optional(list('Server types to try, in order, while type is sold out.', text(), { maxItems: 16 })),
  fallbackLocations: optional(
    list(
      'Locations to try, in order, while a type is sold out. Never used for a Machine that has a failureDomain.',
      oneOf(undefined, REGIONS),
      { maxItems: REGIONS.length },
    ),
  ),
  imageName: optional(
    text('An image: its name, ID, caph-image-name label or description. Immutable.', { minLength: 1 }),
  ),
  diskImage: optional(diskImage),
  imageURL: optional(text('An image to write from the rescue system. Immutable.', { minLength: 1, maxLength: 4096 })),
  imageURLCommand: optional(
    text("The script in the operator's /shared folder that writes imageURL. Immutable.", {
      maxLength: 255,
      ...rules({ rule: COMMAND_NAME_RULE, message: 'must be a file name in lower case, with no folder' }),
    }),
  ),
  placementGroupName: optional(text("One of the cluster's hcloudPlacementGroups. Immutable.")),
  sshKeys: optional(list("Keys to use in place of the cluster's. Immutable.", sshKey, { maxItems: 100 })),
  publicNetwork: optional(
    object('Public addresses, read when the server is created. Default: both.', {
      enableIPv4: flag('Gives it an IPv4 address.', { default: true }),
      enableIPv6: flag('Gives it an IPv6 subnet.', { default: true }),
    }),
  ),
  labels: optional(textMap('Further Hetzner labels for the server.', { maxProperties: 50 })),
  providerID: optional(text('hcloud://<server ID>. Written by the operator.')),
};

/** Holds on every write, since fallbackTypes can be added later. */
export const fallbackTypesRule: Rule = {
  rule: '!has(self.typeRequirements) || !has(self.fallbackTypes)',
  message: 'remove it: with typeRequirements, every type that fits is a fallback',
  fieldPath: '.fallbackTypes',
};

export const cloudMachineRules: Rule[] = [
  {
    rule: 'has(self.type) != has(self.typeRequirements)',
    message: 'set exactly one of type and typeRequirements',
    fieldPath: '.type',
  },
  {
    rule: '[has(self.imageName), has(self.diskImage), has(self.imageURL)].exists_one(isSet, isSet)',
    message: 'set exactly one of imageName, diskImage and imageURL',
    fieldPath: '.imageName',
  },
  {
    rule: "has(self.imageURL) == (self.?imageURLCommand.orValue('') != '')",
    message: 'set imageURL and imageURLCommand together',
    fieldPath: '.imageURLCommand',
  },
  {
    rule: '!has(self.imageURL) || isURL(self.imageURL)',
    message: 'must be a URL, such as oci://example.com/images/node:v1',
    fieldPath: '.imageURL',
  },
];

export const HCloudMachine = defineKind({
  kind: 'HCloudMachine',
  shortName: 'hcma',
  description: 'One cloud server.',
  spec: object(
    'The server.',
    cloudMachineFields,
    rules(
      ...cloudMachineRules.map(atCreation),
      fallbackTypesRule,
      ...immutable(
        'roll out a new machine instead',
        'type',
        'typeRequirements',
        'imageName',
        'diskImage',
        'imageURL',
        'imageURLCommand',
        'sshKeys',
        'placementGroupName',
      ),
    ),
  ),
  status: object(
    'What was last observed.',
    {
      serverType: optional(text("The server's type.")),
      monthlyPrice: optional(text("That type's list price in that location, without VAT, in the account's currency.")),
      region: optional(oneOf("The server's location.", REGIONS)),
      failureDomain: optional(text('The same, for Cluster API.')),
      instanceState: optional(text("Hetzner's status of the server.")),
      sshKeys: optional(list('The keys that it was created with.', sshKey)),
      bootState: optional(text('How far it is on the way to its operating system.')),
      bootStateSince: optional(time('When bootState last changed.')),
      externalIDs: optional(
        object('Written by CAPH alone.', {
          actionIdCreateServer: optional(id('The action that created the server.')),
          actionIdEnableRescueSystem: optional(id('The action that enabled rescue.')),
        }),
      ),
      ...machineStatusFields,
    },
    NOT_OBSERVED_YET,
  ),
  columns: [
    CLUSTER_COLUMN,
    { name: 'Type', jsonPath: '.status.serverType' },
    { name: 'State', jsonPath: '.status.instanceState' },
    { name: 'ProviderID', jsonPath: '.spec.providerID' },
    ...READY_COLUMNS,
  ],
});
export type HCloudMachine = ObjectOf<typeof HCloudMachine>;
