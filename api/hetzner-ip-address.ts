import { conditionFields, READY_COLUMNS } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { id, immutable, ipv4Address, object, rules, text } from './schema.ts';

export const HetznerIPAddress = defineKind({
  kind: 'HetznerIPAddress',
  plural: 'hetzneripaddresses',
  shortName: 'hipa',
  description: "One host's address on a vSwitch. It is named after both, so no address can be taken twice.",
  movesAlone: true,
  spec: object(
    'The allocation. Written by the operator; immutable.',
    {
      vSwitchID: id("Robot's ID of the vSwitch.", { minimum: 1 }),
      address: ipv4Address('The address.'),
      hostName: text('The HetznerBareMetalHost in this namespace that holds it.', { minLength: 1, maxLength: 253 }),
    },
    rules(...immutable('a host keeps its address until the host is released', 'vSwitchID', 'address', 'hostName')),
  ),
  status: object('What was last observed.', conditionFields),
  columns: [
    { name: 'vSwitch', type: 'integer', jsonPath: '.spec.vSwitchID' },
    { name: 'Address', jsonPath: '.spec.address' },
    { name: 'Host', jsonPath: '.spec.hostName' },
    ...READY_COLUMNS,
  ],
});
export type HetznerIPAddress = ObjectOf<typeof HetznerIPAddress>;
