#!/usr/bin/env bash
# Prints the path of a Node with the major version that the image ships. If the one on PATH is another, it comes from
# conda-forge, into a folder of .tools that is on no PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

major=$(sed -nE 's/^ARG BASE_IMAGE=node:([0-9]+).*/\1/p' Dockerfile)
: "${major:?The BASE_IMAGE in Dockerfile must be node:VERSION}"
if [[ $(node --version) == "v$major".* ]]; then
  command -v node
  exit
fi

prefix=$PWD/.tools/node-$major
if [[ ! -x $prefix/bin/node ]]; then
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "Missing: Node $major. Put it on PATH, or install micromamba, mamba or conda to have it fetched." >&2
    exit 1
  fi
  echo "Installing Node $major into .tools/node-$major" >&2
  "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "nodejs=$major" >&2
fi
echo "$prefix/bin/node"
