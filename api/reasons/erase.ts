import { reasonsOf, reports, stalls, waits } from './declare.ts';

export const ERASE_REASONS = reasonsOf(['HetznerBareMetalHost'], {
  DiskNotCleared: stalls(
    "A system disk could not be cleared of [another cluster's remains](disks.md#a-change-of-cluster), so nothing is installed",
    'Have the disk replaced. Then clear the error (remove `capi.syself.com/permanent-error`)',
  ),
  EraseFailed: stalls(
    'A disk could not be [erased](disks.md#erasing), the server does not answer, or `capi.syself.com/erase` has a name that fits no disk or a protected one',
    'Fix the cause, and give the annotation the new value that the message names. Or remove it, to give up',
  ),
  EraseNeedsCluster: stalls(
    "A free host has no credentials of its own, and no active cluster's Robot login lists its server",
    'Create or unpause a HetznerCluster in the namespace that has `sshKeys.robotRescueSecretRef`. Or remove `capi.syself.com/erase`',
  ),
  EraseOutdated: stalls(
    '`capi.syself.com/erase` [may be older than the data](disks.md#what-a-confirmation-covers) on the disks',
    'Remove it to keep the data, or give it the new value that the message names',
  ),
  WipeDiskPending: stalls(
    'The host is being deleted with `capi.syself.com/wipe-disk`, which acts only before an install',
    'Set `capi.syself.com/erase` to have the disks erased now, or remove `wipe-disk` to leave the data',
  ),
  EraseNeedsFreeHost: reports(
    'In the condition `DisksErased`: the host has `capi.syself.com/erase` and a machine, so nothing is erased',
    'Cordon the host and delete its Machine, or remove the annotation',
  ),
  Erasing: waits('Disks are being erased, or cleared for another cluster. The message gives the progress of each'),
});
