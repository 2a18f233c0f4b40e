#!/bin/bash
# Prints the state of the arrays, and what SMART says of each local disk. It changes nothing, and ends within a minute
# even if a disk hangs. The operator does the parsing.
sections=() outputs=()

# Asks in the background, so that a disk that hangs delays no other. The arguments are a section and a command.
ask() {
  local output
  exec {output}< <(
    exec 2>/dev/null
    "${@:2}" || (($? != 127)) || echo not-installed
  )
  sections+=("$1") outputs+=("$output")
}

smartctl=(timeout --signal=KILL "$PATIENCE_SECONDS" smartctl --json=c --info --health --attributes)
if [[ -n $IS_RESCUE ]]; then udevadm settle --timeout=10 || true; else smartctl+=(--nocheck=standby); fi

section arrays
# It is absent until the md driver is loaded.
cat /proc/mdstat 2>/dev/null || true

listing=$(lsblk --nodeps --noheadings --raw --bytes --output NAME,TYPE,SIZE,TRAN,VENDOR,WWN,SERIAL,MODEL)
section disks
while read -r line; do
  IFS=, read -r name type size transport vendor _ <<<"${line// /,}"
  # A node also has its pods' volumes, over iSCSI or as RBD and NBD devices.
  [[ $type == disk && $size != 0 && $transport != iscsi && $name =~ ^(sd|vd|nvme) ]] || continue
  echo "$line"
  case $name:$vendor in
    # Left to find out the type itself, smartctl may wake the disk.
    sd*:ATA*) options=(--device=sat) ;;
    sd*) options=(--log=defects) ;;
    *) options=() ;;
  esac
  # No signal ends a process that waits for a dead disk. The lock keeps such processes from piling up.
  ask "smart $name" flock --nonblock "/sys/block/$name" "${smartctl[@]}" "${options[@]}" "/dev/$name"
done <<<"$listing"

while read -r device _ type _; do
  if [[ $type == *megaraid,* ]]; then ask "controller $device $type" "${smartctl[@]}" "--device=$type" "$device"; fi
done < <(timeout --signal=KILL 10 smartctl --scan 2>/dev/null)

deadline=$((SECONDS + PATIENCE_SECONDS + 1))
for index in "${!sections[@]}"; do
  read -r -N 65536 -t "$((deadline > SECONDS ? deadline - SECONDS : 0)).1" -u "${outputs[index]}" answer || true
  section "${sections[index]}"
  echo "$answer"
done
