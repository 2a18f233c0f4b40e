#!/bin/bash
# Takes a node out of its cluster for good, and removes every credential that it was given, and its pods' files.
# Where that is in doubt it fails, and the disks are wiped from rescue instead.
if [[ $(cloud-init status 2>&1 || true) =~ status:\ (running|not) ]]; then
  fail BootstrapStillRunning 'cloud-init is still running, and could start the kubelet again'
fi
assert_unprotected() {
  local type source names disk
  read -r type source < <(findmnt --noheadings --nofsroot --output FSTYPE,SOURCE --target "$1") || return 0
  [[ $type != tmpfs ]] || return 0
  names=$(lsblk --inverse --noheadings --raw --output WWN,SERIAL "$source" 2>/dev/null) ||
    fail DiskProtected "$1 lies on $source, which may be on a protected disk"
  for disk in "${PROTECTED_DISKS[@]}"; do
    [[ " ${names,,} " != *[[:space:]]"$disk"[[:space:]]* ]] || fail DiskProtected "$1 lies on the protected disk $disk"
  done
}
# These folders lose files, and a data disk may be mounted at or under one. Pods' volumes are only unmounted.
if ((${#PROTECTED_DISKS[@]} > 0)); then
  mapfile -t inner < <(findmnt --list --noheadings --output TARGET | grep -E '^/(etc/kubernetes|var/lib/(cloud|etcd))/')
  for path in /etc/kubernetes /root/.kube /var/lib/{cloud,etcd,kubelet,kubelet/pki,kubelet/pods} /var/log "${inner[@]}"; do
    assert_unprotected "$path"
  done
fi
for unit in kubelet.service "$FAILOVER_UNIT" "$VLAN_UNIT"; do systemctl disable --now "$unit" >/dev/null 2>&1 || true; done
# Cluster API removes the etcd member. A node that has no kubeadm keeps its credentials in places that we do not know.
timeout 120 kubeadm reset --force --skip-phases=remove-etcd-member >/dev/null 2>&1 ||
  fail KubeadmResetFailed "kubeadm reset exited with $?"
if systemctl is-active --quiet kubelet.service; then fail KubeletStillRunning 'The kubelet could not be stopped'; fi
if [[ -n $VLAN_INTERFACE ]]; then ip link delete "$VLAN_INTERFACE" 2>/dev/null || true; fi

touch /etc/cloud/cloud-init.disabled
rm -rf /var/lib/cloud /var/log/cloud-init*.log /run/cloud-init /run/kubeadm /run/cluster-api /etc/kubernetes
rm -rf /var/lib/kubelet/pki /var/lib/etcd/* /root/.kube "$SENTINEL_RULES_PATH"
sync
# A pod's volume may still be mounted here, and its data is not ours to delete.
[[ -z $(findmnt --list --noheadings --output TARGET | grep '^/var/lib/kubelet/pods/' || true) ]] ||
  fail VolumesStillMounted 'Pod volumes are still mounted'
rm -rf /var/lib/kubelet/pods

disks_under() {
  local source
  read -r _ source < <(findmnt --noheadings --nofsroot --output FSTYPE,SOURCE --target "$1") || return 1
  lsblk --inverse --noheadings --raw --output TYPE,NAME "$source" 2>/dev/null | grep '^disk ' | sort --unique
}
# What lies on a data disk stays there, like the rest of that disk.
is_on_system_disks() {
  local disks
  [[ $(stat --dereference --format=%d "$1") != "$(stat --format=%d /)" ]] || return 0
  disks=$(disks_under "$1") && [[ -z $(comm -23 <(echo "$disks") <(disks_under /)) ]]
}
# Images, containers' files and logs are the tenant's too. containerd would write its database again.
systemctl disable --now containerd.service >/dev/null 2>&1 || true
for folder in /var/log/pods /var/log/containers /var/lib/containerd; do
  if [[ ! -d $folder ]] || ! is_on_system_disks "$folder"; then continue; fi
  find "$folder/" -xdev ! -type d -delete
  # A mount point cannot go.
  find "$folder/" -xdev -mindepth 1 -type d -delete 2>/dev/null || true
done
# Last, since it holds the marker file that says whom the disks serve.
rm -rf /etc/capi-hetzner
sync
