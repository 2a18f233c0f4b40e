import { flag, integer, ipv4Range, list, object, oneOf, optional, text, textMap } from './schema.ts';

const names = (description: string): ReturnType<typeof list<ReturnType<typeof text>>> =>
  list(description, text(undefined, { minLength: 1, maxLength: 128 }), { maxItems: 100 });

export const DEFAULT_MAX_LOAD_BALANCERS = 20;

const volumes = object(
  "Persistent volumes for Hetzner's CSI node plugin. The operator does the CSI controller's work, so the workload cluster needs no token.",
  {
    enabled: flag('Whether the operator serves StorageClasses of csi.hetzner.cloud, in either mode.', {
      default: false,
    }),
    maxCount: integer('How many volumes the cluster may have.', { default: 100, minimum: 0, maximum: 5000 }),
    maxTotalGB: integer('How large they may be together.', { default: 5000, minimum: 0 }),
    allowed: optional(
      list(
        'The IDs or names of existing volumes that a PersistentVolume may use. Each gets the labels of this cluster.',
        text(undefined, { minLength: 1, maxLength: 64 }),
        { maxItems: 5000 },
      ),
    ),
  },
);

export const cloudProvider = object(
  'Which cloud controller initialises Nodes, and creates load balancers for Services and volumes for claims.',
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
      names('With Builtin: load balancers that a Service may take over by naming one. They are never deleted.'),
    ),
    allowedCertificates: optional(names('With Builtin: the names or IDs of certificates that Services may use.')),
    allowedPrivateRanges: optional(
      list(
        "With Builtin: where in the network a Service may place its load balancer, besides the cluster's own subnet.",
        ipv4Range('A range.'),
        { maxItems: 16 },
      ),
    ),
    volumes: optional(volumes),
  },
);

export const workloadSecretRef = object(
  "A Secret in this namespace to copy into the workload cluster instead of the operator's own, as for a CSI driver.",
  { name: text("The Secret's name.", { minLength: 1, maxLength: 253 }) },
);
