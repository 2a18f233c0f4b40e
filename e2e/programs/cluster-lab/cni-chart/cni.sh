#!/bin/bash
# Usage: cni.sh tunnel|routes MTU ALL_PODS OWN_PODS OWN_ADDRESS [PODS=ADDRESS]... Does a CNI agent's work on one node.
# MTU is that of the network between the nodes, as for Cilium.
set -euo pipefail
mode=$1 mtu=$2 all_pods=$3 own_pods=$4 own_address=$5
shift 5

mac_of() {
  local IFS=.
  # shellcheck disable=SC2086 # Split into its four numbers.
  printf '02:00:%02x:%02x:%02x:%02x' ${1%/*}
}

if [[ $mode == tunnel ]]; then
  mtu=$((mtu - 50))
  if [[ ! -e /sys/class/net/tunnel ]]; then
    ip link add tunnel address "$(mac_of "$own_pods")" mtu $mtu up type vxlan id 1 local "$own_address" dstport 8472 nolearning
  fi
  ip address replace "${own_pods%/*}/32" dev tunnel
  for peer; do
    pods=${peer%=*}
    ip neighbour replace "${pods%/*}" lladdr "$(mac_of "$pods")" dev tunnel nud permanent
    bridge fdb replace "$(mac_of "$pods")" dev tunnel dst "${peer#*=}"
    ip route replace "$pods" via "${pods%/*}" dev tunnel onlink
  done
fi

masquerade=(POSTROUTING --table nat --source "$own_pods" ! --destination "$all_pods" --jump MASQUERADE)
iptables --check "${masquerade[@]}" 2>/dev/null || iptables --append "${masquerade[@]}"

mkdir -p /etc/cni/net.d
[[ -e /etc/cni/net.d/10-lab.conflist ]] || cat >/etc/cni/net.d/10-lab.conflist <<END
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "bridge", "isDefaultGateway": true, "hairpinMode": true,
  "mtu": $mtu, "ipam": {"type": "host-local", "subnet": "$own_pods", "dataDir": "/run/cni-ipam"}}]}
END
