import { conditionFields, NOT_OBSERVED_YET, READY_COLUMNS } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { id, immutable, integer, ipv4Range, object, optional, rules } from './schema.ts';

export const HetznerIPRange = defineKind({
  kind: 'HetznerIPRange',
  shortName: 'hipr',
  description: 'Addresses to give to the hosts of this namespace on one vSwitch.',
  movesAlone: true,
  spec: object(
    'The range. Immutable.',
    { vSwitchID: id("Robot's ID of the vSwitch.", { minimum: 1 }), cidr: ipv4Range('The addresses, a /30 or larger.') },
    rules(...immutable('add another range, then delete this one', 'vSwitchID', 'cidr'), {
      rule: '!isCIDR(self.cidr) || cidr(self.cidr).prefixLength() <= 30',
      message: 'must be a /30 or larger: its network, gateway and broadcast addresses are never given out',
      fieldPath: '.cidr',
    }),
  ),
  status: object(
    'What was last observed.',
    {
      used: optional(integer('Addresses in it that hosts hold.')),
      free: optional(integer('Addresses that it can still give out.')),
      ...conditionFields,
    },
    NOT_OBSERVED_YET,
  ),
  columns: [
    { name: 'vSwitch', type: 'integer', jsonPath: '.spec.vSwitchID' },
    { name: 'CIDR', jsonPath: '.spec.cidr' },
    { name: 'Used', type: 'integer', jsonPath: '.status.used' },
    { name: 'Free', type: 'integer', jsonPath: '.status.free' },
    ...READY_COLUMNS,
  ],
});
export type HetznerIPRange = ObjectOf<typeof HetznerIPRange>;
