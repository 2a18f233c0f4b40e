import { REGIONS } from './fields.ts';
import { flag, id, integer, list, object, oneOf, optional, port, rules, text } from './schema.ts';

/** On each control plane's infrastructure machine: its API server is ready for the PROXY protocol. */
export const PROXY_PROTOCOL_ANNOTATION = 'capi.syself.com/proxy-protocol-for-controlplane-loadbalancer';
/** The same for a change from a tcp health check to an http or https one. */
export const HTTP_CHECK_ANNOTATION = 'capi.syself.com/http-health-check-for-controlplane-loadbalancer';

const healthCheck = object(
  'How the load balancer checks the API servers. What is left out stays as Hetzner has it.',
  {
    protocol: oneOf("The check's protocol.", ['tcp', 'http', 'https'], { default: 'tcp' }),
    port: optional(port("The port to check. Default: the API server's.")),
    intervalSeconds: optional(
      integer('The time between checks. A new service starts with 5, or with 15 if timeoutSeconds is set.', {
        minimum: 3,
        maximum: 60,
      }),
    ),
    timeoutSeconds: optional(
      integer(
        'The time that a check may take. Hetzner refuses more than the interval, so if you set only one of the two, the other is adjusted to fit.',
        { minimum: 1, maximum: 60 },
      ),
    ),
    retries: optional(integer('Failed checks before a target counts as unhealthy.', { minimum: 1, maximum: 5 })),
    path: optional(text('The path to request, such as /readyz.')),
    domain: optional(text('The Host header to send.')),
    response: optional(text('Text that the reply must contain.')),
    statusCodes: optional(list('The statuses that pass, such as 200 or 2??.', text())),
  },
  rules({
    rule: "self.protocol != 'tcp' || !(has(self.path) || has(self.domain) || has(self.response) || has(self.statusCodes))",
    message: 'must be http or https when path, domain, response or statusCodes is set',
    fieldPath: '.protocol',
  }),
);

export const loadBalancerSpec = object('The load balancer in front of the API servers. Leave it out to have none.', {
  enabled: flag('Whether there is a load balancer. Immutable.', { default: true }),
  name: optional(
    text(
      'Uses the existing load balancer of this name, or renames the one that the operator created. A named load balancer is not deleted with the cluster.',
    ),
  ),
  region: optional(oneOf('Where it runs. Needed to create one. Immutable.', REGIONS)),
  type: oneOf('Its size.', ['lb11', 'lb21', 'lb31'], { default: 'lb11' }),
  algorithm: oneOf('How it picks a target.', ['round_robin', 'least_connections'], { default: 'round_robin' }),
  port: port("The API server's port on the nodes. Immutable.", { default: 6443 }),
  publicInterface: optional(
    flag(
      'False leaves only the private address, which becomes the control plane endpoint. Default: true for a new load balancer.',
    ),
  ),
  enableProxyProtocol: optional(flag('Speaks the PROXY protocol to the API servers. Cannot be turned off again.')),
  targetAddressFamily: optional(
    oneOf(
      'Which public addresses of a dedicated server become targets, if it has no coupled vSwitch address. Default: dualstack.',
      ['ipv4', 'ipv6', 'dualstack'],
    ),
  ),
  extraServices: optional(
    list(
      'Further ports to balance to the control plane.',
      object('A service.', {
        protocol: optional(oneOf('Its protocol. Default: tcp.', ['http', 'https', 'tcp'])),
        listenPort: optional(port('The port on the load balancer.')),
        destinationPort: optional(port('The port on the nodes. Default: listenPort.')),
      }),
    ),
  ),
  healthCheck: optional(healthCheck),
});

export const loadBalancerStatus = object('The load balancer, as Hetzner reports it.', {
  id: optional(id('Its ID.')),
  ipv4: optional(text('Its public IPv4 address.')),
  ipv6: optional(text('Its public IPv6 address.')),
  internalIP: optional(text('Its address in the network.')),
  protected: optional(flag('It is protected from deletion.')),
  proxyProtocolEnabled: optional(flag("The API server's service speaks the PROXY protocol.")),
  targets: optional(
    list(
      'Its targets.',
      object('A target.', {
        type: oneOf('A cloud server, or an address of a dedicated one.', ['server', 'ip']),
        serverID: optional(id("The cloud server's ID.")),
        ip: optional(text('The address.')),
      }),
    ),
  ),
});
