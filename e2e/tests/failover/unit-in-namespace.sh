#!/bin/bash
# Usage: unit-in-namespace.sh FOLDER. Boots the failover unit in a network namespace, then obeys a word a line.
# FOLDER has the unit's script and stop command, a certificate, and a program that answers as an API server would.
set -euo pipefail
cd "$1"
ip link set lo up
node api-server.js &
until [[ -e listening ]]; do sleep 0.02; done
# As systemd does, it takes the unit's processes for one group.
start() { setsid --wait bash -c 'echo $$ >group; exec /etc/capi-hetzner/failover-ip' >/dev/null </dev/null; }
start
while read -r word; do
  if [[ $word == restart ]]; then
    kill -- "-$(<group)"
    bash stop 2>/dev/null || true
    start
  fi
  ip -4 -brief address show dev lo
done
