import { flag, id, list, object, oneOf, optional, type Rule, rules, text } from './schema.ts';

export const NAT_GATEWAY_CONDITION = 'NATGatewayReady';
/** The name of the gateways' firewall among `hcloudFirewalls`. */
export const NAT_GATEWAY_FIREWALL = 'nat-gateway';

export const natGateway = object(
  'Small servers that connect machines with no public IPv4 address to the internet.',
  {
    enabled: flag('Whether the cluster has any.'),
    replicas: oneOf('With two, the default route moves when one fails.', [1, 2], { default: 1 }),
    type: optional(text('Their server type. Default: the cheapest that is in stock.', { maxLength: 63 })),
    primaryIPs: optional(
      list(
        'Existing primary IPs to use, by name, address or ID. They are never deleted. Any further gateway gets a new one.',
        text(undefined, { minLength: 1, maxLength: 128 }),
        { maxItems: 2 },
      ),
    ),
  },
  rules({
    rule: '!has(self.primaryIPs) || size(self.primaryIPs) <= self.replicas',
    message: 'has more entries than there are gateways: remove one, or set replicas to 2',
    fieldPath: '.primaryIPs',
  }),
);

export const NAT_GATEWAY_RULES: Rule[] = [
  {
    rule: '!self.?hcloudNetwork.?natGateway.?enabled.orValue(false) || self.hcloudNetwork.enabled',
    message: 'must be true when natGateway is enabled',
    fieldPath: '.hcloudNetwork.enabled',
  },
  {
    rule: `!self.?hcloudNetwork.?natGateway.?enabled.orValue(false) || !has(self.hcloudFirewalls) || self.hcloudFirewalls.all(f, f.name != '${NAT_GATEWAY_FIREWALL}')`,
    message: `must have no entry named ${NAT_GATEWAY_FIREWALL}, which is the gateways' own firewall: rename it`,
    fieldPath: '.hcloudFirewalls',
  },
];

export const natGatewayStatus = {
  egressIPs: optional(list('Every public address from which the NAT gateways may send. Allow all of them.', text())),
  natGateways: optional(
    list(
      'The NAT gateways.',
      object('A gateway.', {
        serverID: id("Its server's ID."),
        egressIP: optional(text('Its public address.')),
        privateIP: optional(text('Its address in the network.')),
        active: flag("Whether the network's default route points to it."),
        healthy: flag("Whether it answers the operator's probes."),
        hasAnswered: flag('Whether it has ever answered them over the internet, which shows that they can reach it.'),
      }),
    ),
  ),
};
