#!/bin/bash
# Usage: build-base.sh ENGINE NAME. Makes a base image with no registry, from Debian 12 and conda-forge's Node 24.
set -euo pipefail
engine=$1 name=$2
mirror=$("$(dirname "$0")/../lab/debian-mirror.sh")
context=$(mktemp --directory)
trap 'rm -rf "$context"' EXIT

mmdebstrap --quiet --variant=essential bookworm "$context/debian.tar" "deb $mirror bookworm main"
conda=$(command -v micromamba || command -v mamba || command -v conda)
"$conda" create --quiet --yes --prefix "$context/node" --override-channels --channel conda-forge nodejs=24
# npm must trust whatever this machine trusts.
cp /etc/ssl/certs/ca-certificates.crt "$context"

cat >"$context/Dockerfile" <<'END'
FROM scratch
ADD debian.tar /
COPY node /usr/local
COPY ca-certificates.crt /etc/ssl/certs/
ENV PATH=/usr/local/bin:/usr/bin NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt
END
"$engine" build --tag "$name" "$context"
