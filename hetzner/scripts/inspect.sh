#!/bin/bash
# Prints what the hardware tools say. The operator does the parsing.
take_disks
# Just after the boot, udev may not have named the disks yet. Some never get a WWN.
for _ in 1 2 3 4 5; do
  [[ $(lsblk --nodeps --noheadings --raw --bytes --output TYPE,SIZE,WWN)$'\n' =~ disk\ [1-9][0-9]*\ $'\n' ]] || break
  sleep 1
done
section memory
grep '^MemTotal:' /proc/meminfo
section cpu
lscpu --json
section disks
lsblk --json --nodeps --bytes --output NAME,TYPE,SIZE,WWN,SERIAL,VENDOR,MODEL,HCTL,ROTA
section nvidia
lspci -mm -d 10de: 2>/dev/null || true
section addresses
ip -json address show
for device in /sys/class/net/*/device; do
  name=$(basename "${device%/device}")
  section "speed $name"
  cat "/sys/class/net/$name/speed" 2>/dev/null || true
  section "model $name"
  lspci -mm -s "$(basename "$(readlink -f "$device")")" 2>/dev/null || true
done
