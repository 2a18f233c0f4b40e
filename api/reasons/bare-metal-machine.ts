import { reasonsOf, reports, stalls, waits } from './declare.ts';

export const BARE_METAL_MACHINE_REASONS = reasonsOf(['HetznerBareMetalMachine'], {
  HostHeldByPredecessor: stalls(
    'A host is still held for an earlier machine of this name',
    'Annotate that host with `capi.syself.com/release=true`',
  ),
  HostLost: stalls(
    'The machine has a provider ID, but holds no host',
    '[Keep the node](../how-to/back-up-and-restore.md#keep-a-node-that-the-backup-does-not-know), or delete the Machine',
  ),
  HostSelectorInvalid: stalls("A requirement's `values` do not suit its operator", 'Roll out a corrected machine'),
  NodeNameInvalid: stalls(
    'The node name would have a dot, at which the system cuts its host name',
    'Set `spec.machineNaming.template` of its MachineDeployment or control plane, and delete the Machine. A constant host name needs a Cluster whose name has no dot',
  ),
  NodeNameTooLong: stalls(
    'The node name would have over 63 characters',
    'Set `spec.machineNaming.template` of its MachineDeployment or control plane, and delete the Machine; or use `capi.syself.com/constant-bare-metal-hostname`',
  ),
  SSHPortInvalid: stalls('`sshSpec.portAfterInstallImage` is not a port', 'Roll out a corrected machine'),
  ClusterDeleting: waits('Its HetznerCluster is being deleted and has no running machine left, so it claims no host'),
  Deprovisioning: waits(
    'The machine is being deleted, and its host is not clean yet. The message says why',
    'Wait, or fix what the message names. To skip the clean-up, annotate the machine with `capi.syself.com/abandon=true`',
  ),
  NoAvailableHost: waits('No matching host is free. The message counts the hosts by cause', 'Add or free a host'),
  WaitingForHeldHost: waits(
    'A host [of its own pool](hosts.md#holds) is being released or has an error, so the machine claims no other host',
    'Fix what holds that host up. To take a spare instead, annotate the host with `capi.syself.com/release=true`',
  ),
});

export const BARE_METAL_TEMPLATE_REASONS = reasonsOf(['HetznerBareMetalMachineTemplate'], {
  HardwareNotRead: reports(
    'In the condition `CapacityKnown`: it selects no host whose hardware has been read',
    '[Read the hardware](hosts.md#hardware-labels)',
  ),
});
