#!/bin/bash
# Adds the disks in NEW_WWNS to the arrays on those in KEPT_WWNS, and gives them the boot loader of the first kept disk.
# It may be killed and run again. Nothing from the node's disks is executed, so the boot loader is copied as bytes.
devices=()
declare -A array_of=()
being_copied=
# A hard disk of 24 TB copies one percent within this time even at 12 MB/s.
LONGEST_STANDSTILL_SECONDS=$((6 * 3600))

report() {
  printf '{"message": "%s"}' "$1" >/root/output.json.new
  mv /root/output.json.new /root/output.json
}

partition_of() {
  if [[ $1 == *[0-9] ]]; then echo "$1p$2"; else echo "$1$2"; fi
}

# Takes a partition's number. Any one of the kept disks may have been taken out of that array by hand.
array_uuid_at() {
  local disk uuid
  for disk in "${kept[@]}"; do
    uuid=$(array_uuid_of "$(partition_of "$disk" "$1")")
    if [[ -n $uuid ]]; then echo "$uuid" && return; fi
  done
}

# Takes what `mdadm --detail` prints, and a partition. Prints its state there, or nothing if the array runs without it.
state_in() {
  sed -nE "s|^ +[0-9]+ +[0-9]+ +[0-9]+ +[0-9-]+ +(.*[^ ]) +$2\$|\\1|p" <<<"$1"
}

# Takes a partition and its number. Where mdadm gives no answer, the partition counts as whole, and so is not wiped.
is_half_copied() {
  local detail
  if [[ -n ${array_of[$2]:-} ]]; then
    detail=$(mdadm --detail "${array_of[$2]}") && [[ $(state_in "$detail" "$1") != active\ sync* ]]
  else
    [[ $1 == "$being_copied" ]] || is_half_copied_member "$1"
  fi
}

# Ends the job, and leaves no half-copied partition behind.
give_up() {
  local number disk partition spoiled=()
  for disk in "${new[@]}"; do
    for number in "${PARTITIONS[@]}"; do
      partition=$(partition_of "$disk" "$number")
      if is_half_copied "$partition" "$number" 2>/dev/null; then spoiled+=("$partition"); fi
    done
  done
  stop_volumes "${kept[@]}" "${new[@]}"
  wipe_half_copies "${spoiled[@]}"
  for disk in "${new[@]}"; do blank_unless_member "$disk"; done
  fail RebuildFailed "$1"
}

# Runs a command that must succeed.
must() {
  local output
  output=$("$@" 2>&1) || give_up "$1 failed: $(tail --lines=3 <<<"$output")"
}

# A disk that has a member already keeps its table: it may hold the only current copy of that array.
write_tables() {
  local index
  for index in "${!new[@]}"; do
    [[ -z $(list_members "${new[index]}") ]] || continue
    must sfdisk --quiet --force --no-reread --wipe=always --wipe-partitions=always "${new[index]}" <<<"${TABLES[index]}"
    reread_partitions "${new[index]}"
  done
  udevadm settle --timeout=20 || true
}

# Takes a partition's number. mdadm sees all members, and so picks the current ones itself.
join_array() {
  local uuid array=/dev/md$((200 + $1)) members disk partition
  uuid=$(array_uuid_at "$1")
  mapfile -t members < <(sed -n "s/^$uuid //p" <<<"$all_members")
  must mdadm --assemble --run "$array" "${members[@]}"
  array_of[$1]=$array
  # Debian starts an array read-only until its first write, and a copy that was interrupted would wait for that.
  mdadm --readwrite "$array" 2>/dev/null || true
  # The kernel's default limit spares other users of the disks, and there are none.
  { echo 10000000 >"/sys/block/${array#/dev/}/md/sync_speed_max"; } 2>/dev/null || true
  for disk in "${new[@]}"; do
    partition=$(partition_of "$disk" "$1")
    [[ -n $(state_in "$(mdadm --detail "$array")" "$partition") ]] || must mdadm "$array" --add "$partition"
  done
}

# Takes a partition's number, and its place among the arrays for the progress message.
wait_for_copy() {
  local detail disk state is_done percent last='' since=$SECONDS
  for (( ; ; )); do
    detail=$(mdadm --detail "${array_of[$1]}") || true
    is_done=yes
    for disk in "${new[@]}"; do
      state=$(state_in "$detail" "$(partition_of "$disk" "$1")")
      [[ $state == active\ sync* || $state == spare* ]] || give_up "The new disk failed while partition $1 was copied"
      [[ $state == active\ sync* ]] || is_done=
    done
    [[ -z $is_done ]] || return 0
    percent=$(sed -nE 's/^ *Rebuild Status : ([0-9]+)%.*/\1/p' <<<"$detail")
    [[ $percent == "$last" ]] || since=$SECONDS
    last=$percent
    report "$2, ${percent:-0}% copied"
    if [[ -z $percent ]] && ((SECONDS - since > 60)); then
      give_up "The kernel has stopped copying partition $1: a remaining disk may be unreadable"
    fi
    ((SECONDS - since < LONGEST_STANDSTILL_SECONDS)) || give_up "The copy of partition $1 stands still at $percent%"
    sleep 1
  done
}

copy_bytes() {
  must dd if="$1" of="$2" bs=1M skip="$3" seek="$3" count="$4" iflag=skip_bytes,count_bytes oflag=seek_bytes conv=notrunc,fsync
}

copy_boot_loader() {
  local number from range
  for number in "${LOADER_PARTITIONS[@]}"; do
    # Debian's ESP is an array. Ubuntu has one on each disk, all with the same serial number.
    [[ -z $(array_uuid_at "$number") ]] || continue
    from=$(partition_of "${kept[0]}" "$number")
    being_copied=$(partition_of "$1" "$number")
    copy_bytes "$from" "$being_copied" 0 "$(blockdev --getsize64 "$from")"
    being_copied=
  done
  for range in "${LOADER_RANGES[@]}"; do copy_bytes "${kept[0]}" "$1" "${range% *}" "${range#* }"; done
}

# The name by which installimage lists a disk for GRUB.
stable_name_of() {
  local link
  for link in /dev/disk/by-id/{ata,nvme,scsi}-*; do
    if [[ $(readlink -f "$link") == "$1" ]]; then echo "$link" && return; fi
  done
}

# Prints each debconf database in the mounted volume that lists disks for GRUB.
find_grub_lists() {
  local file
  for file in "$PEEK_FOLDER"/{,var/,*/var/}cache/debconf/config.dat; do
    if [[ -f $file ]] && grep --quiet --extended-regexp '^Name: grub-(pc|efi)/install_devices$' "$file"; then echo "$file"; fi
  done
}

# Tells a volume of the system from a tenant's without writing to it. A btrfs on several devices may reach a data disk.
holds_grub_list() {
  local type lists
  type=$(blkid --probe --output value --match-tag TYPE "$1")
  [[ $type =~ ^(ext[234]|xfs|btrfs)$ ]] || return 1
  [[ $type != btrfs || $(btrfs inspect-internal dump-super "$1" | sed -nE 's/^num_devices\s+//p') == 1 ]] || return 1
  mount_read_only "$1" "$type" || return 1
  lists=$(find_grub_lists)
  umount "$PEEK_FOLDER"
  [[ -n $lists ]]
}

# An upgrade of GRUB installs it on the disks that debconf lists. It would fail on the old disk, and pass over the new one.
list_disks_for_grub() {
  local disk names=() volume files file
  for disk in "${kept[@]}" "${new[@]}"; do names+=("$(stable_name_of "$disk")") && [[ -n ${names[-1]} ]] || return 0; done
  vgchange --activate y --devices "$(IFS=, && echo "${array_of[*]}")" || true
  udevadm settle --timeout=20 || true
  for volume in $(lsblk --list --noheadings --paths --output NAME "${array_of[@]}" | sort --unique); do
    holds_grub_list "$volume" || continue
    mount -o nosymfollow,nodev,noexec "$volume" "$PEEK_FOLDER" || continue
    mapfile -t files < <(find_grub_lists)
    for file in "${files[@]}"; do
      NAMES=${names[*]} awk '
        /^Name: / { is_list = $2 ~ /^grub-(pc|efi)\/install_devices$/ }
        is_list && /^Value: \/dev\/disk\/by-id\// {
          suffix = match($NF, /-part[0-9]+$/) ? substr($NF, RSTART) : ""
          names = ENVIRON["NAMES"]
          gsub(/ /, suffix ", ", names)
          $0 = "Value: " names suffix
        }
        { print }' "$file" >"$DISK_STATE/config.dat" &&
        cp --remove-destination "$DISK_STATE/config.dat" "$file-new" && sync "$file-new" && mv "$file-new" "$file"
    done
    umount "$PEEK_FOLDER"
  done
}

take_disks
find_devices "${KEPT_WWNS[@]}"
kept=("${devices[@]}")
find_devices "${NEW_WWNS[@]}"
new=("${devices[@]}")

report 'partitioning'
stop_volumes "${kept[@]}" "${new[@]}"
write_tables
for disk in "${new[@]}"; do copy_boot_loader "$disk"; done
# udev starts the arrays again whenever a partition appears.
stop_volumes "${kept[@]}" "${new[@]}"
all_members=$(list_members "${kept[@]}" "${new[@]}")

# Arrays on the same disks are copied one at a time, so those that are waited for are started first.
awaited=() others=()
for number in "${PARTITIONS[@]}"; do
  [[ -n $(array_uuid_at "$number") ]] || continue
  if [[ " ${AWAITED_PARTITIONS[*]} " == *" $number "* ]]; then awaited+=("$number"); else others+=("$number"); fi
done
for index in "${!awaited[@]}"; do
  join_array "${awaited[index]}"
  wait_for_copy "${awaited[index]}" "array $((index + 1)) of ${#awaited[@]}"
done
for number in "${others[@]}"; do join_array "$number"; done

list_disks_for_grub || true
# An array that is stopped cleanly remembers how far it has come, and the node goes on from there.
stop_volumes "${kept[@]}" "${new[@]}"
section unfinished
echo "${others[*]}"
