#!/bin/bash
# Usage: build.sh rescue|system|disk CACHE. Builds an image unless CACHE has one from the same recipe, and prints its folder.
set -euo pipefail
name=$1 cache=$2
cd "$(dirname "$0")"

recipe=$(cat build.sh trim.dpkg "$name"/* | sha256sum | cut --characters=-12)
image=$cache/$name-$recipe
echo "$image"
[[ ! -d $image ]] || exit 0

mirror=$(../debian-mirror.sh)
echo "Building the $name image, which takes a few minutes. Its log is $cache/$name.log" >&2
draft=$(mktemp --directory "$cache/draft-XXXXXX")
trap 'rm -rf "$draft"' EXIT

root_as_tar() {
  # shellcheck disable=SC2016 # mmdebstrap gives each hook the new root as $1.
  mmdebstrap --variant=apt --architectures=amd64 --format=tar --dpkgopt="$PWD/trim.dpkg" \
    --include="$(grep -v '^#' "$name/packages" | xargs)" \
    --essential-hook='mkdir -p "$1/etc/initramfs-tools/conf.d"' \
    --essential-hook='printf "MODULES=list\nCOMPRESS=lz4\n" >"$1/etc/initramfs-tools/conf.d/lab"' \
    --customize-hook="copy-in $name /tmp" \
    --customize-hook="chroot \"\$1\" env --chdir=/tmp/$name bash customize.sh" \
    "$@" bookworm - "deb $mirror bookworm main"
}

case $name in
rescue)
  root_as_tar --customize-hook="download /vmlinuz $draft/kernel" --customize-hook="download /initrd.img $draft/initrd" |
    sqfstar -quiet -no-progress -comp lz4 "$draft/root.squashfs"
  ;;
system)
  # installimage reads the distribution from the file's name.
  root_as_tar | zstd -1 -o "$draft/Debian-1200-bookworm-amd64-base.tar.zst"
  ;;
disk)
  # shellcheck disable=SC2016 # As above.
  root_as_tar --customize-hook="download /out/disk.raw $draft/disk.raw" --customize-hook='rm -r "$1/out"' >/dev/null
  qemu-img convert -c -O qcow2 -o compression_type=zstd "$draft/disk.raw" "$draft/debian-amd64.qcow2"
  zstd -1 --rm "$draft/disk.raw" -o "$draft/debian-amd64.raw.zst"
  ;;
esac >"$cache/$name.log" 2>&1

rm -rf "${cache:?}/$name"-*
mv "$draft" "$image"
