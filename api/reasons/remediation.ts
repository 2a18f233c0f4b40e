import { reasonsOf, stalls, waits, waitsThenStalls } from './declare.ts';

export const REMEDIATION_REASONS = reasonsOf(['HCloudRemediation', 'HetznerBareMetalRemediation'], {
  MachineHasNoOwner: stalls(
    'The remediation has given up, and no MachineSet or control plane owns the Machine',
    'Delete the Machine',
  ),
  ProgressUnreadable: stalls(
    'The annotation `capi.syself.com/remediation-progress` has been edited',
    'Remove it. The count is then taken from `.status`',
  ),
  StrategyInvalid: stalls(
    '`spec.strategy` is missing, its `type` is not `Reboot`, or its `timeout` is 0 though it allows reboots',
    'Correct the field that the message names, in the request and in its template',
  ),
  TooManyUnhealthyMachines: stalls(
    'Most machines of the pool or the cluster are unhealthy, so [none is rebooted or replaced](remediation.md#when-many-machines-fail)',
    'Fix what they have in common. Delete each Machine that is really dead',
  ),
  TooManyReplacements: waitsThenStalls(
    'The Machine waits until those that are being replaced have gone. It stalls after 30 minutes',
    'See the conditions of the Machines that the message names, or delete this Machine',
  ),
  WaitingForOtherMachines: waits(
    'It is too early to tell whether the failure is part of an outage, or an outage has only just ended',
  ),
  WrongMachineKind: stalls(
    'The MachineHealthCheck selects a cloud machine with a dedicated template, or the other way round',
    'Use one MachineHealthCheck for each kind of machine, and delete the request',
  ),
  MachineDeleting: waits('The Machine is being deleted'),
  WaitingForHealthCheck: waits("Cluster API has yet to judge the Machine's health"),
  WaitingForNode: waits('The node is given time to recover from a reboot'),
  WaitingForOwner: waits(
    'The remediation has given up, and waits for the owner of the Machine to replace it',
    "The Machine's `OwnerRemediated` condition says why its owner holds back",
  ),
  WaitingForWorkloadCluster: waits(
    'Cluster API cannot reach the workload cluster, so the effect of a reboot is not known',
  ),
});
