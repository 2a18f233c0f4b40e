#!/bin/bash
# Usage: node-firewall METADATA_IP [OPERATOR_RANGES SSH_RANGES PUBLIC_PORTS [FAILOVER_IP]]. Commas separate a list's items.
# Keeps pods from the metadata service. Given the lists, it also closes the public interface.
set -eo pipefail
devices() { grep --only-matching ' dev [^ ]*' | cut --delimiter=' ' --fields=3 | sort --unique; }

# By their routes, since a new NIC has another name and MAC address.
if ! uplinks=$(ip -4 route show default | devices); then
  echo 'This server has no IPv4 default route' >&2
  exit 1
fi
uplinks+=" $(ip -6 route show default | devices || true)"
to_metadata=$(ip -4 route get "$1" | devices)

allow_port() {
  for range in $(tr , ' ' <<<"$2"); do
    if [[ $range == *:* ]]; then family=ip6; else family=ip; fi
    echo "$family saddr $range tcp dport $1 accept"
  done
}

# Before kube-proxy's DNAT, after which a NodePort's packets no longer pass the input hook.
public_chains() {
  echo 'chain public {
    ct state established,related accept
    icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert, mld-listener-query } accept'
  allow_port 22 "$2,$3"
  for port in $(tr , ' ' <<<"$4"); do echo "meta l4proto { tcp, udp } th dport $port accept"; done
  if [[ -n $5 ]]; then
    echo "ip daddr $5 tcp dport 6443 accept"
    allow_port 6443 "$2"
  fi
  echo 'drop; }'
  echo 'chain prerouting { type filter hook prerouting priority mangle;'
  for uplink in $uplinks; do echo "iifname \"$uplink\" jump public"; done
  echo '}'
}

# One transaction replaces these two tables, and touches no other.
# A CNI that routes in BPF skips the forward hook, but not the egress hook, where a pod's packet has no user.
nft --file - <<END
table inet capi_hetzner
delete table inet capi_hetzner
table inet capi_hetzner {
  chain forward { type filter hook forward priority mangle; ip daddr $1 reject; }
  $(if (($# > 1)); then public_chains "$@"; fi)
}
table netdev capi_hetzner
delete table netdev capi_hetzner
table netdev capi_hetzner {
  chain egress {
    type filter hook egress device "$to_metadata" priority 0
    ip daddr $1 meta skuid 0 accept
    ip daddr $1 drop
  }
}
END

# After a reboot, no kubelet and so no pod starts until the rules are back.
dropin=/etc/systemd/system/kubelet.service.d/10-node-firewall.conf
if [[ ! -e $dropin ]]; then
  mkdir -p "$(dirname $dropin)"
  printf '[Service]\nExecStartPre=%s%s\n' "$(realpath "$0")" "$(printf " '%s'" "$@")" >$dropin
fi
