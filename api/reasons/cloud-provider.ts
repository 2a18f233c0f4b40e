import { reasonsOf, reports, stalls, waits, waitsThenStalls } from './declare.ts';

export const CLOUD_PROVIDER_REASONS = [
  reasonsOf(['HetznerCluster'], {
    CredentialsLeftBehind: stalls(
      "In `TargetClusterSecretReady`: the workload cluster still has a copy of the operator's credentials from before",
      'Give the CSI driver another token through `workloadSecretRef`. Delete the Secrets that the message names, and rotate the credentials',
    ),
    LoadBalancerDefaultsInvalid: stalls(
      'An entry of `cloudProvider.loadBalancerDefaults` is unknown or unreadable, or suits one Service alone. Load balancers keep their settings, and their targets follow the nodes',
      'Correct the entry that the message names',
    ),
    LoadBalancersOrphaned: stalls(
      'Load balancers outlived their Services, as when a finalizer was removed. They still count towards `maxLoadBalancers`',
      'Delete them at Hetzner, or create each Service again with its namespace and name. Another Service can take one by the annotation `name`',
    ),
    WorkloadSecretInvalid: stalls(
      "With `Builtin`, the Secret of `workloadSecretRef` holds the operator's own token or Robot password",
      'Store a token of its own there',
    ),
    ExternalCloudProviderRunning: waits(
      'Another cloud controller holds its Lease or has a pod that has started and not ended, so no Node or Service is touched',
      'Uninstall it',
    ),
    NodeNotInitialized: waits(
      'A Node has no machine, has the provider ID of another server, or the details of its server are not known yet. It is left alone',
      'If it lasts, delete the Node',
    ),
  }),
  reasonsOf(['Service'], {
    AnnotationInvalid: stalls(
      "An annotation's value cannot be read, or cannot work. The load balancer keeps its settings, and its targets follow the nodes",
      'Correct the annotation that the message names',
    ),
    CertificateNotIssued: waitsThenStalls(
      'Hetzner is issuing the managed certificate, or has failed to',
      "Check that the domains' zone is at Hetzner. To try again, delete the certificate there",
    ),
    NoTargets: stalls(
      'The load balancer has no target: there are only control planes, no worker has joined yet, or `node-selector` matches no Node',
      'Add a worker, change the selector, or remove the label `node.kubernetes.io/exclude-from-external-load-balancers` from a Node',
    ),
    NoUsablePort: stalls(
      'The Service has no TCP port with a node port, so nothing can be served',
      'Add one, or use another type of Service',
    ),
    NotAllowed: stalls(
      "An annotation names a load balancer, certificate or address that is not this cluster's",
      "Remove it, or have the administrator allow it in the HetznerCluster's `cloudProvider`",
    ),
    NoAddress: stalls(
      'The Service has both `disable-public-network` and `disable-private-ingress`, so it has no address to list',
      'Set one of them to `"false"`',
    ),
    SourceRangesNotEnforced: stalls(
      "The Service restricts its clients, which Hetzner's load balancers cannot do. It gets no public listener",
      'Remove the ranges, or set `disable-public-network`. If the workload filters clients itself, annotate the Service `capi.syself.com/workload-filters-clients=true`',
    ),
    ServedByAnotherController: reports(
      "The Service has an address and no load balancer, and is left alone. It has a cloud controller's finalizer, so the address may be stale",
      'If it is, clear `status.loadBalancer` with the command in the message',
    ),
    TooManyLoadBalancers: stalls(
      'The cluster has reached `cloudProvider.maxLoadBalancers`',
      'Delete another Service, or have the administrator raise the limit',
    ),
    AnnotationIgnored: reports(
      'An annotation is unknown, or has no effect on this load balancer',
      'Remove it, or do as the message says',
    ),
    FieldIgnored: reports(
      'Hetzner cannot honour a port that is not TCP or has no node port, port 80 beside `http-redirect-http`, `loadBalancerIP`, or source ranges on a private load balancer',
      'Remove it',
    ),
    LoadBalancerFull: reports(
      "The load balancer's type has no room for some ports or nodes",
      'Choose a larger `type`, or fewer nodes with `node-selector`',
    ),
    ChangesThrottled: waits(
      "The Service, or the cluster's Services together, have reached the operator's rate limit for changes, or for failed calls, at Hetzner",
    ),
  }),
] as const;
