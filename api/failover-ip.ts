import { immutable, object, oneOf, optional, type Rule, rules, text, time } from './schema.ts';

/** On a HetznerCluster: its failover state (what the operator has done with the failover address), as JSON. */
export const FAILOVER_STATE_ANNOTATION = 'capi.syself.com/failover-record';
/** On a HetznerCluster: the main address of a server outside it, from which its failover address may be taken once. */
export const TAKE_FAILOVER_IP_ANNOTATION = 'capi.syself.com/take-failover-ip-from';
export const FAILOVER_FINALIZER = 'infrastructure.cluster.x-k8s.io/failover-ip';
export const FAILOVER_CONDITION = 'FailoverIPReady';
export const DEFAULT_API_PORT = 6443;

export const MOVE_REASONS = ['FirstControlPlane', 'HolderNotAnswering', 'HolderLeaving', 'NoHolder'] as const;
export type MoveReason = (typeof MOVE_REASONS)[number];

const failoverMove = object('When and why the operator last moved it.', {
  at: time('When Robot was seen to have switched.'),
  reason: oneOf('Why it moved.', MOVE_REASONS),
  from: optional(text('The main address of the server that had it, if one did.')),
  to: text('The main address of the server that got it.'),
});

export const failoverStatus = object('The failover address, as Robot reports it.', {
  serverIP: optional(text('The main address of the server that it is routed to. Absent while it is unrouted.')),
  host: optional(text("That server's host, if it is one of the cluster's control planes.")),
  lastMove: optional(failoverMove),
});

export const failoverIP = text(
  'A failover address of the Robot account, in place of a load balancer. The operator routes it to a dedicated control plane that answers. Immutable.',
  {
    maxLength: 64,
    ...rules({
      rule: 'isIP(self) && ip(self).family() == 4',
      message: 'must be one IPv4 address with no blanks or prefix length, such as 203.0.113.200: IPv6 is not supported',
    }),
  },
);

const HOST = 'self.controlPlaneEndpoint.host';
const DNS_NAME = '([a-zA-Z0-9-]+[.])*[a-zA-Z][a-zA-Z0-9-]*[.]?';
const givenPort = (root: string): string => `${root}.?controlPlaneEndpoint.?port.orValue(0)`;
const port = (root: string): string => `(${givenPort(root)} == 0 ? ${DEFAULT_API_PORT} : ${givenPort(root)})`;

function withFailoverIP(rule: Rule): Rule {
  return { ...rule, rule: `!has(self.controlPlaneFailoverIP) || (${rule.rule})` };
}

/** For a HetznerCluster's spec. */
export const FAILOVER_RULES: Rule[] = [
  ...immutable('certificates and kubeconfigs hold the endpoint, so create a new cluster', 'controlPlaneFailoverIP'),
  withFailoverIP({
    rule: '!self.?controlPlaneLoadBalancer.?enabled.orValue(false)',
    message: 'takes the place of a load balancer: remove it, or set controlPlaneLoadBalancer.enabled to false',
    fieldPath: '.controlPlaneFailoverIP',
  }),
  withFailoverIP({
    rule: `!has(self.?controlPlaneEndpoint.host) || ${HOST} == self.controlPlaneFailoverIP || ${HOST}.matches('^(${DNS_NAME})?$')`,
    message: 'must lead to controlPlaneFailoverIP: leave it out, or give that address or a DNS name for it',
    fieldPath: '.controlPlaneEndpoint.host',
  }),
  withFailoverIP({
    rule: `${givenPort('self')} >= 0 && ${givenPort('self')} <= 65535`,
    message: `must be the API servers' own port with controlPlaneFailoverIP: leave it out for ${DEFAULT_API_PORT}`,
    fieldPath: '.controlPlaneEndpoint.port',
  }),
  withFailoverIP({
    rule: `${port('self')} == ${port('oldSelf')}`,
    message: 'is immutable with controlPlaneFailoverIP: the control planes are set up for it, so create a new cluster',
    fieldPath: '.controlPlaneEndpoint.port',
  }),
];
