#!/bin/bash
# Takes a node out of its cluster for good, and removes every credential that it was given.
for unit in kubelet.service "$VLAN_UNIT"; do systemctl disable --now "$unit" >/dev/null 2>&1 || true; done
timeout 120 kubeadm reset --force >/dev/null 2>&1 || true
if systemctl is-active --quiet kubelet.service; then fail KubeletStillRunning 'The kubelet could not be stopped'; fi
if [[ -n $VLAN_INTERFACE ]]; then ip link delete "$VLAN_INTERFACE" 2>/dev/null || true; fi

touch /etc/cloud/cloud-init.disabled
rm -rf /var/lib/cloud /var/log/cloud-init*.log /run/cloud-init /run/kubeadm /run/cluster-api /etc/kubernetes
rm -rf /var/lib/kubelet/pki /var/lib/etcd/* /etc/capi-hetzner
sync
# A pod's volume may still be mounted here, and its data is not ours to delete.
[[ -z $(findmnt --list --noheadings --output TARGET | grep '^/var/lib/kubelet/pods/' || true) ]] ||
  fail VolumesStillMounted 'Pod volumes are still mounted'
rm -rf /var/lib/kubelet/pods
