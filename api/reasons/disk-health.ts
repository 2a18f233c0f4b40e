import { reasonsOf, reports } from './declare.ts';

const SWAP = 'Have Hetzner [swap the disk](../how-to/swap-a-disk-or-nic.md) with that serial number';

export const DISK_HEALTH_REASONS = reasonsOf(['HetznerBareMetalHost'], {
  DiskFailing: reports('In the condition `DisksHealthy`: SMART has [a finding](disk-health.md#disks) on a disk', SWAP),
  DiskMissing: reports(
    'In the condition `DisksHealthy`: a disk has vanished, and no other has taken its place',
    `${SWAP}. If it was taken out for good, name it in \`capi.syself.com/removed-disks\``,
  ),
  RAIDDegraded: reports('In the condition `RAIDHealthy`: a member of an array has failed or is missing', SWAP),
  RAIDFailed: reports(
    'In the condition `RAIDHealthy`: an array is inactive, or has lost more members than it can spare',
    'See `mdadm --detail` on the node. If the system was on it, have the disks swapped and delete the Machine',
  ),
  RAIDRebuilding: reports(
    'In the condition `RAIDHealthy`: a member of an array is being filled, and gives no redundancy yet',
    'Take no other disk out until it is done',
  ),
  DisksUnreadable: reports(
    'In the conditions `DisksHealthy` and `RAIDHealthy`, which are `Unknown`: the last reading failed, or a disk did not answer',
    "The message gives the cause. Check that root can log in to the node with the machine's SSH key",
  ),
  SmartctlMissing: reports(
    'In the condition `DisksHealthy`, which is `Unknown`: the node has no `smartctl` 7.0 or later',
    'Install smartmontools on the node',
  ),
  DisksNotMonitored: reports(
    'In the conditions `DisksHealthy` and `RAIDHealthy`, which are `Unknown`, with no Event: the disks have not been read yet, or [cannot be](disk-health.md#what-is-unknown)',
    'The message gives the cause',
  ),
});
