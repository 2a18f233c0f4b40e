import { capacityFields, conditionFields, READY_COLUMNS, templateOf } from './fields.ts';
import { cloudMachineFields, cloudMachineRules, fallbackTypesRule } from './hcloud-machine.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { object, optional, rules, text } from './schema.ts';

export const HCloudMachineTemplate = defineKind({
  kind: 'HCloudMachineTemplate',
  shortName: 'capihcmt',
  description: 'A template for HCloudMachines.',
  spec: templateOf(
    object('The same as in an HCloudMachine.', cloudMachineFields, rules(...cloudMachineRules, fallbackTypesRule)),
  ),
  status: object('What the autoscaler needs to scale from zero.', {
    ...capacityFields(
      'The least cpu, memory and ephemeral storage among the types that a machine may get. Zero while its pools cannot grow.',
    ),
    ownerType: optional(text('Cluster or ClusterClass.')),
    ...conditionFields,
  }),
  columns: [
    { name: 'Type', jsonPath: '.spec.template.spec.type' },
    { name: 'Image', jsonPath: '.spec.template.spec.imageName' },
    ...READY_COLUMNS,
  ],
});
export type HCloudMachineTemplate = ObjectOf<typeof HCloudMachineTemplate>;
