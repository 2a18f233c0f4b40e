import { conditionFields, NOT_OBSERVED_YET, READY_COLUMNS } from './fields.ts';
import { hostState } from './host-state.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { flag, immutable, integer, ipv4Address, list, object, optional, rules, text } from './schema.ts';

export const rootDeviceHints = object('The disks to install on: by wwn, by raid.wwn, or by rule.', {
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
    uid: optional(text('Not written: clusterctl move changes it.')),
    resourceVersion: optional(text('Not written.')),
    fieldPath: optional(text('Not written.')),
  },
  { 'x-kubernetes-map-type': 'atomic' },
);

const robotStatus = object('The server, as Robot last listed it.', {
  listed: flag('The account has the server.'),
  product: optional(text('Its product, such as AX42.')),
  location: optional(text('Its location, such as fsn1.')),
  datacenter: optional(text('Its data centre, such as fsn1-dc7.')),
  cancelled: optional(flag('It has been cancelled, and Hetzner will take it away.')),
  paidUntil: optional(text('The day until which it is paid.')),
});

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
      vSwitchIP: optional(ipv4Address("Pins its vSwitch address. Use it to adopt a running node's address.")),
      maintenanceMode: optional(
        flag('The host is not claimed or rebooted, and its Machine is marked for replacement.'),
      ),
      cordoned: optional(flag('No machine claims the host. Its present machine stays.')),
      serviceMode: optional(
        flag(
          'Set it while a technician works on the server: the operator sends nothing to it, and its Machine stays. Afterwards its hardware is read again.',
        ),
      ),
      protectedDisks: optional(
        list(
          'WWNs or serial numbers of disks that are never installed on, wiped or erased.',
          text(undefined, { maxLength: 256, pattern: '\\S' }),
          {
            maxItems: 256,
          },
        ),
      ),
      consumerRef: optional(consumerRef),
      status: optional(hostState),
    },
    rules(...immutable('create another host instead', 'serverID'), {
      rule: '!has(oldSelf.consumerRef) || !has(oldSelf.status) || has(self.status)',
      message: 'cannot be erased from a claimed host: use kubectl apply or edit, not replace',
      fieldPath: '.status',
    }),
  ),
  status: object(
    'What was last observed.',
    {
      robot: optional(robotStatus),
      annotationsRead: optional(flag('The operator has read the annotations that this object was created with.')),
      ...conditionFields,
    },
    NOT_OBSERVED_YET,
  ),
  columns: [
    { name: 'State', jsonPath: '.spec.status.provisioningState' },
    { name: 'IPv4', jsonPath: '.spec.status.ipv4' },
    { name: 'vSwitch IP', jsonPath: '.spec.status.vSwitch.ip' },
    { name: 'Consumer', jsonPath: '.spec.consumerRef.name' },
    ...READY_COLUMNS,
    { name: 'Server', type: 'integer', jsonPath: '.spec.serverID', isWide: true },
    { name: 'Maintenance', type: 'boolean', jsonPath: '.spec.maintenanceMode', isWide: true },
    { name: 'Held for', jsonPath: '.spec.status.heldFor', isWide: true },
    { name: 'Product', jsonPath: '.status.robot.product', isWide: true },
    { name: 'Location', jsonPath: '.status.robot.location', isWide: true },
    { name: 'Cancelled', type: 'boolean', jsonPath: '.status.robot.cancelled', isWide: true },
    { name: 'Paid until', jsonPath: '.status.robot.paidUntil', isWide: true },
  ],
});
export type HetznerBareMetalHost = ObjectOf<typeof HetznerBareMetalHost>;
