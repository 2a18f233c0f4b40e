#!/bin/bash
# Usage: use-ubuntu-mirror URL|none. Makes it apt's only source: one that is out of reach would fail each update.
set -euo pipefail
if [[ $1 != none ]]; then
  for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
    [[ ! -e $list ]] || mv "$list" "$list.disabled"
  done
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  for suite in "$release"{,-updates,-security}; do
    echo "deb [signed-by=/usr/share/keyrings/ubuntu-archive-keyring.gpg] $1 $suite main restricted universe"
  done >/etc/apt/sources.list.d/mirror.list
fi
