#!/bin/bash
# Reports what is on every disk, and the health of those in WWNS. Whatever it starts or mounts is read-only.
declare -A members_of=() table_of=() parents_of=()
devices=()
physical_volumes=()

has_any() {
  local path
  for path; do
    if [[ -e $path || -L $path ]]; then return 0; fi
  done
  return 1
}

# Prints a file's lines that match, each under a key, so that nothing on a disk can pass for another fact.
quote() {
  if [[ -f $3 && ! -L $3 ]]; then head --bytes=65536 "$3" | grep -aE "$2" | sed "s/^/$1=/" || true; fi
}

describe_system() {
  local key
  if has_any "$1"/{etc/os-release,boot/grub,boot/grub2,grub,grub2}; then echo LINUX=yes; fi
  if has_any "$1"/{etc/kubernetes/kubelet.conf,var/lib/kubelet/pki/kubelet-client-current.pem,etc/rancher/node/password}; then
    echo KUBELET=yes
  fi
  if has_any "$1/etc/capi-hetzner"; then echo OUR_FOLDER=yes; fi
  quote MARK . "$1$MARK_PATH"
  quote IMAGE_MARK . "$1/$IMAGE_MARK_NAME"
  quote LAYOUT '^(PART|LV)\s' "$1/installimage.conf"
  quote HOST_NAME . "$1/etc/hostname"
  # An install writes each of these once.
  stat --format=INSTALLED_AT=%Y "$1/installimage.conf" "$1/$IMAGE_MARK_NAME" 2>/dev/null || true
  for key in "$1"/etc/ssh/ssh_host_*_key.pub; do quote HOST_KEY . "$key"; done
}

describe_files() {
  local volume=$1 type=$2 folder
  if [[ $type == ext* ]]; then dumpe2fs -h "$volume" 2>/dev/null | sed -n 's/^Last mounted on: */LAST_MOUNT=/p' || true; fi
  mount_read_only "$volume" "$type" || return 0
  if folder=$(find "$PEEK_FOLDER" ! -type d -print -quit 2>/dev/null) && [[ -z $folder ]]; then echo EMPTY=yes; fi
  describe_system "$PEEK_FOLDER"
  if [[ $type == btrfs ]]; then
    for folder in "$PEEK_FOLDER"/*/; do describe_system "${folder%/}"; done
  fi
  umount "$PEEK_FOLDER"
}

# Takes a device, and those that it lies on. It is probed afresh: udev may be late, and says nothing of a mixture.
describe() {
  local volume=$1 facts status=0 key value type='' uuid='' label=''
  section "volume $volume"
  echo "ON=${*:2}"
  facts=$(blkid --probe --output export "$volume") || status=$?
  # 2 means that there is no signature.
  ((status == 0 || status == 2)) || facts=TYPE=unclear
  while IFS='=' read -r key value; do
    case $key in
      TYPE) type=$value ;;&
      UUID) uuid=$value ;;&
      LABEL) label=$value ;;
      TYPE | UUID | PTTYPE | PART_ENTRY_TYPE) echo "$key=$value" ;;
    esac
  done <<<"$facts"
  case $type in
    linux_raid_member) members_of[array-$uuid]+=" $volume" ;;
    LVM2_member) physical_volumes+=("$volume") ;;
    ext[234] | xfs | btrfs) describe_files "$volume" "$type" ;;
    vfat) [[ $label != CIDATA ]] || describe_files "$volume" "$type" ;;
  esac
}

describe_arrays() {
  local uuid members count=0
  for uuid in "${!members_of[@]}"; do
    read -ra members <<<"${members_of[$uuid]}"
    count=$((count + 1))
    if mdadm --assemble --readonly --run "/dev/md$((200 + count))" "${members[@]}" >/dev/null 2>&1; then
      describe "/dev/md$((200 + count))" "${members[@]}"
    fi
  done
}

# Maps the plain volumes by hand: LVM would start them for writing, and only one of two groups with the same name.
describe_logical_volumes() {
  local segments device group name kind start size first_extent_at extent extent_size volume parents count=0
  ((${#physical_volumes[@]} > 0)) || return 0
  segments=$(pvs --readonly --segments --devices "$(IFS=, && echo "${physical_volumes[*]}")" --noheadings --separator , \
    --units s --nosuffix --sort seg_start \
    --options pv_name,vg_uuid,vg_name,lv_name,segtype,seg_start,seg_size,pe_start,pvseg_start,vg_extent_size 2>/dev/null) || true
  section segments
  echo "${segments// /}"
  while IFS=, read -r device group _ name kind start size first_extent_at extent extent_size; do
    [[ $kind == linear && $name != \[* ]] || continue
    table_of[$group/$name]+="$start $size linear $device $((first_extent_at + extent * extent_size))"$'\n'
    parents_of[$group/$name]+=" $device"
  done <<<"${segments// /}"
  for volume in "${!table_of[@]}"; do
    read -ra parents <<<"${parents_of[$volume]}"
    count=$((count + 1))
    if dmsetup create --readonly "capi-hetzner-lv$count" <<<"${table_of[$volume]}" 2>/dev/null; then
      describe "/dev/mapper/capi-hetzner-lv$count" "${parents[@]}"
    fi
  done
}

take_disks
find_devices "${WWNS[@]}"
for index in "${!WWNS[@]}"; do
  section "health ${WWNS[index]}"
  smartctl --health "${devices[index]}" 2>&1 || true
done
section firmware
if [[ -d /sys/firmware/efi ]]; then echo uefi; fi
section names
lsblk --nodeps --noheadings --paths --raw --output NAME,WWN,SERIAL

mapfile -t disks < <(list_disks)
((${#disks[@]} > 0)) || exit 0
stop_volumes "${disks[@]}"
for disk in "${disks[@]}"; do
  describe "$disk"
  partitions=$(lsblk --list --noheadings --paths --output NAME,TYPE "$disk" | sed -nE 's/ +part$//p')
  for partition in $partitions; do describe "$partition" "$disk"; done
done
describe_arrays
describe_logical_volumes
if ((${#members_of[@]} + ${#table_of[@]} > 0)); then stop_volumes "${disks[@]}"; fi
