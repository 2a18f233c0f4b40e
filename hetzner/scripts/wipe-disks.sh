#!/bin/bash
# Wipes the disks in WWNS, or with IS_ALL every other disk, whatever it is called.
devices=()
take_disks
find_devices "${WWNS[@]}"
if [[ -n $IS_ALL ]]; then
  spared=$(printf '%s\n' "${devices[@]}")
  mapfile -t devices < <(list_disks | grep --invert-match --line-regexp --fixed-strings "$spared")
fi
((${#devices[@]} > 0)) || exit 0
stop_volumes "${devices[@]}"
for device in "${devices[@]}"; do
  volumes=$(lsblk --list --noheadings --paths --output NAME,TYPE "$device" | sed -nE 's/ +(disk|part)$//p' | tac)
  # Partitions first: their signatures would come back with the same partition table.
  for volume in $volumes; do wipefs --all --force "$volume" >/dev/null; done
  # Spinning disks cannot discard.
  blkdiscard --force "$device" 2>/dev/null || true
  # With --force, wipefs leaves the kernel with the old partitions.
  udevadm settle --timeout=20 || true
  blockdev --rereadpt "$device" 2>/dev/null || true
done
