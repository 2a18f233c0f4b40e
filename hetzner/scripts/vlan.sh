#!/bin/bash
# Runs at each boot of the installed system, and brings up the vSwitch's VLAN.
# The uplink is found by its MAC address: its name differs from rescue's, and there may be no default route yet.
uplink() {
  local device
  for device in /sys/class/net/*/device; do
    if [[ $(<"${device%/device}/address") == "$MAC" ]]; then
      basename "${device%/device}"
      return
    fi
  done
  # A repair may have replaced the card, and the public network then shows the new one.
  [[ $(ip -4 route show default) =~ \ dev\ ([^[:space:]]+) ]] && echo "${BASH_REMATCH[1]}"
}

for _ in {1..60}; do
  if parent=$(uplink); then break; fi
  sleep 1
done
[[ -n $parent ]] || fail UplinkNotFound "No interface has the MAC address $MAC, or the default route"

ip link set "$parent" up
ip link show "$INTERFACE" >/dev/null 2>&1 || ip link add link "$parent" name "$INTERFACE" type vlan id "$VLAN_ID"
ip link set "$INTERFACE" mtu "$MTU" up
ip address replace "$ADDRESS" dev "$INTERFACE"
for index in "${!ROUTE_RANGES[@]}"; do
  gateway=${ROUTE_GATEWAYS[index]}
  ip route replace "${ROUTE_RANGES[index]}" ${gateway:+via "$gateway"} dev "$INTERFACE"
done
