#!/bin/bash
# Prints the size, the sector size and the partition table of the disks in WWNS.
devices=()
take_disks
find_devices "${WWNS[@]}"
for index in "${!WWNS[@]}"; do
  section "size ${WWNS[index]}"
  blockdev --getsize64 "${devices[index]}"
  blockdev --getss "${devices[index]}"
  section "table ${WWNS[index]}"
  sfdisk --json "${devices[index]}" 2>/dev/null || true
done
