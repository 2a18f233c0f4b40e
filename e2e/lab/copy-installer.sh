#!/bin/bash
# Usage: copy-installer.sh FROM TO. Makes a working copy of installimage with every outside address pointed at loopback.
set -euo pipefail
mkdir -p "$2"
cp -r "$1"/* "$2"
sed -i -E 's#(https?://)[[:alnum:].-]+\.[[:alpha:]]+#\1127.0.0.1#g' "$2"/*.sh
# Each list keeps its length: how many name servers a node has matters to the kubelet.
sed -i -E '/^export (STATSSERVER4|DNSRESOLVER|NTPSERVERS|AUTH_DNS[0-9])=/s/"[^"]+"/"127.0.0.1"/g
  /^export DNSRESOLVER_V6=/s/"[^"]+"/"::1"/g
  /^export STATSSERVER6=/s/"[^"]+"/"[::1]"/' "$2/config.sh"
