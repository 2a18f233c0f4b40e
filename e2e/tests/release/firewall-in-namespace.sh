#!/bin/bash
# Usage: firewall-in-namespace.sh plain|bpf|rebooted PROBES ARGUMENT... Run it in new user, PID, mount and network namespaces.
# Builds a node with a pod and a world outside, runs node-firewall with the arguments, and prints the probes that connect.
# A probe is a line: NAMESPACE SOURCE DESTINATION PORT.
set -euo pipefail
mode=$1 probes=$2
shift 2
mount -t tmpfs none /run
mount -t tmpfs none /etc/systemd
within() { nsenter --net="/run/netns/$1" "${@:2}"; }
for name in node pod outside; do
  ip netns add $name
  within $name bash -c 'ip link set lo up; echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad'
done

plug_in_uplink() {
  within node ip -batch - <<END
link add $1 up type veth peer name public netns outside
address add 203.0.113.10/24 dev $1
address add 2001:db8::10/64 dev $1
route add default via 203.0.113.1
route add default via 2001:db8::1
END
  within outside ip -batch - <<END
link set public up
address add 203.0.113.1/24 dev public
address add 2001:db8::1/64 dev public
address add 2001:db8::7/64 dev public
END
}
plug_in_uplink enp1s0
within node ip -batch - <<END
link add vlan4000 up type veth peer name private netns outside
link add to-pod up type veth peer name eth0 netns pod
address add 10.0.16.2/24 dev vlan4000
address add 10.0.128.1/24 dev to-pod
address add 203.0.113.200/32 dev lo
END
within outside ip -batch - <<END
link set private up
address add 10.0.16.3/24 dev private
address add 198.51.100.7/32 dev lo
address add 192.0.2.254/32 dev lo
END
within pod ip -batch - <<END
link set eth0 up
address add 10.0.128.2/24 dev eth0
route add default via 10.0.128.1
END

# What kube-proxy and a CNI do.
within node bash -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
within node nft --file - <<END
table ip others {
  chain in { type nat hook prerouting priority dstnat; tcp dport 30080 dnat to 10.0.128.2:80; }
  chain out { type nat hook postrouting priority srcnat; ip saddr 10.0.128.0/24 masquerade; }
}
END
if [[ $mode == bpf ]]; then
  # From the pod's interface straight to the uplink, past every IP hook, as BPF host routing does.
  within outside ip route add 10.0.128.0/24 via 203.0.113.10
  within node nft --file - <<END
table netdev others {
  chain in { type filter hook ingress device to-pod priority 0; ip daddr != 10.0.0.0/8 fwd ip to 203.0.113.1 device enp1s0; }
  chain back { type filter hook ingress device enp1s0 priority 0; ip daddr 10.0.128.2 fwd ip to 10.0.128.2 device to-pod; }
}
END
fi

install tools/templates/node-firewall.sh /run/node-firewall
within node /run/node-firewall "$@"
if [[ $mode == rebooted ]]; then
  within node nft 'delete table inet capi_hetzner; delete table netdev capi_hetzner'
  within node ip link delete enp1s0
  plug_in_uplink enp2s0
  within node bash -c "$(sed -n 's/^ExecStartPre=//p' /etc/systemd/system/kubelet.service.d/*.conf)"
fi

for name in node pod outside; do
  read -r < <(within $name node -e '
    for (const port of [22, 80, 6443, 10250]) net.createServer((it) => it.on("error", () => {})).listen(port);
    setImmediate(console.log);')
done
for name in node pod outside; do
  within $name node -e '
    for (const probe of process.argv[1].split("\n").filter((line) => line.startsWith(process.argv[2]))) {
      const [, localAddress, host, port] = probe.split(" ");
      net.connect({ localAddress, host, port }, () => console.log(probe)).on("error", () => {});
    }
    setTimeout(() => setImmediate(process.exit), 1500);' "$probes" $name &
  probers+=($!)
done
wait "${probers[@]}"
