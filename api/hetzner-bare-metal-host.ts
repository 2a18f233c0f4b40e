import { conditionFields, READY_COLUMNS } from './fields.ts';
import { hostRecord } from './host-record.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { flag, immutable, integer, ipv4Address, list, object, optional, rules, text } from './schema.ts';

const rootDeviceHints = object('The disks to install on: by wwn, by raid.wwn, or by rule.', {
  wwn: optional(text("One disk's world wide name.")),
  raid: optional(
    object('Disks for a software RAID.', { wwn: optional(list('Two or more world wide names.', text())) }),
  ),
  minSizeGB: optional(integer('Rule: disks of at least this size.', { minimum: 1 })),
  rotational: optional(flag('Rule: spinning disks, or solid-state ones.')),
  model: optional(text('Rule: disks whose model contains this text, in any letter case.')),
});

const consumerRef = object(
  'The machine that has claimed the host. Written by the operator.',
  {
    apiVersion: optional(text('Its API version.')),
    kind: optional(text('Its kind.')),
    name: optional(text('Its name.')),
    namespace: optional(text('Its namespace.')),
    uid: optional(text('Not written: a move changes it.')),
    resourceVersion: optional(text('Not written.')),
    fieldPath: optional(text('Not written.')),
  },
  { 'x-kubernetes-map-type': 'atomic' },
);

export const HetznerBareMetalHost = defineKind({
  kind: 'HetznerBareMetalHost',
  shortName: 'hbmh',
  description: 'One dedicated server in the inventory.',
  movesAlone: true,
  spec: object(
    'The server.',
    {
      serverID: integer("Robot's number of the server. Immutable.", { minimum: 1 }),
      description: optional(text('A note for people.')),
      rootDeviceHints: optional(rootDeviceHints),
      vSwitchIP: optional(ipv4Address("Pins its vSwitch address. The way to adopt a running node's address.")),
      maintenanceMode: optional(
        flag('The host is not claimed or rebooted, and its Machine is marked for replacement.'),
      ),
      consumerRef: optional(consumerRef),
      status: optional(hostRecord),
    },
    rules(...immutable('create another host instead', 'serverID'), {
      rule: '!has(oldSelf.consumerRef) || !has(oldSelf.status) || has(self.status)',
      message: 'cannot be erased from a claimed host: use kubectl apply or edit, not replace',
      fieldPath: '.status',
    }),
  ),
  status: object('What was last observed.', conditionFields),
  columns: [
    { name: 'State', jsonPath: '.spec.status.provisioningState' },
    { name: 'IPv4', jsonPath: '.spec.status.ipv4' },
    { name: 'vSwitch IP', jsonPath: '.spec.status.vSwitch.ip' },
    { name: 'Consumer', jsonPath: '.spec.consumerRef.name' },
    ...READY_COLUMNS,
    { name: 'Server', type: 'integer', jsonPath: '.spec.serverID', isWide: true },
    { name: 'Maintenance', type: 'boolean', jsonPath: '.spec.maintenanceMode', isWide: true },
  ],
});
export type HetznerBareMetalHost = ObjectOf<typeof HetznerBareMetalHost>;
