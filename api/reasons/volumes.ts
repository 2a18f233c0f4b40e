import { reasonsOf, stalls, waits, waitsThenStalls } from './declare.ts';

export const VOLUME_REASONS = [
  reasonsOf(['HetznerCluster'], {
    VolumesOrphaned: stalls(
      'In `VolumesReady`: volumes of the cluster have no PersistentVolume. They are billed, and count towards its limits',
      'Create their PersistentVolumes again, or delete them at Hetzner',
    ),
    ExternalVolumeControllerRunning: waits(
      "In `VolumesReady`: Hetzner's CSI controller has a pod that has started and not ended, so no volume is touched",
      'Scale its Deployment to 0 replicas',
    ),
  }),
  reasonsOf(['PersistentVolumeClaim'], {
    NodeCannotHaveVolumes: stalls(
      "The pod's node is a dedicated server, is in another location than the volume, or is no machine of the cluster",
      "Keep the pod on cloud servers in the volume's location",
    ),
    PersistentVolumeMissing: stalls(
      'A VolumeAttachment names a PersistentVolume that is gone, or is being deleted',
      'Do as the message says',
    ),
    StorageClassInvalid: stalls(
      "The claim's StorageClass is missing, or has a parameter that is invalid or reserved, or that would leave the volume unencrypted",
      'Create the class again as the message says',
    ),
    VolumeAttachedElsewhere: waitsThenStalls(
      'Another server has the volume. It stalls if no VolumeAttachment accounts for that',
      'Unmount the volume there, and detach it at Hetzner',
    ),
    VolumeDeletionHeld: stalls(
      'A released PersistentVolume was never seen bound, has shared its volume with another, or its volume is still attached. The data stays',
      'Run one of the commands in the message',
    ),
    VolumeLimitReached: stalls(
      'The cluster has reached `maxCount` or `maxTotalGB` of `cloudProvider.volumes`',
      'Delete other volumes, or have the administrator raise the limit',
    ),
    VolumeMissing: stalls(
      'The volume of a PersistentVolume was deleted at Hetzner',
      'Delete the claim, and restore its data from a backup',
    ),
    VolumeNotAllowed: stalls(
      "A PersistentVolume names a volume that is not this cluster's",
      'Have the administrator add it to `cloudProvider.volumes.allowed`',
    ),
    VolumeNotAvailable: stalls(
      'Hetzner has not finished creating the volume in ten minutes',
      'Delete the volume at Hetzner, and another is created',
    ),
    VolumeRequestUnsupported: stalls(
      'The claim asks for several nodes at once, a snapshot, a clone, a selector, an attributes class or over 10 TiB',
      'Create the claim again without that',
    ),
    WaitingForNodeServer: waits(
      "The node's machine is missing, paused or being deleted, or Hetzner does not list its server",
    ),
  }),
] as const;
