#!/usr/bin/env bash
# conda-forge's prometheus lacks promtool, so it is unpacked from the distribution's package into .tools. Installing that
# package would start a server.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools
if PATH=$tools/bin:$PATH command -v promtool >/dev/null || ! command -v apt-get >/dev/null; then exit 0; fi

folder=$(mktemp --directory)
trap 'rm -r "$folder"' EXIT
cd "$folder"
# It has had a package of its own since Debian 13.
download() { apt-get download promtool || apt-get download prometheus; } >/dev/null 2>&1
if ! download && ! { ((EUID == 0)) && apt-get update --quiet=2 && download; }; then
  echo 'promtool, which tests the alerts, could not be fetched. Run apt-get update, or put it on PATH.' >&2
  exit 0
fi
echo 'Installing promtool into .tools'
dpkg-deb --fsys-tarfile ./*.deb | tar --extract ./usr/bin/promtool
# conda installs into no folder that lacks conda-meta.
mkdir -p "$tools"/{bin,conda-meta}
touch "$tools/conda-meta/history"
install usr/bin/promtool "$tools/bin/"
