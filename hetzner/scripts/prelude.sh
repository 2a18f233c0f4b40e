#!/bin/bash
# Comes before every script.
set -euo pipefail
export LC_ALL=C

# Starts a named part of the output.
section() {
  printf '\n@@ %s\n' "$1"
}

# Ends the script with a reason that the operator knows, and a message for the user.
fail() {
  section failure
  # Only the end of a job's log is read, and the reason must be within it.
  printf '%s %s\n' "$1" "${2:0:8192}"
  exit 1
}

# Device names change between boots, so a disk is looked up by the script that uses it.
device_of() {
  local name type wwn found=()
  while read -r name type wwn; do
    if [[ $type == disk && ${wwn,,} == "${1,,}" ]]; then found+=("$name"); fi
  done < <(lsblk --nodeps --noheadings --paths --output NAME,TYPE,WWN)
  ((${#found[@]} == 1)) && echo "${found[0]}"
}

# Sets `devices` to the disks with these WWNs, or fails before any is touched.
find_devices() {
  local wwn device
  devices=()
  for wwn; do
    device=$(device_of "$wwn") || fail DiskNotFound "The server has no single disk with the WWN $wwn"
    devices+=("$device")
  done
}
