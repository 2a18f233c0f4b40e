#!/bin/bash
devices=()
find_devices "${WWNS[@]}"
# Rescue starts the volume groups and arrays that it finds, and those hold their disks open.
vgchange --activate n >/dev/null 2>&1 || true
mdadm --stop --scan >/dev/null 2>&1 || true
for device in "${devices[@]}"; do
  # Partitions first: their signatures would come back with the same partition table.
  for volume in $(lsblk --list --noheadings --paths --output NAME "$device" | tac); do
    wipefs --all --force "$volume" >/dev/null
  done
  # Spinning disks cannot discard.
  blkdiscard --force "$device" 2>/dev/null || true
done
