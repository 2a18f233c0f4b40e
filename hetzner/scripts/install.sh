#!/bin/bash
# Runs Hetzner's installimage on the disks in WWNS.
devices=()
find_devices "${WWNS[@]}"
for index in "${!devices[@]}"; do echo "DRIVE$((index + 1)) ${devices[index]}"; done >installimage.conf
printf '%s' "$CONFIGURATION" >>installimage.conf
printf '%s\n' "$AUTHORIZED_KEY" >authorized_keys
printf '%s' "$HOOK" >hook
chmod 700 hook

# The x skips its countdown.
if ! TERM=xterm /root/.oldroot/nfs/install/installimage -a -c "$PWD/installimage.conf" -x "$PWD/hook" \
  -K "$PWD/authorized_keys" -t no <<<x >output 2>&1; then
  # It explains a bad configuration in the debug log alone.
  fail InstallImageNotSuccessful "$(grep -a ERROR /root/debug.txt || tail --lines=6 output)"
fi
rm hook

# A failed hook does not fail installimage, so only the hook's own last words count.
host_keys=$(cat output /root/debug.txt | tr -d '\r' | sed -n 's/.*capi-hetzner host key: //p')
[[ -n $host_keys ]] || fail PostInstallScriptFailed "$(grep -a -B 8 'capi-hetzner failed' output || tail --lines=8 output)"
section host-keys
echo "$host_keys"
