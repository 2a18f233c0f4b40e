import { reasonsOf, reports, stalls, waits } from './declare.ts';

export const CLUSTER_REASONS = reasonsOf(['HetznerCluster'], {
  ControlPlaneEndpointLost: stalls(
    "The load balancer was recreated, and no longer has the endpoint's address",
    "Move the API servers' certificates, the kubeconfigs and `controlPlaneEndpoint` to the new address",
  ),
  ControlPlaneEndpointNotSet: stalls(
    'There is no load balancer, and `controlPlaneEndpoint` lacks its host or port',
    'Set both',
  ),
  CredentialsNotCopied: stalls(
    "In the condition `TargetClusterSecretReady`: the new token or Robot login is missing or refused, or is another project's or account's. The workload cluster keeps the old one",
    'Correct the Secret. To have it copied as it is, delete the copies in `kube-system`',
  ),
  CSRApprovedNeverIssued: stalls(
    "In the condition `CSRApprovalReady`: a node's newest approved request has had no certificate for 30 s, or its signer failed",
    'Check that kube-controller-manager runs, with `--cluster-signing-cert-file` and `--cluster-signing-key-file`',
  ),
  DefaultRangeNameTaken: stalls(
    "A HetznerIPRange has the [default range's](vswitch.md#ranges) name, but another spec",
    'Create it again under another name',
  ),
  ExtraServiceInvalid: stalls(
    "An entry of `extraServices` has no `listenPort`, another service's, or one that the control plane endpoint has or had",
    'Give it a port of its own',
  ),
  KubeconfigInvalid: stalls(
    'The Secret `<cluster>-kubeconfig` has no `value`, is malformed, or uses `exec`, `auth-provider`, `proxy-url` or a file path',
    'Store a kubeconfig with an `https://` server and its credentials inline',
  ),
  LoadBalancerInOtherNetwork: stalls('The load balancer is attached to another network', 'Detach it there'),
  LoadBalancerInUse: stalls(
    "The named load balancer has another cluster's labels",
    'Name another, or take the labels off if that cluster is gone',
  ),
  LoadBalancerNotFound: stalls(
    'No load balancer has the `name`, or there is neither `name` nor `region`',
    'Create the load balancer, or correct `name`',
  ),
  LoadBalancerPortTaken: stalls(
    'The existing load balancer that `name` selects has a different service on a port that the spec uses',
    'Remove that service, or choose another port',
  ),
  LoadBalancerUnfinished: stalls(
    'The load balancer has no public address a `--sync-period` after its creation',
    'Delete it at Hetzner. It is created again',
  ),
  MultipleResources: stalls(
    "Two resources have the cluster's labels where one is wanted",
    'Delete one, or take its labels off',
  ),
  NetworkInUse: stalls(
    "The deleted cluster's network is used by another cluster",
    'Delete that cluster first, or protect the network from deletion',
  ),
  NetworkNotFound: stalls(
    'The project has no network with `hcloudNetwork.id`',
    "Use that project's token, or create the cluster again with the right ID",
  ),
  NetworkZoneMismatch: stalls(
    "A region or the vSwitch needs another zone than the network's",
    'Create the cluster again with fields that agree. Only `controlPlaneRegions` can be changed in place',
  ),
  NodesNotRoutable: stalls(
    'In the condition `PodRoutesReady`: a node is dedicated, or has no server in the network',
    'Use a CNI that tunnels and turn routes off, or delete the stale Node',
  ),
  OwnershipUnproven: stalls(
    "A resource has CAPH's label alone, and another namespace has a cluster of the same name in the same project",
    'Give the resource the labels of the cluster that it belongs to',
  ),
  PodCIDRInvalid: stalls(
    "In the condition `PodRoutesReady`: a Node's pod CIDR is public, or outside the Cluster's `clusterNetwork.pods`",
    'Correct the range, or replace the node',
  ),
  PodCIDROutsideNetwork: stalls(
    "In the condition `PodRoutesReady`: a Node's pod CIDR lies outside the network's range, so servers do not send its traffic to the network",
    "Extend the network's range at Hetzner and reboot the servers, or use a CNI that tunnels and turn routes off. In a new cluster, put `clusterNetwork.pods` inside `hcloudNetwork.cidrBlock`",
  ),
  PublicInterfaceInUse: stalls(
    '`publicInterface` is false, but the control plane endpoint is the public address',
    'Move the endpoint first, or remove the field',
  ),
  ResourceNameTaken: stalls('Other resources have the names that a new one could take', 'Rename or delete them'),
  RouteConflict: stalls(
    "In the condition `PodRoutesReady`: a pod CIDR overlaps a subnet or someone else's route",
    'Remove that, or give the pods another range',
  ),
  SubnetInvalid: stalls(
    '`subnetCidrBlock` or `vSwitch.ipRange` lies outside the network, or overlaps a subnet or route',
    'Choose a free part of the network. For another `subnetCidrBlock`, create the cluster again',
  ),
  TargetSecretRefused: stalls(
    'In the condition `TargetClusterSecretReady`: the workload cluster refused the copy of the credentials',
    "Check the kubeconfig's rights, and that the Secret is not immutable",
  ),
  TargetUnreachable: stalls(
    'A control plane, or a node behind a Service, has no address that the load balancer can reach',
    'Give the host an address in the coupled range, give the server IPv4, or change `targetAddressFamily`. For a Service, set `use-private-ip`',
  ),
  TooManyFirewalls: stalls('More than five of `hcloudFirewalls` apply to one server', 'Merge some'),
  VLANMismatch: stalls(
    "`vSwitch.vlanID` is not the vSwitch's VLAN",
    'Change the VLAN in Robot, or create the cluster again with the right `vlanID`',
  ),
  VSwitchAmbiguous: stalls(
    "Robot has two vSwitches of the cluster's name and VLAN, or had one before the operator asked",
    'Rename the others in Robot. Or set `capi.syself.com/created-vswitch` to the right ID; that vSwitch is then cancelled with the cluster',
  ),
  VSwitchCoupledElsewhere: stalls(
    'Another network has a subnet for the vSwitch',
    'Remove that subnet, and wait some minutes',
  ),
  UnknownServers: stalls(
    "Cloud servers with the cluster's labels, or dedicated targets of its load balancers, have no machine here. They may be [another management cluster's](../explanation/data-safety.md#another-management-clusters-resources), so nothing is adopted or deleted",
    'If they are, annotate this HetznerCluster with `capi.syself.com/abandon=true`, delete it, and use another name. In a restore, restore the machines and hosts. If they are left over, delete the servers or remove their label `machine.caph-name`, and remove the targets',
  ),
  VSwitchInUse: stalls(
    "The deleted cluster's own vSwitch has another member or a public subnet, was renamed, or is used by another cluster",
    'Undo that, or [abandon](../how-to/delete-a-cluster.md#abandon-an-object) the cluster to keep the vSwitch',
  ),
  VSwitchLimitReached: stalls('The Robot account can have no more vSwitches', 'Cancel one that is not needed'),
  VSwitchRangeInvalid: stalls(
    'There is neither `ipRange` nor a coupled subnet, the range is smaller than a /30, or `onLinkRange` does not contain it',
    'Set or correct the field that the message names',
  ),
  HostsOutsideRange: reports(
    'In the condition `HostsInVSwitchRange`: `ipRange` was moved, or a range deleted, and the hosts named keep their old addresses',
    'Replace their machines, or [restore the range](vswitch.md#moving-a-range)',
  ),
  WorkloadLimitExceeded: stalls(
    'The workload cluster has more CSRs, Nodes or Services than the operator [reads from one cluster](limits.md#limits-on-a-workload-cluster), or has sent too large a reply. Nothing is deleted because of it',
    'Delete what the message names, and find out who creates it. The operator looks again within a minute',
  ),
  ConnectingToWorkloadCluster: waits("The workload cluster's objects are being listed"),
  WaitingForKubeconfig: waits('The Secret `<cluster>-kubeconfig` does not exist yet'),
  WaitingForLoadBalancer: waits('The load balancer does not serve the control plane endpoint yet'),
  RobotLoginKept: waits(
    'In the condition `TargetClusterSecretReady`: the cluster has no dedicated machine or pool, but has Nodes of dedicated servers. Its copy of the Robot login stays, and is not updated',
    'Delete the Nodes if their servers have gone. For servers that you joined by hand, set `workloadSecretRef`',
  ),
  WaitingForMachineDeletion: waits(
    'The machines that the message names still exist. The cluster goes on working for them',
    'Delete their Machines',
  ),
  WaitingForNetwork: waits('The network is not there yet'),
  WaitingToActivateHTTPHealthCheck: waits(
    'A control plane machine lacks the annotation `capi.syself.com/http-health-check-for-controlplane-loadbalancer`, which confirms that it passes the HTTP check',
    'Replace or annotate the machines that the message names',
  ),
  WaitingToActivateProxyProtocol: waits(
    'A control plane machine lacks the annotation `capi.syself.com/proxy-protocol-for-controlplane-loadbalancer`, which confirms that it expects the proxy protocol',
    'Replace or annotate the machines that the message names',
  ),
  WorkloadClusterUnreachable: waits(
    'The operator cannot reach the workload cluster',
    "Usual while the control plane starts. If it lasts, check the network path from the operator's pod to the control plane endpoint",
  ),
});
