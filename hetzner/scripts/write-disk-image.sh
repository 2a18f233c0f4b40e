#!/bin/bash
# Writes a checked whole-disk image, and the files for its first boot. The partition table comes last, so an install
# that is cut short leaves a blank disk, and a disk with partitions has the whole system and our marker file.
# shellcheck disable=SC2154 # The prelude sets them.

# Takes a device or file, and the options that find a file system in it.
add_seed_files() {
  local index
  mkdir -p seed
  mount -o "$2" "$1" seed
  for index in "${!SEED_NAMES[@]}"; do
    (umask 077 && printf '%s' "${SEED_TEXTS[index]}" >"seed/${SEED_NAMES[index]}")
  done
  umount seed
}

# Takes an offset in bytes, which holds for the input too.
copy_from() {
  dd of="$device" bs=1M skip="$1" seek="$1" iflag=fullblock,skip_bytes oflag=seek_bytes conv=notrunc,fsync status=none "${@:2}"
}

write_all_but_head() {
  if [[ -e $QCOW2 ]]; then
    report writing true
    qemu-img convert -n --image-opts "driver=raw,offset=$MIB,file.driver=qcow2,file.file.filename=$QCOW2" \
      --target-image-opts "driver=raw,offset=$MIB,file.filename=$device"
  else
    exec 3<"$FILE"
    report writing share_read
    unpack <&3 | copy_from "$MIB"
  fi
}

take_disks
find_disk
plan_partitions
if [[ $SEED != oem ]]; then
  rm -f config-drive
  mkfs.vfat -C -n CIDATA config-drive $((seed_bytes / 1024)) >/dev/null
  add_seed_files config-drive loop
fi

stop_volumes "$device"
wipe_disk "$device"
write_all_but_head
if [[ $SEED != oem ]]; then
  dd if=config-drive of="$device" bs=1M seek="$seed_offset" oflag=seek_bytes conv=notrunc,fsync status=none
  # GPT keeps a second table in the last sectors.
  copy_from $(($(blockdev --getsize64 "$device") - MIB)) <"$TABLE"
else
  add_seed_files "$device" "loop,offset=$seed_offset,sizelimit=$seed_bytes"
fi
copy_from 0 count=1 <"$TABLE"
reread_partitions "$device"
give_up_disks
