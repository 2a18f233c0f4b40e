import { reasonsOf, stalls, waits, waitsThenStalls } from './declare.ts';

export const NAT_GATEWAY_REASONS = [
  reasonsOf(['HetznerCluster'], {
    DefaultRouteTaken: stalls(
      "The network has someone else's route for `0.0.0.0/0`. It is left alone",
      'Delete that route, or turn `natGateway` off and let the machines use it',
    ),
    NATGatewayInUse: stalls(
      'The gateways are to go, but servers with no public IPv4 address still depend on them',
      'Turn `natGateway` on again, or delete those servers. To cut them off, delete the default route',
    ),
    NATGatewayNotReplaced: stalls(
      "A gateway is to be replaced or removed, but it is protected from deletion, or the operator's own traffic goes through it",
      'Take the protection off. For the latter, [use a management cluster outside the network](nat-gateway.md#what-it-needs)',
    ),
    NATGatewayTypeUnavailable: stalls(
      "`natGateway.type` is unknown, or is not to be had where the gateway's address is. A running gateway stays",
      'Name another type, or remove the field to get the cheapest in stock',
    ),
    PrimaryIPUnusable: stalls(
      "A gateway's primary IP does not exist, is named twice, is IPv6, blocked or outside the network's zone, or belongs to another server or cluster",
      'Correct `natGateway.primaryIPs`, or free the address at Hetzner',
    ),
    NATGatewayUnreachable: waitsThenStalls(
      "A gateway does not answer the operator's probes. It stalls when the operator's own repairs have not helped, or are not safe",
      "Let the operator's pod connect to TCP ports 9098 and 9099 of the egress addresses. If it can, delete the server, which is then created again",
    ),
    NATGatewayStarting: waits('A gateway is being created, started or probed'),
  }),
  reasonsOf(['HCloudMachine'], {
    NoRouteToInternet: stalls(
      'The machine has no public address, and its network has no route for `0.0.0.0/0`. No server is created',
      'Turn on [a NAT gateway](../how-to/run-private-nodes.md), or add a route to your own. If nodes need no internet, annotate the HetznerCluster with `capi.syself.com/air-gapped=true`',
    ),
    WaitingForNATGateway: waits(
      "The machine has no public IPv4 address, and none of the cluster's gateways works yet",
      'See the condition `NATGatewayReady` of the HetznerCluster',
    ),
  }),
] as const;
