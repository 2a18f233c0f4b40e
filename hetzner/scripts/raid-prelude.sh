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
