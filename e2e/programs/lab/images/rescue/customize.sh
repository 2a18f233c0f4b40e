#!/bin/bash
# Runs inside the new rescue image.
set -euo pipefail

echo rescue >/etc/hostname
echo '127.0.0.1 localhost rescue' >/etc/hosts
echo 'nameserver 127.0.0.1' >/etc/resolv.conf
: >/etc/apt/sources.list
rm /etc/ssh/ssh_host_*
localedef --inputfile=en_US --charmap=UTF-8 en_US.UTF-8
systemctl enable systemd-networkd
systemctl mask nvmf-autoconnect.service smartmontools.service e2scrub_reap.service ldconfig.service timers.target

cp mount-root.sh /etc/initramfs-tools/scripts/lab
printf '%s\n' virtio_pci 9pnet_virtio 9p loop squashfs overlay >>/etc/initramfs-tools/modules
# The disks are for the booted system to find.
rm /usr/share/initramfs-tools/hooks/{lvm2,mdadm} /usr/share/initramfs-tools/scripts/*/mdadm
update-initramfs -u
