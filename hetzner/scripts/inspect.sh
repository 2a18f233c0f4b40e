#!/bin/bash
# Prints what the hardware tools say. The operator does the parsing.
section memory
grep '^MemTotal:' /proc/meminfo
section cpu
lscpu --json
section disks
lsblk --json --nodeps --bytes --output NAME,TYPE,SIZE,WWN,SERIAL,VENDOR,MODEL,HCTL,ROTA
section addresses
ip -json address show
for device in /sys/class/net/*/device; do
  name=$(basename "${device%/device}")
  section "speed $name"
  cat "/sys/class/net/$name/speed" 2>/dev/null || true
  section "model $name"
  lspci -mm -s "$(basename "$(readlink -f "$device")")" 2>/dev/null || true
done
