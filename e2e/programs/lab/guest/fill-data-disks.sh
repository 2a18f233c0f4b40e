#!/bin/bash
# Usage: fill-data-disks.sh WWN WWN. Gives the first disk a volume group, and the second a physical volume in no group.
set -euo pipefail
udevadm settle
grouped=/dev/disk/by-id/wwn-$1 loose=/dev/disk/by-id/wwn-$2

pvcreate "$grouped" "$loose"
vgcreate data "$grouped"
lvcreate --name records --size 64M data
mkdir /tmp/records
head --bytes=1M /dev/urandom >/tmp/records/precious
mkfs.ext4 -q -d /tmp/records /dev/data/records
sync
