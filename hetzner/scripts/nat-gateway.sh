#!/bin/bash
# Usage: nat-gateway OUTSIDE_PORT INSIDE_PORT DRAIN_FILE. Masquerades the private network's traffic, until it is stopped.
# It accepts no connection. It answers a probe by refusing one of two ports, and dropping the other: a server on which
# this script has never run refuses both.
set -euo pipefail
outside_port=$1 inside_port=$2 drain_file=$3

# One transaction, so that a restart drops no connection. Hetzner treats packets for private addresses on a public
# interface as abuse, so none is forwarded.
nft --file - <<END
table inet nat_gateway
delete table inet nat_gateway
table inet nat_gateway {
  set private { type ipv4_addr; flags interval; elements = { 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 }; }
  chain probe { }
  chain input {
    type filter hook input priority filter; policy drop
    iifname "lo" accept
    ct state established,related accept
    udp sport 67 udp dport 68 accept
    ip saddr @private tcp dport $inside_port reject with tcp reset
    ip saddr != @private tcp dport $outside_port jump probe
  }
  chain forward {
    type filter hook forward priority filter; policy drop
    ct state established,related accept
    ct state new ip saddr @private ip daddr != @private ip daddr != { 100.64.0.0/10, 169.254.0.0/16 } accept
  }
  chain postrouting {
    type nat hook postrouting priority srcnat
    ip saddr @private ip daddr != @private masquerade
  }
}
END

# The private interface may come after the boot, or go.
has_private_address() {
  [[ $(ip -4 -oneline address show up) =~ inet\ (10\.|172\.(1[6-9]|2[0-9]|3[01])\.|192\.168\.) ]]
}

# If the table has gone, nft fails, and systemd starts the script again.
while :; do
  echo 1 >/proc/sys/net/ipv4/ip_forward
  answer=drop
  if has_private_address && [[ ! -e $drain_file ]]; then answer='reject with tcp reset'; fi
  nft "flush chain inet nat_gateway probe; add rule inet nat_gateway probe meta l4proto tcp $answer"
  sleep 2
done
