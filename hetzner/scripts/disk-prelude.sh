#!/bin/bash
# Comes before every script that reads or writes a rescue system's disks.
DISK_STATE=/run/capi-hetzner
PEEK_FOLDER=$DISK_STATE/peek

# Every disk that could be written to. An empty card reader or a management board's virtual drive has no size.
list_disks() {
  local name type size is_read_only
  lsblk --nodeps --noheadings --paths --bytes --output NAME,TYPE,SIZE,RO | while read -r name type size is_read_only; do
    if [[ $type == disk && $size != 0 && $is_read_only == 0 && $name != /dev/zram* ]]; then echo "$name"; fi
  done
}

# Sets `devices` to the disks with these WWNs or serial numbers, or fails before any is touched.
# Device names change between boots, so a disk is looked up by the script that uses it.
find_devices() {
  local wanted listing name type wwn serial found
  listing=$(lsblk --nodeps --noheadings --paths --raw --output NAME,TYPE,WWN,SERIAL)
  devices=()
  for wanted; do
    found=()
    while IFS=, read -r name type wwn serial; do
      if [[ $type == disk && (${wwn,,} == "${wanted,,}" || ${serial,,} == "${wanted,,}") ]]; then found+=("$name"); fi
    done <<<"${listing// /,}"
    ((${#found[@]} == 1)) || fail DiskNotFound "The server has no single disk with the WWN $wanted"
    devices+=("${found[0]}")
  done
}

# Takes a volume and its file system's type, and mounts it at PEEK_FOLDER.
# Even with ro and norecovery, a file system tidies itself up unless its device is read-only, as this loop device is.
mount_read_only() {
  local options=ro,loop
  case $2 in
    ext[34] | xfs) options+=,norecovery ;;
    btrfs) options+=,rescue=nologreplay,degraded,subvolid=5 ;;
  esac
  mount -o "$options" "$1" "$PEEK_FOLDER" 2>/dev/null
}

# Waits for whichever script has the disks, and brings back those that it hid. An installer inherits the lock.
take_disks() {
  mkdir -p "$PEEK_FOLDER"
  export LVM_SUPPRESS_FD_WARNINGS=1
  exec 8>>"$DISK_STATE/lock"
  flock --wait 20 8 || fail DisksBusy 'An install or a wipe is still running'
  udevadm settle --timeout=20 || true
  reveal_disks
}

# Stops the volumes and arrays that rescue has started, and fails if one of these disks is still in use.
# LVM's own tools are not used: they go by a group's name, and may mend its metadata.
stop_volumes() {
  local name type mount_point switch users
  for _ in 1 2 3 4 5; do
    umount "$PEEK_FOLDER" 2>/dev/null || true
    for switch in /sys/block/bcache*/bcache/stop /sys/fs/bcache/*/stop; do
      if [[ -e $switch ]]; then echo 1 >"$switch" || true; fi
    done
    dmsetup remove_all >/dev/null 2>&1 || true
    mdadm --stop --scan >/dev/null 2>&1 || true
    udevadm settle --timeout=20 || true
    users=$(lsblk --noheadings --paths --raw --output NAME,TYPE,MOUNTPOINT "$@" | while read -r name type mount_point; do
      if [[ -n $mount_point ]]; then umount --all-targets "$name" 2>/dev/null || true; fi
      if [[ -n $mount_point || ! $type =~ ^(disk|part)$ ]]; then echo "$name"; fi
    done)
    [[ -n $users ]] || return 0
    sleep 1
  done
  fail DiskInUse "The rescue system keeps ${users//$'\n'/ } in use"
}

# Its volumes must have been stopped.
wipe_disk() {
  local volumes volume
  volumes=$(lsblk --list --noheadings --paths --output NAME,TYPE "$1" | sed -nE 's/ +(disk|part)$//p' | tac)
  # Partitions first: their signatures would come back with the same partition table.
  for volume in $volumes; do wipefs --all --force "$volume" >/dev/null; done
  # Spinning disks cannot discard.
  blkdiscard --force "$1" 2>/dev/null || true
  # With --force, wipefs leaves the kernel with the old partitions.
  reread_partitions "$1"
}

reread_partitions() {
  udevadm settle --timeout=20 || true
  blockdev --rereadpt "$1" 2>/dev/null || true
}

# What a driver makes this disk from: a SCSI or virtio device, or an NVMe controller.
hardware_of() {
  local path
  for path in "/sys/block/${1#/dev/}"/device{,/device,/nvme*/device}; do
    if [[ -e $path/driver ]]; then readlink -f "$path"; fi
  done
}

# Takes every disk but these away from the kernel, so that no program can reach it, until `take_disks` or a reboot.
hide_other_disks() {
  local disk disks hardware driver needed visible
  mapfile -t disks < <(list_disks)
  stop_volumes "${disks[@]}"
  needed=$(for disk; do hardware_of "$disk"; done)
  echo "${#disks[@]}" >"$DISK_STATE/disk-count"
  for disk in "${disks[@]}"; do
    for hardware in $(hardware_of "$disk"); do
      if [[ ! -e $hardware/driver ]] || grep --quiet --line-regexp --fixed-strings "$hardware" <<<"$needed"; then continue; fi
      driver=$(readlink -f "$hardware/driver")
      echo "$driver ${hardware##*/}" >>"$DISK_STATE/hidden"
      echo "${hardware##*/}" >>"$driver/unbind" || true
    done
  done
  udevadm settle --timeout=20 || true
  visible=$(list_disks | sort)
  [[ $visible == "$(printf '%s\n' "$@" | sort)" ]] ||
    fail DiskNotHidden "The installer is to use $*, but would see ${visible//$'\n'/ }"
}

reveal_disks() {
  local driver hardware
  [[ -e $DISK_STATE/hidden ]] || return 0
  while read -r driver hardware; do
    [[ -e $driver/$hardware ]] || echo "$hardware" >>"$driver/bind" || true
  done <"$DISK_STATE/hidden"
  for _ in {1..30}; do
    if (($(list_disks | wc --lines) >= $(<"$DISK_STATE/disk-count"))); then
      udevadm settle --timeout=20 || true
      rm "$DISK_STATE/hidden"
      return
    fi
    udevadm settle --timeout=20 || true
    sleep 0.5
  done
  fail DiskNotFound 'A disk that was hidden from the installer has not come back'
}

# A daemon that an installer has left behind must not keep the lock.
give_up_disks() {
  flock --unlock 8
}
