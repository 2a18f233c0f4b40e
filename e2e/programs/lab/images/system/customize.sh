#!/bin/bash
# Runs inside the new image, which installimage later unpacks onto the server's disks.
set -euo pipefail

# With no sources, apt-get succeeds for the packages that are here already, and for no other.
: >/etc/apt/sources.list
echo localhost >/etc/hostname
: >/etc/resolv.conf
localedef --inputfile=en_US --charmap=UTF-8 en_US.UTF-8
update-locale LANG=en_US.UTF-8
systemctl mask smartmontools.service e2scrub_reap.service ldconfig.service timers.target

# installimage expects these.
mkdir -p /boot/efi /boot/grub /etc/default/grub.d
touch /boot/grub/grub.cfg /etc/kernel-img.conf

# For the emulator, as in ../../rescue.ts.
cat >/etc/default/grub.d/lab.cfg <<'END'
GRUB_TIMEOUT=0
GRUB_TERMINAL=console
GRUB_DISABLE_RECOVERY=true
GRUB_CMDLINE_LINUX="console=ttyS0 mitigations=off norandmaps init_on_alloc=0 systemd.default_timeout_start_sec=600"
END
printf '%s\n' nvme raid1 dm_mod ext4 crc32c_generic >>/etc/initramfs-tools/modules

# A new array copies one disk to the other, which would take the emulator's whole processor.
printf 'dev.raid.speed_limit_%s = 100\n' min max >/etc/sysctl.d/lab.conf
