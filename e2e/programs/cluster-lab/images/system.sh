#!/bin/bash
# Usage: system.sh FOLDER MIRROR. Writes root/, which stands for Hetzner's image, and programs/, the base of each pod.
set -euo pipefail
out=$1 mirror=$2

as_at_hetzner=systemd,systemd-sysv,udev,dbus,kmod,iproute2,iputils-ping,procps,mount,e2fsprogs,openssh-server,cloud-init
for_the_templates=ca-certificates,conntrack,containerd,curl,iptables,nftables
for_the_lab=busybox-static,containernetworking-plugins,haproxy,jq
# A container's root is the user 100000 outside, as in ../containers.ts.
mkdir "$out/root"
mmdebstrap --variant=apt --architectures=amd64 --format=tar --dpkgopt="$PWD/../../lab/images/trim.dpkg" \
  --include="$as_at_hetzner,$for_the_templates,$for_the_lab" \
  bookworm - "deb $mirror bookworm main" |
  mmtarfilter --idshift=100000 --path-exclude='/dev/*' | tar --extract --numeric-owner --directory="$out/root"
rm "$out"/root/etc/ssh/ssh_host_* "$out"/root/etc/systemd/system/multi-user.target.wants/{containerd,haproxy}.service

programs=(/usr/sbin/{xtables-nft-multi,conntrack,haproxy})
libraries_of() { chroot "$out/root" /lib64/ld-linux-x86-64.so.2 --list "$1" | grep -o '/lib\S*'; }
mapfile -t libraries < <(for program in "${programs[@]}"; do libraries_of "$program"; done | sort --unique)
mkdir -p "$out"/programs/{tmp,usr/lib/x86_64-linux-gnu}
for file in /bin/busybox "${programs[@]}" "${libraries[@]}" /lib/x86_64-linux-gnu/lib{resolv.so.2,pthread.so.0,dl.so.2,m.so.6}; do
  chroot "$out/root" cat "$file" | install -D /dev/stdin "$out/programs$file"
done
cp --recursive "$out/root/usr/lib/x86_64-linux-gnu/xtables" "$out/programs/usr/lib/x86_64-linux-gnu/"
for name in cat head hostname ip nslookup ping sed sh sleep wget; do ln -s busybox "$out/programs/bin/$name"; done
for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$out/programs/usr/sbin/$name"; done
