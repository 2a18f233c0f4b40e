#!/bin/bash
# Usage: prepare-flatcar VERSION BINARIES_URL. Makes a stock Flatcar ready for kubeadm. Its /usr cannot be written to.
set -euo pipefail
version=v$(cut --delimiter=v --fields=2 <<<"$1") # v1.34.1 or 1.34.1
architecture=$(uname --machine | sed 's/x86_64/amd64/; s/aarch64/arm64/')
folder=$(sed -E 's|/+$||' <<<"$2")/$version/bin/linux/$architecture

cd /opt/bin
for program in kubeadm kubelet kubectl; do
  curl --fail --silent --show-error --location --retry 8 --retry-all-errors --remote-name-all "$folder/$program"{,.sha256}
  sha256sum --check <<<"$(<"$program.sha256")  $program"
  chmod +x "$program"
  rm "$program.sha256"
done

# The operator has written this file, for cloud and dedicated servers alike.
address=$(sed -n 's/^PRIVATE_IPV4=//p' /etc/capi-hetzner/addresses.env | grep .)
sed -i "s/NODE_ADDRESS/$address/g" /etc/kubeadm.yml
mkdir -p /etc/kubernetes/manifests
