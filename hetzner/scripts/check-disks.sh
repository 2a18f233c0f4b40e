#!/bin/bash
# Reports, and changes nothing: the health and contents of the disks in WWNS, and systems on the other disks.
devices=()
take_disks
find_devices "${WWNS[@]}"

file_systems_on() {
  lsblk --list --noheadings --paths --output NAME,FSTYPE "$1"
}

holds_linux() {
  local folder path result=1
  folder=$(mktemp --directory)
  mount -o ro,loop,norecovery "$1" "$folder" 2>/dev/null || return 1
  for path in etc/os-release boot/grub boot/grub2 grub grub2; do
    if [[ -e $folder/$path || -L $folder/$path ]]; then result=0; fi
  done
  umount "$folder"
  return $result
}

for index in "${!WWNS[@]}"; do
  section "health ${WWNS[index]}"
  smartctl --health "${devices[index]}" 2>&1 || true
  section "contents ${WWNS[index]}"
  file_systems_on "${devices[index]}"
done

section other-systems
while read -r disk type wwn; do
  [[ $type == disk && " ${devices[*]} " != *" $disk "* ]] || continue
  while read -r volume file_system; do
    if [[ $file_system =~ ^(ext[34]|xfs|btrfs)$ ]] && holds_linux "$volume"; then echo "${wwn:-$disk}"; fi
  done < <(file_systems_on "$disk")
done < <(lsblk --nodeps --noheadings --paths --output NAME,TYPE,WWN)
