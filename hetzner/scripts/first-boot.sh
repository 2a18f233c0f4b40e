#!/bin/bash
# Reports how the installed system's first boot is going.
section cloud-init
cloud-init status --long 2>&1 || true
section sentinel
if grep --quiet --fixed-strings "$SENTINEL" "$SEED/user-data" && [[ ! -e $SENTINEL ]]; then
  # An install without the rules loses the file at a reboot.
  [[ ! -e $SENTINEL_RULES_PATH && -e /etc/kubernetes/kubelet.conf ]] || echo missing
fi
section output
# Later commands may have printed much since the one that failed.
log=$(grep -av '^Cloud-init v\. ' /var/log/cloud-init-output.log 2>/dev/null | cut --bytes=-400) || true
head --lines=-4 <<<"$log" | grep -aE '^\s*(\[ERROR|[Ee]rror\b|ERROR\b|E: |[Ff]atal\b)|command not found' | tail --lines=3 || true
tail --lines=4 <<<"$log"
section vlan
systemctl is-failed "$VLAN_UNIT" 2>/dev/null || true
