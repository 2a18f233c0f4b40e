import { flag, integer, ipv4Range, list, object, oneOf, optional, text, textMap } from './schema.ts';

const names = (description: string): ReturnType<typeof list<ReturnType<typeof text>>> =>
  list(description, text(undefined, { minLength: 1, maxLength: 128 }), { maxItems: 100 });

export const DEFAULT_MAX_LOAD_BALANCERS = 20;

export const cloudProvider = object(
  'Which cloud controller initialises Nodes and creates load balancers for Services.',
  {
    mode: oneOf(
      "External leaves it to Hetzner's cloud controller, in the workload cluster. With Builtin the operator does it, and copies none of its credentials there.",
      ['External', 'Builtin'],
      { default: 'External' },
    ),
    addressFamily: oneOf('With Builtin: which public addresses a Node lists.', ['ipv4', 'ipv6', 'dualstack'], {
      default: 'ipv4',
    }),
    loadBalancers: optional(
      flag(
        'With Builtin: false leaves Services to another controller, such as MetalLB. Those that have a load balancer keep it. Default: true.',
      ),
    ),
    maxLoadBalancers: integer('With Builtin: how many load balancers Services may have.', {
      default: DEFAULT_MAX_LOAD_BALANCERS,
      minimum: 0,
    }),
    loadBalancerDefaults: optional(
      textMap(
        'With Builtin: defaults for annotations that a Service does not set. Each key is an annotation name without the prefix load-balancer.hetzner.cloud/.',
        { maxProperties: 64 },
      ),
    ),
    allowedLoadBalancers: optional(
      names('With Builtin: existing load balancers that a Service may take over by naming one.'),
    ),
    allowedCertificates: optional(names('With Builtin: the names or IDs of certificates that Services may use.')),
    allowedPrivateRanges: optional(
      list(
        "With Builtin: where in the network a Service may place its load balancer, besides the cluster's own subnet.",
        ipv4Range('A range.'),
        { maxItems: 16 },
      ),
    ),
  },
);

export const workloadSecretRef = object(
  "A Secret in this namespace to copy into the workload cluster instead of the operator's own, as for a CSI driver.",
  { name: text("The Secret's name.", { minLength: 1, maxLength: 253 }) },
);
