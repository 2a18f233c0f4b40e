#!/bin/bash
# Comes before the scripts that check and write a whole-disk image. FILE is the download, and the rest lies beside it.
# shellcheck disable=SC2034 # Those scripts read what these functions set.
MIB=$((1024 * 1024))
CONFIG_DRIVE_BYTES=$((16 * MIB))
MBR_REACH=$((2 * MIB * MIB))
HEAD=$FILE.head QCOW2=$FILE.qcow2 SIZE=$FILE.size TABLE=$FILE.table
reporter=''
trap stop_reporting EXIT

unsuitable() {
  fail DiskImageUnsuitable "The image $1"
}

stop_reporting() {
  if [[ -n $reporter ]]; then kill "$reporter" && wait "$reporter"; fi 2>/dev/null || true
  reporter=''
  rm -f /root/output.json
}

# Shows this text on the host until the next call, with what the command that follows it prints.
report() {
  stop_reporting
  while true; do
    printf '{"message": "%s%s"}' "$1" "$("${@:2}" 2>/dev/null)" >/root/output.json
    sleep 1
  done 8>&- &
  reporter=$!
}

# Of the download, which `unpack` reads through descriptor 3.
share_read() {
  echo ", $(($(sed -n 's/^pos:\s*//p' /proc/self/fdinfo/3) * 100 / $(stat --format=%s "$FILE")))%"
}

magic_of() {
  od --address-radix=n --format=x1 --read-bytes=4 "$1" | tr -d ' '
}

# A registry's layer has no name to go by.
unpack() {
  case $(magic_of "$FILE") in
    1f8b*) gzip --decompress ;;
    fd377a58) xz --decompress --threads=0 ;;
    28b52ffd | 5?2a4d18) zstd --decompress --long=31 ;;
    425a68*) bzip2 --decompress ;;
    *) cat ;;
  esac
}

# Sets `device`. A cloud server's disk has a fixed name.
find_disk() {
  local devices=("/dev/$DISK_NAME")
  [[ -n $DISK_NAME ]] || find_devices "$DISK_WWN"
  device=${devices[0]}
}

# Makes TABLE, an empty file of the disk's size with the partition table that the disk is to get.
# Sets `seed_offset` and `seed_bytes` to the partition for the bootstrap data. The functions below read its locals.
plan_partitions() {
  local disk_bytes needed partitions
  [[ $(blockdev --getss "$device") == 512 ]] || unsuitable 'needs a disk with sectors of 512 bytes'
  disk_bytes=$(blockdev --getsize64 "$device")
  needed=$(($(<"$SIZE") + CONFIG_DRIVE_BYTES + 3 * MIB))
  ((needed <= disk_bytes)) || unsuitable "needs $((needed / MIB)) MiB, and the disk has $((disk_bytes / MIB)) MiB"
  cp "$HEAD" "$TABLE"
  truncate --size="$disk_bytes" "$TABLE"
  partitions=$(sfdisk --dump "$TABLE" 2>/dev/null) || unsuitable 'has no partition table, so it is no whole-disk image'
  check_firmware
  if [[ $SEED == oem ]]; then find_oem_partition; else add_config_drive; fi
}

check_firmware() {
  if [[ -d /sys/firmware/efi ]]; then
    grep -qE 'type=(C12A7328-F81F-11D2-BA4B-00A0C93EC93B|ef)(,|$)' <<<"$partitions" ||
      unsuitable 'has no EFI system partition, and the server boots by UEFI'
  elif cmp --quiet --bytes=440 "$HEAD" /dev/zero; then
    unsuitable 'has no boot code in its first sector, and the server boots by BIOS'
  fi
}

find_oem_partition() {
  local line='start= *([0-9]+), size= *([0-9]+),[^'$'\n'']*name="OEM"'
  [[ $partitions =~ $line ]] || unsuitable 'has no partition OEM, which is where Flatcar looks for Ignition data'
  seed_offset=$((BASH_REMATCH[1] * 512)) seed_bytes=$((BASH_REMATCH[2] * 512))
}

end_of_last_partition() {
  local start size end=0
  while read -r start size; do
    if ((start + size > end)); then end=$((start + size)); fi
  done < <(sed -nE 's/.*start= *([0-9]+), size= *([0-9]+).*/\1 \2/p' <<<"$partitions")
  echo $((end * 512))
}

add_config_drive() {
  local end=$disk_bytes kind='type=e' problem
  if grep -qx 'label: gpt' <<<"$partitions"; then
    kind='type=EBD0A0A2-B9E5-4433-87C0-68B6B72699C7, name=cidata'
    sfdisk --quiet --relocate gpt-bak-std "$TABLE" 2>/dev/null
  elif ((end > MBR_REACH)); then
    end=$MBR_REACH
  fi
  seed_bytes=$CONFIG_DRIVE_BYTES
  seed_offset=$(((end / MIB - 1) * MIB - seed_bytes))
  if [[ $SEED == drive-next ]]; then seed_offset=$((($(end_of_last_partition) + MIB - 1) / MIB * MIB)); fi
  problem=$(sfdisk --quiet --append --wipe=never "$TABLE" 2>&1 <<<"start=$((seed_offset / 512)), size=$((seed_bytes / 512)), $kind") ||
    unsuitable "has no room in its partition table for the config drive: $problem"
  # sfdisk clears the boot flag of GPT's protective MBR, which some firmware wants.
  dd if="$HEAD" of="$TABLE" bs=1 skip=446 seek=446 count=1 conv=notrunc status=none
}
