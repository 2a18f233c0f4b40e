import { Type } from 'typebox';
import { conditionFields, READY_COLUMNS, templateOf } from './fields.ts';
import { cloudMachineFields, cloudMachineRules } from './hcloud-machine.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { object, optional, rules, text } from './schema.ts';

export const HCloudMachineTemplate = defineKind({
  kind: 'HCloudMachineTemplate',
  shortName: 'capihcmt',
  description: 'A template for HCloudMachines.',
  spec: templateOf(object('The same as in an HCloudMachine.', cloudMachineFields, rules(...cloudMachineRules))),
  status: object('What the autoscaler needs to scale from zero.', {
    capacity: optional(
      Type.Unsafe<Record<string, string>>({
        type: 'object',
        description: "The server type's cpu and memory.",
        additionalProperties: { 'x-kubernetes-int-or-string': true },
      }),
    ),
    nodeInfo: optional(
      object('What its nodes will be.', {
        architecture: optional(text('amd64 or arm64.')),
        operatingSystem: optional(text('linux.')),
      }),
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
