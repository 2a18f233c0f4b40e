#!/bin/bash
# Takes a node out of its cluster for good, and removes every credential that it was given, and its pods' files.
# Where that is in doubt, or would change a data disk, it fails, and the system's disks are wiped from rescue instead.
if [[ $(cloud-init status 2>&1 || true) =~ status:\ (running|not) ]]; then
  fail BootstrapStillRunning 'cloud-init is still running, and could start the kubelet again'
fi

# Prints the type and the source of the file system that a path lies on.
file_system_of() {
  findmnt --noheadings --nofsroot --output FSTYPE,SOURCE --target "$1" | tail --lines=1
}

# Prints the mount points below a folder, innermost first.
mounts_in() {
  local folder target
  folder=$(realpath --canonicalize-missing "$1")
  findmnt --list --noheadings --output TARGET | tac | while read -r target; do
    if [[ $target == "$folder"/* ]]; then echo "$target"; fi
  done
}

disks_under() {
  lsblk --inverse --noheadings --raw --output TYPE,NAME "$1" 2>/dev/null | grep '^disk ' | sort --unique
}

# Takes a file system's source. The system's disks are those of the root file system.
is_on_system_disks() {
  local disks
  [[ $1 != "$root_source" ]] || return 0
  disks=$(disks_under "$1") && [[ -z $(comm -23 <(echo "$disks") <(disks_under "$root_source")) ]]
}

assert_ours() {
  local type source names disk
  [[ -e $1 ]] || return 0
  read -r type source < <(file_system_of "$1") || fail OnDataDisk "It is not known which disk $1 lies on"
  [[ $type != tmpfs ]] || return 0
  is_on_system_disks "$source" || fail OnDataDisk "$1 lies on $source, which may be on a data disk"
  ((${#PROTECTED_DISKS[@]} > 0)) || return 0
  names=$(lsblk --inverse --noheadings --raw --output WWN,SERIAL "$source" 2>/dev/null) ||
    fail DiskProtected "$1 lies on $source, which may be on a protected disk"
  for disk in "${PROTECTED_DISKS[@]}"; do
    [[ " ${names,,} " != *[[:space:]]"$disk"[[:space:]]* ]] || fail DiskProtected "$1 lies on the protected disk $disk"
  done
}

assert_no_volumes() {
  local mounts
  mounts=$(mounts_in /var/lib/kubelet)
  [[ -z $mounts ]] || fail VolumesStillMounted 'Pod volumes are still mounted'
}

read -r _ root_source < <(file_system_of /)
containerd_root=$(containerd config dump 2>/dev/null | sed -nE "s/^root = ['\"](.+)['\"]\$/\1/p") || true
# These lose all that is in them, to this script or to kubeadm. That follows links, and has the runtime delete containers.
emptied=(/etc/kubernetes{,/manifests,/pki,/tmp} /etc/capi-hetzner /root/.kube /run/{cloud-init,kubeadm}
  /var/lib/{cloud,etcd,cni,containerd} ${containerd_root:+"$containerd_root"})
# Of CRI-O's store, the mount points are containers' own.
changed=(/etc/{cloud,systemd/system,tmpfiles.d} /var/lib/{kubelet,kubelet/pki,containers/storage} /var/log)
mapfile -t inner < <(for folder in "${emptied[@]}"; do mounts_in "$folder"; done)
for path in "${emptied[@]}" "${changed[@]}" "${inner[@]}"; do assert_ours "$path"; done

for unit in kubelet.service "$FAILOVER_UNIT" "$VLAN_UNIT"; do systemctl disable --now "$unit" >/dev/null 2>&1 || true; done
# A pod's volume is not ours to delete, and older releases of kubeadm do so if they fail to unmount it.
mounts_in /var/lib/kubelet | while read -r target; do umount "$target" 2>/dev/null || true; done
assert_no_volumes
# Cluster API removes the etcd member. A node that has no kubeadm keeps its credentials in places that we do not know.
timeout 120 kubeadm reset --force --skip-phases=remove-etcd-member >/dev/null 2>&1 ||
  fail KubeadmResetFailed "kubeadm reset exited with $?"
if systemctl is-active --quiet kubelet.service; then fail KubeletStillRunning 'The kubelet could not be stopped'; fi
if [[ -n $VLAN_INTERFACE ]]; then ip link delete "$VLAN_INTERFACE" 2>/dev/null || true; fi

touch /etc/cloud/cloud-init.disabled
rm -rf /var/lib/cloud /var/log/cloud-init*.log /run/cloud-init /run/kubeadm /run/cluster-api /etc/kubernetes
rm -rf /var/lib/kubelet/pki /var/lib/etcd/* /root/.kube "$SENTINEL_RULES_PATH"
sync
assert_no_volumes
rm -rf /var/lib/kubelet/pods

# Images, containers' files and logs are the tenant's too. containerd would write its database again.
systemctl disable --now containerd.service >/dev/null 2>&1 || true
for folder in /var/log/pods /var/log/containers /var/lib/containerd; do
  [[ -d $folder ]] || continue
  # Logs on a data disk stay there, like the rest of that disk.
  if ! read -r _ source < <(file_system_of "$folder") || ! is_on_system_disks "$source"; then continue; fi
  find "$folder/" -xdev ! -type d -delete
  # A mount point cannot go.
  find "$folder/" -xdev -mindepth 1 -type d -delete 2>/dev/null || true
done
# Last, since it holds the marker file that says whom the disks serve.
rm -rf /etc/capi-hetzner
sync
