#!/bin/bash
# Usage: set-node-address public|private. Puts this cloud server's address into kubeadm's configuration.
set -euo pipefail

# Hetzner calls the public interface eth0. The private one gets its address some time after the boot.
for _ in $(seq 150); do
  address=$(ip -4 -oneline address show scope global |
    awk -F '[ /]+' -v wanted="$1" '($2 == "eth0") == (wanted == "public") && !found++ { print $4 }')
  [[ -z $address ]] || exec sed -i "s/NODE_ADDRESS/$address/g" /run/kubeadm/kubeadm*.yaml
  sleep 2
done
echo "This server has no $1 IPv4 address" >&2
exit 1
