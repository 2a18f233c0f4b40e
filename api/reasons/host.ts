import { reasonsOf, reports, stalls, waits } from './declare.ts';

export const HOST_REASONS = reasonsOf(['HetznerBareMetalHost'], {
  CheckDiskFailed: stalls(
    'SMART reports a failure for a chosen disk',
    'Have the disk replaced, or annotate with `capi.syself.com/ignore-check-disk=true`. Then clear the error (remove `capi.syself.com/permanent-error`)',
  ),
  CleanUpFailed: stalls(
    "The host was released, but may still hold a node's credentials and use its vSwitch address. Its disks may [not have held what was expected](disks.md#what-a-clean-up-wipes)",
    "Name the system's disks in `capi.syself.com/erase`. Or wipe them, or switch the server off and name them in `capi.syself.com/wipe-disk` for the next install; then clear the error (remove `capi.syself.com/permanent-error`), which frees the address unless the host is held",
  ),
  CloudInitFailed: stalls(
    "cloud-init failed or is disabled, the bootstrap data did not get as far as Cluster API's sentinel file, or the VLAN did not come up. The message quotes the log",
    'Correct the bootstrap data or the image, and delete the Machine',
  ),
  CloudInitTimedOut: stalls(
    'The first boot outlasted `--install-timeout`, or the system stopped letting the operator in',
    "Read `/var/log/cloud-init-output.log` on the node. Keep its host key, SSH port and root's key. Delete the Machine",
  ),
  DataOfAnotherCluster: stalls(
    'A disk that the install would leave alone holds data of [another cluster](disks.md#a-change-of-cluster)',
    'Annotate the host with `capi.syself.com/wipe-disk` or `capi.syself.com/hand-over-to`, or delete the Machine',
  ),
  DataOnTargetDisk: stalls(
    'A chosen disk holds [something that no install accounts for](disks.md#what-stops-an-install)',
    'If the data may be erased, name it in `capi.syself.com/wipe-disk`; or correct `rootDeviceHints`. Then clear the error (remove `capi.syself.com/permanent-error`)',
  ),
  DiskInUse: stalls(
    'The rescue system cannot stop a volume or unmount a file system',
    'End what uses it there, such as a process that the pre-provision command left',
  ),
  DiskNotHidden: stalls(
    'A disk that is not chosen cannot be hidden from the installer, as when it shares an NVMe drive with a chosen one',
    "Choose or remove the drive's other namespaces. Then clear the error (remove `capi.syself.com/permanent-error`)",
  ),
  DuplicateServer: stalls(
    'An earlier host, in any namespace with the same Robot login, uses the same `serverID`',
    'Delete this host. If it is claimed, annotate it with `capi.syself.com/abandon=true` and delete its Machine',
  ),
  HardwareReportInvalid: stalls(
    "The rescue system's report is malformed, or past a limit",
    'Run `lsblk`, `lscpu` and `ip address` there. It is read again every minute',
  ),
  HostRecordOutdated: stalls(
    'Its machine has been provisioned, but the host state in `spec.status` is from before that',
    '[Keep the node](../how-to/back-up-and-restore.md#keep-a-node-that-the-backup-does-not-know) with `capi.syself.com/keep-node=true`, or delete the Machine',
  ),
  FirstBootTimedOut: stalls(
    'A whole-disk image gave no sign of its first boot within `--install-timeout`',
    "If the operator cannot reach the workload cluster, fix that first. Otherwise look at the server's console, correct the image or the bootstrap data, and delete the Machine",
  ),
  InspectionNeedsCluster: stalls(
    "A free host has no credentials, and no cluster's login has been seen to list its server",
    "Set `capi.syself.com/reinspect` to a HetznerCluster's name",
  ),
  InstallImageNotSuccessful: stalls(
    '`installimage` failed, and the message quotes its debug log; or the layout or image [does not suit the server](disks.md#layouts-that-are-refused)',
    'Roll out a corrected machine',
  ),
  LinuxOnOtherDiskFound: stalls(
    'Another disk holds a system that might boot instead',
    'If the data may be erased, name its WWN in `capi.syself.com/wipe-disk`. Then clear the error (remove `capi.syself.com/permanent-error`)',
  ),
  LVMOnTargetDisk: stalls(
    'A chosen disk holds LVM that [no install accounts for](disks.md#what-stops-an-install)',
    'If the data may be erased, name it in `capi.syself.com/wipe-disk`; or correct `rootDeviceHints`. Then clear the error (remove `capi.syself.com/permanent-error`)',
  ),
  PermanentError: stalls(
    "CAPH recorded a permanent error. The message is CAPH's",
    'Fix the cause. Then clear the error (remove `capi.syself.com/permanent-error`)',
  ),
  PostInstallScriptFailed: stalls(
    '`postInstallScript` failed, or left the system without cloud-init',
    'Roll out a corrected machine',
  ),
  PreProvisionCommandFailed: stalls(
    '`--pre-provision-command` exited non-zero or timed out',
    'Fix what it reports. Then clear the error (remove `capi.syself.com/permanent-error`)',
  ),
  ProtectedDiskMissing: stalls(
    'The last reading of the hardware lacks a disk of `spec.protectedDisks`. Nothing is installed or wiped, and a running node shows it in the condition `ProtectedDisksPresent`',
    'Correct the list, or have the disk looked at',
  ),
  ProvisioningFailed: stalls(
    "CAPH recorded a fatal error. The message is CAPH's",
    'Fix the cause, and delete the Machine',
  ),
  RebootNotPossible: stalls(
    'A reboot was requested, with no SSH and no automatic reset in Robot',
    'Reboot by hand, and remove `capi.syself.com/reboot`',
  ),
  RebootTimedOut: stalls(
    "The server did not come up after the last reset, has no automatic reset or no rescue system, or lost its rescue system three times. The message says if it is shut off, or if Robot's firewall may be the cause",
    "Check its console and Robot's firewall. Raise `--reboot-timeout` for slow hardware. Then clear the error (remove `capi.syself.com/permanent-error`)",
  ),
  RemediationFailed: stalls(
    'The host was [quarantined](remediation.md#hosts-that-keep-failing) after a failed remediation',
    'Fix the server. Then clear the error (remove `capi.syself.com/permanent-error`)',
  ),
  RescueHostKeyMismatch: stalls(
    'What answers at the address has a host key that Robot does not report',
    'Find out which system answers there. The operator has sent it nothing. If it is the rescue system, [name its key](../how-to/add-servers.md#accept-a-rescue-host-key)',
  ),
  RescueHostKeyUnknown: stalls(
    'Robot reports no host key for the rescue system',
    'Check the fingerprint, and [name it](../how-to/add-servers.md#accept-a-rescue-host-key)',
  ),
  RescueKeyNotSet: stalls('The HetznerCluster has no `sshKeys.robotRescueSecretRef`', 'Set it'),
  RootDeviceHintsInvalid: stalls(
    'The hints are missing or ambiguous, name a missing or protected disk, or do not suit `swraid`',
    'Correct them from the disks that the message lists',
  ),
  ServerHasNoIPv4: stalls(
    'Robot lists no IPv4 address for the server',
    'Order one. Then clear the error (remove `capi.syself.com/permanent-error`)',
  ),
  ServerInUse: stalls(
    'A machine that does not hold this host has been provisioned on its server',
    '[Give it the host](../how-to/back-up-and-restore.md#keep-a-node-that-the-backup-does-not-know) with `capi.syself.com/keep-node=true`, or delete that Machine',
  ),
  ServesAnotherCluster: stalls(
    "The server's name in Robot, or a system on its disks, shows [a running node](../explanation/data-safety.md#another-clusters-server) that is not this host's",
    'If no cluster needs it, give the annotation that the message names. If the host is quarantined, clear the error (remove `capi.syself.com/permanent-error`)',
  ),
  SystemDiskReplaced: stalls(
    'A disk that the system was installed on is gone after a repair. If its RAID has survived and [could not be rebuilt](hosts.md#when-it-is-not-rebuilt), the node runs, and this shows in the condition `SystemDisksPresent`',
    '[Remove the cause, or reinstall](../how-to/swap-a-disk-or-nic.md#if-the-raid-was-not-rebuilt)',
  ),
  UplinkNotFound: stalls(
    "No interface in rescue has the server's address, so the VLAN has no parent",
    'Compare `hardwareDetails.nics` with Robot, and delete the Machine',
  ),
  VolumeGroupNameTaken: stalls(
    'A disk that stays has a volume group with the name of one to be installed',
    'Rename either group, or name that disk in `capi.syself.com/wipe-disk`. Then clear the error (remove `capi.syself.com/permanent-error`)',
  ),
  VSwitchChangeTimedOut: stalls(
    'Robot has not added or removed the server within 30 minutes',
    'Look in Robot for a member that is in process or has failed. Make the change there, or ask Hetzner',
  ),
  VSwitchIPChanged: stalls(
    '`spec.vSwitchIP` differs from the address that the server was installed with',
    'Set `spec.vSwitchIP` back, or replace the machine',
  ),
  VSwitchIPInvalid: stalls(
    "`spec.vSwitchIP` is not a host address of the cluster's ranges",
    'Correct `spec.vSwitchIP`',
  ),
  VSwitchIPTaken: stalls(
    'Another host holds the pinned address, or [keeps it](vswitch.md#address-records) after a failed clean-up',
    'Release that host or clear its error (remove `capi.syself.com/permanent-error`), or change `spec.vSwitchIP`',
  ),
  VSwitchMembershipFailed: stalls(
    'Robot reports the membership as `failed`',
    'Remove the server from the vSwitch in Robot and add it again, or ask Hetzner',
  ),
  VSwitchMembershipMissing: stalls('A provisioned server is not a member of the vSwitch', 'Add it in Robot'),
  VSwitchMembershipRefused: stalls(
    'Robot refused the membership. The message gives its code',
    "See [Robot's limits](vswitch.md#robots-limits)",
  ),
  WipeDiskFailed: stalls(
    '`capi.syself.com/wipe-disk` is empty, or has a name that fits no disk, several, or a protected one',
    'Correct or remove it',
  ),
  WipeDiskOutdated: stalls(
    '`capi.syself.com/wipe-disk` [may be older than the data](disks.md#what-a-confirmation-covers) on the disks that it names',
    'Remove it to keep the data, or give it the new value that the message names',
  ),
  NoRobotLogin: reports(
    'In the condition `ListedInRobot`: no active HetznerCluster in the namespace has `sshKeys.robotRescueSecretRef`, so there is no login to read a free host with',
    'Create the cluster',
  ),
  BootingInstalledSystem: waits('The installed system does not answer yet'),
  BootingRescue: waits('The server is booting the rescue system'),
  ChangingState: waits('The host is leaving a state in which it was ready'),
  HostInUse: waits('The host is being deleted, and its machine still exists', 'Delete the Machine'),
  HostKeyMismatch: waits('During the first boot, something answers with an unknown host key'),
  NamedByMachine: waits('A machine names the host or its server, and has yet to claim it'),
  NoFreeAddress: waits(
    'Every range of the vSwitch is full, or in conflict',
    'Add a [HetznerIPRange](vswitch.md#ranges), or release a host',
  ),
  RebuildingRAID: waits('A new disk is being [added to the RAID](hosts.md#raid-rebuild). The message has the progress'),
  RunningPreProvisionCommand: waits('`--pre-provision-command` is running'),
  ServiceMode: waits(
    '`spec.serviceMode` is set for a repair, so the operator sends nothing to the server',
    'Set `spec.serviceMode` to false when the repair is done',
  ),
  WaitingForAddress: waits("An earlier HetznerIPAddress for the host's address is still being deleted"),
  WaitingForCloudInit: waits('The first boot has not finished'),
  WaitingForFirstBoot: waits('A whole-disk image has yet to [show that it has booted](images.md#the-first-boot)'),
  WaitingForVSwitchMembership: waits('Robot is adding the server to the vSwitch, or removing it'),
});
