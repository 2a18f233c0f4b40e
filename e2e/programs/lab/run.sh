#!/bin/bash
# What `make lab` runs. docs/contributing/lab.md describes it.
set -euo pipefail
lab=e2e/programs/lab
scenarios=${ONLY:-installimage disks bios uefi}

needs_installer() {
  [[ $1 == *installimage* || $1 == *disks* ]]
}

if needs_installer "$scenarios" && [[ ! -f ${INSTALLIMAGE_DIR:-}/installimage ]]; then
  cat >&2 <<'END'
The lab runs Hetzner's installer, and INSTALLIMAGE_DIR must name a folder that holds it:

  git clone https://github.com/hetzneronline/installimage ../installimage
  make lab INSTALLIMAGE_DIR=../installimage

The scenarios with a whole-disk image need none: make lab ONLY='bios uefi'
END
  exit 1
fi

make --no-print-directory build tools
$lab/install-programs.sh iproute2 mmdebstrap openssh-client ovmf qemu-system-x86 qemu-utils squashfs-tools vde-switch zstd

# Old images and logs are deleted, so they are kept in a folder that holds nothing else.
cache=$(realpath --canonicalize-missing "${LAB_CACHE:-.lab}/capi-hetzner-lab")
mkdir -p "$cache"
rescue=$($lab/images/build.sh rescue "$cache")

# Some virtual machines offer a /dev/kvm that cannot run firmware. Their processors show neither flag.
accelerator=tcg
if [[ -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo; then accelerator=kvm; fi

keep_logs() {
  trap '' INT TERM
  rm -rf "$logs"
  mkdir -p "$logs"
  (cd "$scratch"/capi-hetzner-* && cp --parents ./*.log ./*/*.log "$logs") 2>/dev/null || true
  rm -rf "$scratch"
  echo "The logs are in $logs"
}

run_scenario() (
  images=$($lab/images/build.sh "$(needs_installer "$1" && echo system || echo disk)" "$cache")
  scratch=$(mktemp --directory --tmpdir capi-hetzner-lab-XXXXXX)
  logs=$cache/logs/$1
  trap keep_logs EXIT
  if needs_installer "$1"; then
    $lab/copy-installer.sh "$INSTALLIMAGE_DIR" "$scratch/installer"
  else
    mkdir "$scratch/installer"
  fi
  # The namespace has no way out, and no process outlives it.
  TMPDIR=$scratch bwrap --dev-bind / / --proc /proc --die-with-parent \
    --unshare-net --unshare-pid --unshare-user --uid 0 --gid 0 --cap-add CAP_NET_ADMIN \
    node tools/run.js $lab/main.ts "$1" "${LAB_ACCELERATOR:-$accelerator}" "$rescue" "$images" "$scratch/installer"
)

for name in $scenarios; do run_scenario "$name"; done
