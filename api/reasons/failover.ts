import { reasonsOf, stalls, waits } from './declare.ts';

export const FAILOVER_REASONS = reasonsOf(['HetznerCluster'], {
  ControlPlaneNotAnswering: waits(
    'In the condition `FailoverIPReady`: the control plane that has the failover address does not answer. The address moves if that lasts while another answers',
  ),
  NoControlPlaneAnswers: stalls(
    'No control plane has answered for five minutes. The [failover address](../how-to/use-a-failover-address.md) stays where it is',
    "Check the API servers, and that the operator reaches the control planes' own addresses at the endpoint's port",
  ),
  FailoverIPHolderPaused: waits(
    'In the condition `FailoverIPReady`: the machine or host that has the failover address is paused, so it is not probed and keeps the address',
    'Resume it',
  ),
  FailoverIPInUse: stalls(
    'Another HetznerCluster has the same `controlPlaneFailoverIP`',
    'Delete that cluster, or create this one again with another address',
  ),
  FailoverIPNeedsDedicatedServers: stalls(
    'A control plane is a cloud server, to which Robot cannot route a failover address',
    'Give the control plane a HetznerBareMetalMachineTemplate',
  ),
  FailoverIPNotFound: stalls(
    '`controlPlaneFailoverIP` is not a single failover address of the Robot account',
    'Order one in Robot and create the cluster again with it, or store the login of the account that has the address',
  ),
  FailoverIPRoutedElsewhere: stalls(
    'The failover address is routed to a server outside the cluster',
    "Annotate the HetznerCluster with `capi.syself.com/take-failover-ip-from` and that server's address, or unroute it",
  ),
  FailoverIPRoutingFailed: stalls(
    'Three calls in a row have not routed the failover address. The operator keeps retrying, less and less often',
    'Switch it in Robot, or ask Hetzner',
  ),
  RoutingFailoverIP: waits(
    "Robot is switching the failover address, or the next call is held back to spare Robot's allowance",
  ),
  WaitingForControlPlane: waits("In the condition `FailoverIPReady`: the cluster's first API server does not run yet"),
  WaitingForFailoverIP: waits('The failover address is not checked yet or, in a deletion, not unrouted yet'),
});

export const FAILOVER_HOST_REASONS = reasonsOf(['HetznerBareMetalHost', 'HetznerBareMetalMachine'], {
  HandingOverFailoverIP: waits(
    'The clean-up waits, for five minutes at most, until another control plane has the failover address',
    "See the HetznerCluster's condition `FailoverIPReady`",
  ),
});
