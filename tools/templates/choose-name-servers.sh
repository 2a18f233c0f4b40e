#!/bin/bash
# Usage: choose-name-servers FILE. Writes the resolv.conf that the kubelet hands to pods.
set -euo pipefail

# With systemd-resolved, /etc/resolv.conf names a loopback address.
source=/run/systemd/resolve/resolv.conf
[[ -e $source ]] || source=/etc/resolv.conf

# The kubelet takes three of Hetzner's four. Two of the four are IPv6, which the pod network lacks.
{
  grep --max-count=3 '^nameserver[^:]*$' "$source" || grep --max-count=3 '^nameserver' "$source" || true
  sed -n '/^\(search\|options\)/p' "$source"
} >"$1"
