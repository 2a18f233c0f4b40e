#!/bin/bash
# Wipes each partition on the disks in NEW_WWNS that is a half-copied member of an array on those in KEPT_WWNS.
# GRUB and the firmware would read it as if it were whole.
devices=()
take_disks
find_devices "${KEPT_WWNS[@]}"
kept=("${devices[@]}")
find_devices "${NEW_WWNS[@]}"
stop_volumes "${kept[@]}" "${devices[@]}"
kept_members=$(list_members "${kept[@]}")
list_members "${devices[@]}" | while read -r uuid partition; do
  [[ $kept_members == *"$uuid "* && $(mdadm --examine "$partition") == *'Recovery Offset'* ]] || continue
  # A disk that takes no more writes must not keep the node down.
  wipefs --all "$partition" &>/dev/null || true
done
