import { anyRange, list, object, oneOf, optional, rules, text } from './schema.ts';

const rule = object(
  'Traffic to let through.',
  {
    direction: oneOf('Towards the server, or away from it.', ['in', 'out']),
    protocol: oneOf('Its protocol.', ['tcp', 'udp', 'icmp', 'esp', 'gre']),
    port: optional(text('A port or a range, such as "30000-32767".', { pattern: '^(any|[0-9]{1,5}(-[0-9]{1,5})?)$' })),
    sourceIPs: optional(
      list('For direction in: where it may come from. An empty list lets nobody in.', anyRange(), { maxItems: 100 }),
    ),
    destinationIPs: optional(list('For direction out: where it may go.', anyRange(), { maxItems: 100 })),
    description: optional(text("A note, shown in Hetzner's console.", { maxLength: 255 })),
  },
  rules(
    {
      rule: "has(self.port) == (self.protocol in ['tcp', 'udp'])",
      message: 'is required for tcp and udp, and not allowed otherwise',
      fieldPath: '.port',
    },
    {
      rule: "has(self.sourceIPs) == (self.direction == 'in') && has(self.destinationIPs) == (self.direction == 'out')",
      message: 'in takes sourceIPs, and out takes destinationIPs',
      fieldPath: '.direction',
    },
  ),
);

export const firewall = object('A firewall on the public interface of cloud servers.', {
  name: text("Its name, which follows the cluster's name at Hetzner.", { minLength: 1, maxLength: 63 }),
  appliesTo: oneOf(
    'Which servers get it. Rescue: those whose image has not been written yet.',
    ['All', 'ControlPlane', 'Workers', 'Rescue'],
    { default: 'All' },
  ),
  rules: optional(
    list('All of its rules. With none for direction in, all inbound traffic is dropped.', rule, { maxItems: 50 }),
  ),
});
