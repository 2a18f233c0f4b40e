#!/bin/bash
# Usage: use-nat-gateway NAME_SERVERS. Commas separate them. Hetzner gives a server with no public address neither a
# default route nor name servers.
set -euo pipefail
name_servers=$(tr , ' ' <<<"$1")

# DHCP has given the route to the network's range. The network's router passes the rest on to the NAT gateway.
router=$(ip -4 route show | awk '$1 ~ /\// && $2 == "via" && !found++ { print $3 }')
if [[ -z $router ]]; then
  echo 'This server has no route to a private network' >&2
  exit 1
fi
ip route replace default via "$router"

# A DHCP client that restarts takes the route with it, so it is set again and again.
cat >/etc/systemd/system/default-route.service <<END
[Unit]
Description=Default route through the private network
After=network.target
Before=kubelet.service

[Service]
ExecStart=/bin/sh -c 'while :; do ip route replace default via $router; sleep 3; done'
Restart=always

[Install]
WantedBy=multi-user.target
END
systemctl daemon-reload
systemctl enable --now default-route.service

if systemctl is-active --quiet systemd-resolved; then
  mkdir -p /etc/systemd/resolved.conf.d
  printf '[Resolve]\nDNS=%s\n' "$name_servers" >/etc/systemd/resolved.conf.d/name-servers.conf
  systemctl restart systemd-resolved
else
  for address in $name_servers; do echo "nameserver $address"; done >/etc/resolv.conf
fi
