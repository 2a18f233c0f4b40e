#!/bin/bash
# Does WORK to the disks in NAMES side by side, and reads samples back. Each has a file `disk-INDEX` with KEY=VALUE lines,
# of which the last one counts. A file `stop` ends the work as soon as that is safe.
MIB=1048576
SAMPLES=32
MARKER_BYTES=4096
# ATA erases only a drive that has a password. It is no secret: it must be known to unlock a drive that lost power.
ATA_PASSWORD=capi-hetzner
NVME_TIMEOUT_MS=14400000

report() {
  printf '%s=%s\n' "$1" "${2//$'\n'/ }" >>"disk-$index"
}

is_stopped() {
  [[ -e stop ]] && note='it was stopped'
}

# Sets `offsets` to a random place in each stretch of the disk, and its last bytes.
choose_samples() {
  local stretch=$(((size / MIB - 2) / SAMPLES)) number
  offsets=($((size - MARKER_BYTES)))
  for ((number = 0; number < SAMPLES && stretch > 0; number++)); do
    offsets+=($(((1 + number * stretch + SRANDOM % stretch) * MIB)))
  done
}

# Most of a disk may be zeros already, so only a marker shows that an erase has reached a sample.
write_markers() {
  local offset
  for offset in "${offsets[@]}"; do
    dd if=marker of="$device" bs=$MARKER_BYTES seek="$offset" oflag=seek_bytes conv=notrunc,fsync status=none 2>/dev/null ||
      return 1
  done
}

# Takes a file, how many of its bytes to compare, and what cmp must give at every sample: 0 for the same, 1 for different.
compare_samples() {
  local offset status
  # The kernel may have the old bytes in its cache.
  blockdev --flushbufs "$device" || return 1
  for offset in "${offsets[@]}"; do
    status=0
    cmp --quiet --bytes=$((size - offset < $2 ? size - offset : $2)) --ignore-initial="$offset:0" "$device" "$1" || status=$?
    ((status == $3)) || return 1
  done
}

reads_as_zeros() {
  local offsets=(0 "${offsets[@]}")
  compare_samples /dev/zero $MIB 0
}

# A drive's own erase may leave any pattern, so it counts if the markers are gone.
has_lost_markers() {
  [[ -n $has_markers ]] && compare_samples marker $MARKER_BYTES 1
}

has_no_signature() {
  local status=0
  blkid --probe --output export "$device" >/dev/null || status=$?
  ((status == 2))
}

# Takes the method, and the command. Like each of the ways to erase, it leaves the cause in `note` if it fails.
run_drives_erase() {
  local output
  report method "$1"
  if ! output=$("${@:2}" 2>&1); then
    note="$1 failed: $(tail --lines=1 <<<"$output")"
  elif { has_lost_markers || reads_as_zeros; } && has_no_signature; then
    return 0
  else
    note="$1 has left data"
  fi
  return 1
}

nvme_field() {
  sed -nE "s/^$1 +: +(0x[0-9a-f]+|[0-9]+)\$/\1/p" <<<"$2" | grep -m 1 .
}

# With --all, a drive that manages namespaces also lists those that are detached.
is_only_namespace() {
  local listing options=()
  if (($1 & 8)); then options=(--all); fi
  listing=$(nvme list-ns "$device" "${options[@]}" 2>/dev/null) && (($(grep -c '^\[' <<<"$listing") == 1))
}

erase_nvme() {
  local namespace oacs fna flbas dps name=nvme-user-data-erase setting=1
  note='the drive has no erase of its own'
  oacs=$(nvme_field oacs "$1") && fna=$(nvme_field fna "$1") && ((oacs & 2)) || return 1
  namespace=$(nvme id-ns "$device") && flbas=$(nvme_field flbas "$namespace") && dps=$(nvme_field dps "$namespace") || return 1
  # Either bit makes a format hit every namespace, whichever one it is sent to.
  if ((fna & 3)) && ! is_only_namespace "$oacs"; then
    note="a format would reach the drive's other namespaces"
    return 1
  fi
  if ((fna & 4)); then name=nvme-crypto-erase setting=2; fi
  # Without these, nvme-cli may change the sector size and the protection information.
  run_drives_erase $name nvme format "$device" --ses=$setting --lbaf=$(((flbas & 15) | (flbas >> 1 & 48))) \
    --ms=$((flbas >> 4 & 1)) --pi=$((dps & 7)) --pil=$((dps >> 3 & 1)) --timeout=$NVME_TIMEOUT_MS --force
}

# Whether hdparm shows this state of the drive's security, such as `frozen`, without a `not` before it.
ata_is() {
  hdparm -I "$device" 2>/dev/null | sed -n '/^Security:/,/^[^[:space:]]/p' | grep -xF $'\t\t'"$1" >/dev/null
}

# An erase that was cut short leaves our password, and the drive is locked from its next power-on.
remove_ata_password() {
  ata_is enabled || return 0
  hdparm --user-master u --security-disable $ATA_PASSWORD "$device" >/dev/null 2>&1
}

erase_ata() {
  local name=ata-secure-erase option=--security-erase
  note='the drive has no erase of its own'
  ata_is supported || return 1
  if ata_is frozen; then note='the drive is frozen' && return 1; fi
  if ata_is enabled; then note="the drive has somebody else's password" && return 1; fi
  if ata_is 'supported: enhanced erase'; then name=ata-enhanced-secure-erase option=--security-erase-enhanced; fi
  note='the drive takes no password'
  has_our_password=yes
  hdparm --user-master u --security-set-pass $ATA_PASSWORD "$device" >/dev/null 2>&1 &&
    run_drives_erase $name hdparm --user-master u $option $ATA_PASSWORD "$device"
}

erase_by_drive() {
  local controller
  if controller=$(nvme id-ctrl "$device" 2>/dev/null); then
    erase_nvme "$controller"
  else
    note='the drive has no erase of its own'
    [[ -n $is_ata ]] && erase_ata
  fi
}

# From the end to the start: a disk that is left half done keeps its partition table, and so does not pass for blank.
overwrite() {
  local left=${1:-$size} step=$((size / 100 / MIB * MIB)) start output failure=''
  if ((step < 16384 * MIB)); then step=$((16384 * MIB)); fi
  report method overwrite
  while ((left > 0)); do
    # An overwrite may be taken up again from here, so this never passes a write that has failed.
    [[ -n $failure ]] || report left "$left"
    if is_stopped; then return 1; fi
    start=$(((left - 1) / step * step))
    # The kernel writes the zeros. Past a bad sector, the rest is still worth overwriting.
    output=$(blkdiscard --force --zeroout --offset $start --length $((left - start)) "$device" 2>&1) ||
      failure=$(tail --lines=1 <<<"a write has failed"$'\n'"$output")
    left=$start
  done
  if [[ -n $failure ]]; then note=$failure && return 1; fi
  reads_as_zeros || { note='it does not read back as zeros' && return 1; }
}

erase_disk() {
  local has_markers='' has_our_password='' is_erased='' is_ata=''
  # A RAID controller may pass ATA commands to one member of its volume, and gives that volume another vendor.
  if [[ $(lsblk --nodeps --noheadings --raw --output VENDOR "$device") =~ ^ATA(\\x20)*$ ]]; then is_ata=yes; fi
  if [[ -n $is_ata ]] && ! remove_ata_password && ata_is locked; then
    report error "it is locked with somebody else's ATA password"
    return
  fi
  if write_markers; then has_markers=yes; fi
  if erase_by_drive; then is_erased=yes; else report note "$note"; fi
  if [[ -n $has_our_password ]] && ! remove_ata_password; then
    report error "it keeps the ATA password $ATA_PASSWORD"
  elif [[ -n $is_erased ]] || overwrite; then
    report erased "$(date +%s)"
  else
    report error "$note"
  fi
}

# A discard is only advice to the drive, so it counts if the markers have turned into zeros.
discard() {
  report method discard
  write_markers && blkdiscard --force "$device" 2>/dev/null && reads_as_zeros
}

clear_disk() {
  local left=${BYTES_LEFT[index]}
  if { ((left > 0 && left <= size)) && overwrite "$left"; } || discard || overwrite; then
    report erased "$(date +%s)"
  else
    report error "$note"
  fi
}

work_on_disk() {
  local size offsets note=''
  # While this lock is held, udev does not answer a write by starting the disk's arrays and volumes again.
  exec 7<"$device"
  flock --wait 60 7
  size=$(blockdev --getsize64 "$device")
  report size "$size"
  choose_samples
  # Stopping the volumes and taking the lock may have taken minutes, and a drive's own erase cannot be interrupted.
  if is_stopped; then report error "$note"; else "$WORK"; fi
}

# A disk with no name of its own goes by the device that this boot has given it.
find_targets() {
  local name spared
  targets=()
  for name in "${NAMES[@]}"; do
    if [[ $name == /dev/* ]]; then devices=("$name"); else find_devices "$name"; fi
    targets+=("${devices[0]}")
    for spared in "${PROTECTED_DISKS[@]}"; do
      if lsblk --nodeps --noheadings --raw --output WWN,SERIAL "${devices[0]}" | tr ' ' '\n' | grep -ixF -- "$spared" >/dev/null; then
        fail EraseFailed "Nothing is erased, since $name cannot be told from the protected disk $spared"
      fi
    done
  done
}

take_disks
find_targets
stop_volumes "${targets[@]}"
# A system disk that is left half done must look blank, or the next install would take it for somebody's data.
if [[ $WORK == clear_disk ]]; then
  for device in "${targets[@]}"; do wipe_disk "$device"; done
fi
head --bytes=$MARKER_BYTES /dev/urandom >marker
for index in "${!targets[@]}"; do
  device=${targets[index]}
  echo "name=${NAMES[index]}" >"disk-$index"
  work_on_disk &
done
wait
for device in "${targets[@]}"; do reread_partitions "$device"; done
