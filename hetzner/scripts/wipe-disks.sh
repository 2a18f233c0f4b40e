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
for device in "${devices[@]}"; do wipe_disk "$device"; done
