import { reasonsOf, stalls, waits, waitsThenStalls } from './declare.ts';

export const CLOUD_MACHINE_REASONS = reasonsOf(['HCloudMachine'], {
  ArchitecturesDiffer: stalls(
    "Only on a template: its `type` and `fallbackTypes` mix x86 and Arm, so the autoscaler cannot know a node's architecture. Machines are still created",
    'Use a template for each architecture',
  ),
  HetznerClusterNotFound: stalls(
    'The machine is being deleted, and the HetznerCluster that names its token is gone',
    'Restore the HetznerCluster, or [abandon](../how-to/delete-a-cluster.md#abandon-an-object) the machine',
  ),
  ImageAmbiguous: stalls(
    'Several images fit `imageName`. The message lists them',
    'Delete or relabel all but one, or roll out a machine that gives the ID',
  ),
  ImageInstallInterrupted: stalls(
    'During an install by URL the server was switched off, changed its host key, was not in rescue, or was silent for `--reboot-timeout`. Or CAPH began the install',
    'Delete the Machine',
  ),
  ImageNotAvailable: stalls(
    "The image is still being created, or is unavailable. On a template, it may also be too large for every type's disk",
    'Wait, or roll out a machine with another image',
  ),
  LabelsInvalid: stalls(
    'A key of `labels` is reserved, or a key or value is not valid at Hetzner',
    'Correct the entry that the message names',
  ),
  LocationInvalid: stalls(
    "The Machine's `failureDomain` is not a location, or there is neither that nor `controlPlaneRegions`. Or one of `fallbackLocations` is outside the cluster's network zone",
    'Set one of the locations that the message lists',
  ),
  MultipleInstances: stalls(
    "Several servers have the machine's labels",
    'Set `spec.providerID` to the right one, or take the labels off the others',
  ),
  NetworkFull: stalls(
    "The cluster's network has the 100 servers that Hetzner allows",
    'Scale a pool down, or move to fewer and larger servers. A rollout needs room for its surge',
  ),
  PlacementGroupFull: stalls(
    'The group has its ten servers',
    'Delete one of them, or roll out a machine with another group',
  ),
  PlacementGroupNotFound: stalls(
    "`placementGroupName` is not among the cluster's `hcloudPlacementGroups`",
    'Add it there',
  ),
  ProviderIDInvalid: stalls('`spec.providerID` does not read `hcloud://<server ID>`', 'Correct or remove it'),
  PublicNetworkUnusable: stalls(
    'With IPv4 off and no private network, the server would have no address, could not reach the control plane endpoint, or could not be reached by the load balancer',
    'Roll out a machine with `publicNetwork.enableIPv4`, or create a cluster with `hcloudNetwork`',
  ),
  ServerBootTimedOut: stalls(
    'The server has not been created or started, or its rescue system has not answered, within `--reboot-timeout`',
    "For rescue, let the operator's SSH through the firewalls. Delete the Machine",
  ),
  ServerCreateFailedIrrecoverableError: stalls(
    'Hetzner refused the create, and the message quotes why',
    'Fix the cause, or roll out a corrected machine',
  ),
  ServerDeleteFailed: stalls(
    'Hetzner refused the deletion, and the message quotes why',
    'Fix the cause, or [abandon](../how-to/delete-a-cluster.md#abandon-an-object) the machine',
  ),
  ServerLimitReached: stalls(
    'The project has no room for the server',
    'Delete unused servers, or have Hetzner raise the limit',
  ),
  ServerNameInvalid: stalls(
    "The machine's name, which becomes the host name, has a dot or over 63 characters",
    'Set `spec.machineNaming.template` of its MachineDeployment or control plane, and delete the Machine',
  ),
  ServerNameTaken: stalls("Another server in the project has the machine's name", 'Rename that, or delete the Machine'),
  ServerNotOwned: stalls(
    "A server may be this machine's, but [nothing proves it](cloud-machines.md#which-server-is-ours). It is left alone",
    'If it is, give it the labels and set the provider ID that the message names. If it is in use by another management cluster, delete this Machine',
  ),
  ServerOff: stalls('Someone switched the server off', 'Power it on, or delete the Machine'),
  UserDataTooLarge: stalls(
    'The bootstrap data has over 32 KiB, [in each form that could be sent](cloud-machines.md#bootstrap-data)',
    'Roll out a machine with less, such as by moving large files into the image',
  ),
  ServerTypeUnavailable: waitsThenStalls(
    'Hetzner has none of the types left that the machine may get, in any of its locations. The operator keeps retrying',
    "Wait, or add `fallbackTypes` or `fallbackLocations`: to the HCloudMachine, and for later ones to a new template or the Cluster's variables",
  ),
  BootingToRescue: waits('The rescue system does not answer yet'),
  ServerCreateFailed: waits('A create has failed, and is tried again'),
  ServerInitializing: waits('Hetzner is preparing the server for an install'),
  ServerLocked: waits('Hetzner is at work on the server, so it cannot be deleted yet'),
  ServerNotRunning: waits('The server is being stopped, started, rebuilt or migrated'),
  ServerShuttingDown: waits('The server shuts down before it is deleted'),
  ServerStarting: waits('The new server is starting'),
});
