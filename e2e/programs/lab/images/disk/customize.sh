#!/bin/bash
# Runs inside the new system, and makes /out/disk.raw of it: a disk that boots under BIOS and under UEFI.
set -euo pipefail

# With no sources, apt-get succeeds for the packages that are here already, and for no other.
: >/etc/apt/sources.list
echo localhost >/etc/hostname
echo 'nameserver 127.0.0.1' >/etc/resolv.conf
echo 'LABEL=root / ext4 defaults 0 0' >/etc/fstab
: >/etc/machine-id
rm /etc/ssh/ssh_host_*
localedef --inputfile=en_US --charmap=UTF-8 en_US.UTF-8
update-locale LANG=en_US.UTF-8
systemctl enable systemd-networkd
systemctl mask e2scrub_reap.service ldconfig.service timers.target
printf '%s\n' nvme ext4 crc32c_generic >>/etc/initramfs-tools/modules
update-initramfs -u

mkdir -p /out/root
tar --create --one-file-system --directory=/ --exclude={./out,./tmp/*,./var/cache/apt,./var/lib/apt/lists/*} . |
  tar --extract --directory=/out/root
cd /out
truncate --size=1400M disk.raw
sfdisk --quiet disk.raw <<'END'
label: gpt
start=1MiB, size=1MiB, type=21686148-6449-6E6F-744E-656564454649
start=2MiB, size=34MiB, type=uefi
start=36MiB, size=1363MiB, type=linux
END
mkfs.ext4 -q -L root -d root -E offset=$((36 * 1024 * 1024)) disk.raw 1363M

# The kernel's options are for the emulator, as in ../../rescue.ts.
cat >grub.cfg <<'END'
search --label root --set root
linux /vmlinuz root=LABEL=root console=ttyS0 mitigations=off norandmaps init_on_alloc=0 systemd.default_timeout_start_sec=600
initrd /initrd.img
boot
END
modules=(part_gpt ext2 search linux boot)
grub-mkimage --format=x86_64-efi --prefix=/ --config=grub.cfg --output=BOOTX64.EFI "${modules[@]}"
mkfs.vfat -C esp $((34 * 1024))
mmd -i esp ::EFI ::EFI/BOOT
mcopy -i esp BOOTX64.EFI ::EFI/BOOT/
grub-mkimage --format=i386-pc --prefix=/ --config=grub.cfg --output=core.img biosdisk "${modules[@]}"

write_at() {
  dd of=disk.raw bs=1M seek="$1" oflag=seek_bytes conv=notrunc status=none
}
write_at 2M <esp
head --bytes=440 /usr/lib/grub/i386-pc/boot.img | write_at 0
write_at 1M <core.img
# As grub-bios-setup would on a device: the boot sector loads sector 2048, and that one loads the rest from 2049.
printf '\x00\x08' | write_at 92
printf '\x01\x08' | write_at $((1024 * 1024 + 500))
