#!/bin/bash
# Comes before every script that writes to the system's arrays.

# Prints nothing for a device that is no array's member.
array_uuid_of() {
  local facts
  facts=$(blkid --probe --output export "$1") || true
  if grep --quiet '^TYPE=linux_raid_member' <<<"$facts"; then sed -n 's/^UUID=//p' <<<"$facts"; fi
}

# Prints each member of an array on these disks, after the array's UUID.
list_members() {
  local partition uuid
  for partition in $(lsblk --list --noheadings --paths --output NAME,TYPE "$@" | sed -nE 's/ +part$//p'); do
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
