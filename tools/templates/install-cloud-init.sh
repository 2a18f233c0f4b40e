#!/bin/bash
# Hetzner's images for dedicated servers have no cloud-init, which runs the bootstrap data.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive
apt-get update --error-on=any
apt-get install --yes cloud-init
