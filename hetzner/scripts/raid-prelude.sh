#!/bin/bash
# Comes before every script that writes to the system's arrays.

# Prints nothing for a device that is no array's member.
array_uuid_of() {
  local facts
  facts=$(blkid --probe --output export "$1") || true
  if grep --quiet '^TYPE=linux_raid_member' <<<"$facts"; then sed -n 's/^UUID=//p' <<<"$facts"; fi
}

list_partitions() {
  lsblk --list --noheadings --paths --output NAME,TYPE "$@" | sed -nE 's/ +part$//p'
}

# Prints each member of an array on these disks, after the array's UUID.
list_members() {
  local partition uuid
  for partition in $(list_partitions "$@"); do
    uuid=$(array_uuid_of "$partition")
    if [[ -n $uuid ]]; then echo "$uuid $partition"; fi
  done
}

# Takes a member of an array that is stopped. Where mdadm gives no answer, it counts as whole, and so is not wiped.
is_half_copied_member() {
  [[ $(mdadm --examine "$1") == *'Recovery Offset'* ]]
}

# GRUB and the firmware would read a half-copied partition as if it were whole. Its array must have been stopped.
wipe_half_copies() {
  local partition
  # A disk that takes no more writes must not keep the node down.
  for partition; do wipefs --all "$partition" &>/dev/null || true; done
}

# Takes a disk that holds only what a rebuild has written. Once the node has run, its empty partitions may be somebody's
# data, and would stand in the way of the next try. A whole member stays: it may be the only current copy of its array.
blank_unless_member() {
  local partitions volume facts status
  partitions=$(list_partitions "$1") || return 0
  for volume in $partitions; do
    status=0
    facts=$(blkid --probe --output export "$volume") || status=$?
    [[ $status == [02] && $facts != *TYPE=linux_raid_member* ]] || return 0
  done
  for volume in $partitions "$1"; do wipefs --all --force "$volume" &>/dev/null || true; done
  reread_partitions "$1"
}
