#!/bin/bash
# Puts this cloud server's private address into kubeadm's configuration.
set -euo pipefail
network=/etc/systemd/network/90-private.network

# Hetzner's hc-utils asks for a lease once, and some servers are left with none.
ask_for_lease() {
  mac=$(ip -oneline link show | sed -n '/^[0-9]*: en/s|.*link/ether \([^ ]*\).*|\1|p' | sed -n 1p)
  [[ -n $mac && ! -e $network ]] || return 0
  printf '%s\n' '[Match]' "MACAddress=$mac" '[Network]' DHCP=ipv4 '[DHCPv4]' UseMTU=yes UseDNS=no >"$network"
  networkctl reload
}

# Hetzner calls the public interface eth0. The private one may be plugged in after the boot.
for attempt in $(seq 150); do
  address=$(ip -4 -oneline address show scope global | awk -F '[ /]+' \
    '$2 != "eth0" && $4 !~ /^169\.254\./ && !found++ { print $4 }')
  [[ -z $address ]] || exec sed -i "s/NODE_ADDRESS/$address/g" /run/kubeadm/kubeadm*.yaml
  if ((attempt > 15)); then ask_for_lease; fi
  sleep 2
done
echo 'This server has no private IPv4 address' >&2
exit 1
