#!/bin/bash
# Part of the initramfs. As at Hetzner, the root is in memory, and the installer and its images are on a share.
# shellcheck disable=SC2154 # initramfs-tools sets rootmnt.

mount_share() {
  mkdir -p "$2"
  mount -t 9p -o ro,trans=virtio,msize=512000,cache=loose "$1" "$2"
}

mountroot() {
  mount_share rescue /run/lab/rescue
  mkdir -p /run/lab/lower /run/lab/memory
  mount -t squashfs -o loop,ro /run/lab/rescue/root.squashfs /run/lab/lower
  mount -t tmpfs tmpfs /run/lab/memory
  mkdir /run/lab/memory/upper /run/lab/memory/work
  mount -t overlay -o lowerdir=/run/lab/lower,upperdir=/run/lab/memory/upper,workdir=/run/lab/memory/work overlay "$rootmnt"

  mount_share install "$rootmnt/root/.oldroot/nfs/install"
  mount_share images "$rootmnt/root/.oldroot/nfs/images"
  # What differs at each boot: the keys and the addresses.
  mount_share boot /run/lab/boot
  cp -r /run/lab/boot/. "$rootmnt"
}
