#!/bin/bash
# Prints where this machine gets Debian's packages.
set -euo pipefail

# shellcheck disable=SC2016 # apt fills it in.
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
if [[ -z $mirror ]]; then
  echo 'apt knows no Debian mirror: run apt-get update, or name one in DEBIAN_MIRROR.' >&2
  exit 1
fi
echo "$mirror"
