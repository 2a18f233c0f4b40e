#!/bin/bash
# Fetches a whole-disk image, and makes sure that it can be unpacked, fits the disk and can boot. It writes to no disk.
# The operator gives it find-image.sh as the function fetch_image.
QCOW2_MAGIC=514649fb

downloaded() {
  echo ", $(($(stat --format=%s "$FILE") / MIB)) MiB"
}

# qemu-img must be able to seek, so a compressed one is unpacked into memory.
measure_qcow2() {
  local facts
  if [[ $(magic_of "$FILE") == "$QCOW2_MAGIC" ]]; then
    ln "$FILE" "$QCOW2"
  else
    unpack <&3 | dd of="$QCOW2" bs=1M conv=sparse status=none || unsuitable 'is damaged, or too large for the memory'
  fi
  facts=$(qemu-img info -f qcow2 "$QCOW2" 2>&1) || unsuitable "is no sound qcow2 file: $facts"
  if grep -qE '^ *(backing file|data file|encrypted):' <<<"$facts"; then
    unsuitable 'is encrypted or needs another file: flatten it with qemu-img convert'
  fi
  qemu-img check -q -f qcow2 "$QCOW2" 2>/dev/null || (($? == 3)) || unsuitable 'is a damaged qcow2 file'
  sed -n 's/^virtual size:.*(\([0-9]*\) bytes)$/\1/p' <<<"$facts" >"$SIZE"
  qemu-img dd -f qcow2 -O raw bs=1M count=1 if="$QCOW2" of="$HEAD"
}

rm -f "$FILE"*
report downloading downloaded
fetch_image

exec 3<"$FILE"
report checking share_read
{ unpack <"$FILE" || true; } 2>/dev/null | head --bytes="$MIB" >"$HEAD"
if [[ $(magic_of "$HEAD") == "$QCOW2_MAGIC" ]]; then
  measure_qcow2
else
  unpack <&3 | wc --bytes >"$SIZE" || unsuitable 'is damaged, and cannot be unpacked'
fi
find_disk
plan_partitions
