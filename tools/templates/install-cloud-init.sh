#!/bin/bash
# Hetzner's images for dedicated servers have no cloud-init, which runs the bootstrap data.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive
apt-get update --error-on=any
apt-get install --yes cloud-init
# The operator reads the disks' health with smartctl. A node works without it, and its host says that it is missing.
apt-get install --yes --no-install-recommends smartmontools || true
