#!/bin/bash
# Wipes each partition on the disks in NEW_WWNS that is a half-copied member of an array on those in KEPT_WWNS.
devices=()
take_disks
find_devices "${KEPT_WWNS[@]}"
kept=("${devices[@]}")
find_devices "${NEW_WWNS[@]}"
stop_volumes "${kept[@]}" "${devices[@]}"
kept_members=$(list_members "${kept[@]}")
list_members "${devices[@]}" | while read -r uuid partition; do
  if [[ $kept_members == *"$uuid "* ]] && is_half_copied_member "$partition"; then wipe_half_copies "$partition"; fi
done
if [[ -n $HOLD_ONLY_COPIES ]]; then
  for disk in "${devices[@]}"; do blank_unless_member "$disk"; done
fi
