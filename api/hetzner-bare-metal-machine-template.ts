import { templateOf } from './fields.ts';
import { bareMetalMachineFields } from './hetzner-bare-metal-machine.ts';
import { defineKind } from './kind.ts';
import { object } from './schema.ts';

export const HetznerBareMetalMachineTemplate = defineKind({
  kind: 'HetznerBareMetalMachineTemplate',
  shortName: 'hbmmt',
  description: 'A template for HetznerBareMetalMachines.',
  // Rules that span fields are left to the copy, since a ClusterClass patches in the rest.
  spec: templateOf(object('The same as in a HetznerBareMetalMachine.', bareMetalMachineFields)),
});
