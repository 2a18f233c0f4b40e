#!/bin/bash
# Reports how the installed system's first boot is going.
section cloud-init
cloud-init status --long 2>&1 || true
section output
tail --lines=6 /var/log/cloud-init-output.log 2>/dev/null || true
section vlan
systemctl is-failed "$VLAN_UNIT" 2>/dev/null || true
