import { reasonsOf, reports, stalls, waits } from './declare.ts';

export const REASONS_OF_SEVERAL_KINDS = [
  reasonsOf(['HetznerCluster', 'HCloudMachine'], {
    SSHKeyNotFound: stalls(
      'The Cloud project lacks a wanted key, or has it with another fingerprint. Or `diskImage` or `imageURL` is set, and the cluster has no `sshKeys.robotRescueSecretRef`',
      "Upload the key, or correct the HetznerCluster's `sshKeys`. For a machine's own `sshKeys`, roll out a corrected machine",
    ),
    HCloudChangeFailed: waits('A change at Hetzner has failed, and is tried again'),
  }),
  reasonsOf(['HetznerCluster', 'HCloudMachine', 'HCloudRemediation'], {
    WrongProject: stalls(
      "The token has changed and its project has nothing of the cluster's, or a resource is missing and so are all of the cluster's servers",
      "Use a token of the cluster's project. If they are really gone, remove the annotation `capi.syself.com/token-digest`, and delete the Machines that have no server",
    ),
  }),
  reasonsOf(['HCloudMachine', 'HCloudMachineTemplate'], {
    ServerTypeNotFound: stalls(
      '`type` is unknown, no type meets `typeRequirements`, or none is offered in the location. An unknown one of `fallbackTypes` stalls only a template',
      'Roll out a machine with another type or failure domain',
    ),
    ServerTypeDeprecated: reports(
      'In the condition `ServerTypeCurrent`: Hetzner will [retire the type](cloud-machines.md#types-that-hetzner-retires) in that location',
      'Roll out machines of another type',
    ),
  }),
  reasonsOf(['HCloudMachineTemplate', 'HetznerBareMetalMachineTemplate'], {
    PoolCannotGrow: reports(
      'In the condition `CapacityAvailable`: a machine of each of its pools gets no server, so it [reports a capacity of zero](cloud-machines.md#a-pool-that-cannot-grow)',
      'Read the reason of the machine that the message names',
    ),
  }),
  reasonsOf(['HCloudMachine', 'HetznerBareMetalMachine'], {
    InstallImageInvalid: stalls(
      'The image [has neither TLS nor a checksum](images.md#downloads). Or the named field of `installImage` is not one plain word, or breaks [a rule of `installimage`](disks.md#layouts-that-are-refused)',
      'Roll out a corrected machine',
    ),
    KubeletVersionMismatch: reports(
      "In the condition `KubeletVersionMatches`, and as an Event: the Node's kubelet is not of the Machine's `spec.version`",
      'Roll out machines whose image or bootstrap data installs that version. The present templates take it from `version`',
    ),
  }),
  reasonsOf(['HCloudMachine', 'HetznerBareMetalHost'], {
    CommandNotFound: stalls(
      'The file of `imageURLCommand` or `--pre-provision-command` is missing or over 32 MiB',
      "Mount it in the operator's pod; an image command goes in `--command-folder`",
    ),
    DiskImageUnsuitable: stalls(
      'The whole-disk image is damaged, does not fit the disk, or [cannot boot or be configured on the server](images.md#what-is-refused)',
      'Roll out a machine with another image or server',
    ),
    DisksBusy: stalls('An earlier install or wipe still runs in the rescue system', 'It clears when that ends'),
    HostOutputTooLong: stalls(
      'The rescue system printed more than 1 MiB',
      'Log in and find what prints. It is tried again every minute',
    ),
    ImageCommandFailed: stalls(
      'The image command exited non-zero, or did not end with `IMAGE_URL_DONE`',
      'Correct it, and delete the Machine',
    ),
    ImageDigestMismatch: stalls(
      'The image does not have the digest of `sha256` or of its manifest',
      'Publish the right file, or roll out a corrected machine',
    ),
    ImageDownloadFailed: stalls(
      'The server could not fetch the image, or the registry refused the login',
      'Check `OCI_REGISTRY_AUTH_TOKEN` and `OCI_REGISTRY_HOSTS`. For another URL, roll out a corrected machine',
    ),
    ImageNotFound: stalls(
      "No Cloud image fits `imageName` and the type's architecture. Or the rescue system has no file at `image.path`, and the message names similar ones",
      'Create the image, or roll out a corrected machine',
    ),
    InstallTimedOut: stalls(
      'The download or the install outlasted `--install-timeout`',
      'Raise the flag or fix the cause, and delete the Machine',
    ),
    ScriptFailed: stalls(
      'A script failed in the rescue system. The message quotes its last lines',
      'Fix the cause there, or delete the Machine',
    ),
    ServerNotFound: stalls(
      'The project or the Robot account has no such server: it is gone, or the credentials or `serverID` are wrong',
      'Correct the credentials, or delete the Machine. For a wrong `serverID`, create another host. If the host is quarantined, clear the error (remove `capi.syself.com/permanent-error`)',
    ),
    RescueSystemUnreachable: waits('The rescue system has gone silent, for less than `--reboot-timeout`'),
    DownloadingImage: waits('The server is fetching and checking the image'),
    Installing: waits('The system is being written'),
  }),
  reasonsOf(['HetznerBareMetalHost', 'HetznerBareMetalMachine'], {
    MaintenanceMode: stalls(
      'The host is in maintenance, so it is not claimed, rebooted, wiped or installed',
      'Set `spec.maintenanceMode` to false, or delete the Machine',
    ),
  }),
  reasonsOf(['HetznerBareMetalMachine', 'HetznerIPAddress'], {
    HostNotFound: waits(
      'The host that it names does not exist',
      'If `clusterctl move` is under way, finish it. Otherwise delete the Machine, or delete the HetznerIPAddress once no server has the address',
    ),
    WaitingForHost: waits('The host has yet to take up the claim or the address'),
  }),
  reasonsOf(['HetznerCluster', 'HetznerBareMetalHost'], {
    VSwitchCancelled: stalls(
      'The vSwitch is cancelled',
      'Withdraw the cancellation in Robot, or create the cluster again on another',
    ),
    VSwitchNotFound: stalls(
      'The Robot account has no vSwitch of that ID',
      'Correct the credentials, or create the cluster again with the right `vSwitch.id`',
    ),
    WaitingForVSwitch: waits("The cluster's vSwitch, or its cloud network, is not known yet"),
  }),
  reasonsOf(['HetznerBareMetalHost', 'HCloudRemediation', 'HetznerBareMetalRemediation'], {
    Rebooting: waits('A requested reboot is under way'),
  }),
] as const;
