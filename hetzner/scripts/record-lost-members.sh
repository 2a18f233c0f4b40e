#!/bin/bash
# Writes once to each array that lies on the disks in KEPT_WWNS alone, so that its superblock stops expecting a lost member.
# A dying disk drops out of the busy root array first. Debian's initramfs then starts that one at once, and nothing ever
# starts the others, so the node would end in emergency mode.
devices=()
take_disks
find_devices "${KEPT_WWNS[@]}"
stop_volumes "${devices[@]}"
mapfile -t disks < <(list_disks)
all_members=$(list_members "${disks[@]}" | sort)
kept_members=$(list_members "${devices[@]}" | sort)
count=0
for uuid in $(cut --delimiter=' ' --fields=1 <<<"$kept_members" | uniq); do
  [[ $(grep "^$uuid " <<<"$all_members") == "$(grep "^$uuid " <<<"$kept_members")" ]] || continue
  mapfile -t members < <(sed -n "s/^$uuid //p" <<<"$kept_members")
  count=$((count + 1))
  array=/dev/md$((200 + count))
  mdadm --assemble --run "$array" "${members[@]}" || continue
  dd if="$array" of="$array" bs=4096 count=1 conv=nocreat,notrunc,fsync status=none || true
done
stop_volumes "${devices[@]}"
