#!/bin/bash
# Usage: copy-installer.sh FROM TO. Makes a working copy of installimage with every outside address pointed at loopback.
set -euo pipefail
mkdir -p "$2"
cp -r "$1"/* "$2"
sed -i -E 's#(https?://)[[:alnum:].-]+\.[[:alpha:]]+#\1127.0.0.1#g' "$2"/*.sh
# It never ends unless it has two name servers of each family, whose addresses end differently.
sed -i -E '/^export (STATSSERVER4|NTPSERVERS|AUTH_DNS[0-9])=/s/"[^"]+"/"127.0.0.1"/g
  /^export STATSSERVER6=/s/=.*/="[::1]"/
  /^export DNSRESOLVER=/s/=.*/=(127.0.0.1 127.0.0.2)/
  /^export DNSRESOLVER_V6=/s/=.*/=(::ffff:7f00:1 ::ffff:7f00:2)/' "$2/config.sh"
