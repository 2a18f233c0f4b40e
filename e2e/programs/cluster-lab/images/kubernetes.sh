#!/bin/bash
# Usage: kubernetes.sh FOLDER MIRROR. Writes what a node downloads: release/ with programs, and layers/ for images.
set -euo pipefail
out=$1 mirror=$2
conda=$(command -v micromamba || command -v mamba || command -v conda)
mkdir "$out"/{layers,fetched}

fetch() { "$conda" create --quiet --yes --prefix "$out/fetched/$1" --override-channels --channel conda-forge "${@:2}"; }
add_checksum() { sha256sum <"$1" | cut --characters=-64 >"$1.sha256"; }
# Usage: layer NAME PROGRAM
layer() {
  tar --create --file="$out/layers/$1" --owner=0 --group=0 --dereference --transform='s|^|usr/bin/|' \
    --directory="$(dirname "$2")" "$(basename "$2")"
  add_checksum "$out/layers/$1"
}

for version in 1.33.4 1.34.3; do
  fetch $version kubernetes-{client,node,server}=$version
  for program in kube-{apiserver,controller-manager,scheduler,proxy}; do
    layer "$program:v$version" "$out/fetched/$version/bin/$program"
  done
  for program in kubeadm kubelet kubectl; do
    install -D "$out/fetched/$version/bin/$program" "$out/release/v$version/bin/linux/amd64/$program"
    add_checksum "$out/release/v$version/bin/linux/amd64/$program"
  done
done

fetch coredns coredns=1.8.4
layer coredns "$out/fetched/coredns/bin/coredns"

# conda-forge's etcd and Debian 12's are too old for kubeadm.
mmdebstrap --variant=extract --architectures=amd64 --include=etcd-server trixie "$out/fetched/etcd" "deb $mirror trixie main"
layer etcd "$out/fetched/etcd/usr/bin/etcd"
rm -rf "$out/fetched"
