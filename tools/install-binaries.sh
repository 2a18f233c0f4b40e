#!/usr/bin/env bash
# Brings the programs that the sandbox and the linters need from conda-forge into .tools.
set -euo pipefail
cd "$(dirname "$0")/.."

declare -A package_of=(
  [etcd]=etcd
  [kube-apiserver]=kubernetes-server=1.34
  [kube-controller-manager]=kubernetes-server=1.34
  [kube-scheduler]=kubernetes-server=1.34
  [kubeadm]=kubernetes-node=1.34
  [kubelet]=kubernetes-node=1.34
  [kubectl]=kubernetes-client=1.34
  [talosctl]=talosctl
  [helm]=kubernetes-helm
  [prometheus]=prometheus
  [jq]=jq
  [bwrap]=bubblewrap
  [shellcheck]=shellcheck
  [actionlint]=actionlint
)
missing=()
for program in "${!package_of[@]}"; do
  PATH=$PWD/.tools/bin:$PATH command -v "$program" >/dev/null || missing+=("${package_of[$program]}")
done

if ((${#missing[@]})); then
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "Missing: ${missing[*]}. Put them on PATH, or install micromamba, mamba or conda to have them fetched." >&2
    exit 1
  fi
  verb=create
  [[ ! -d .tools/conda-meta ]] || verb=install
  echo "Installing ${missing[*]} into .tools"
  "$conda" "$verb" --quiet --yes --prefix "$PWD/.tools" --override-channels --channel conda-forge "${missing[@]}"
fi
tools/install-promtool.sh
