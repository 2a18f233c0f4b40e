import { capacityFields, conditionFields, READY_COLUMNS, templateOf } from './fields.ts';
import { bareMetalMachineFields } from './hetzner-bare-metal-machine.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { object } from './schema.ts';

export const HetznerBareMetalMachineTemplate = defineKind({
  kind: 'HetznerBareMetalMachineTemplate',
  shortName: 'hbmmt',
  description: 'A template for HetznerBareMetalMachines.',
  // Rules that span fields are left to the copy, since a ClusterClass patches in the rest.
  spec: templateOf(object('The same as in a HetznerBareMetalMachine.', bareMetalMachineFields)),
  status: object('What the autoscaler needs to scale from zero.', {
    ...capacityFields(
      'The least cpu, memory and GPUs among the hosts that it selects. Zero while its pools cannot grow.',
    ),
    ...conditionFields,
  }),
  columns: [
    { name: 'CPU', jsonPath: '.status.capacity.cpu' },
    { name: 'Memory', jsonPath: '.status.capacity.memory' },
    ...READY_COLUMNS,
  ],
});
export type HetznerBareMetalMachineTemplate = ObjectOf<typeof HetznerBareMetalMachineTemplate>;
