#!/bin/bash
# Runs Hetzner's installimage on the disks in WWNS.
devices=()
take_disks
find_devices "${WWNS[@]}"
# It removes every logical volume, volume group and physical volume that it can see.
hide_other_disks "${devices[@]}"
for index in "${!devices[@]}"; do echo "DRIVE$((index + 1)) ${devices[index]}"; done >installimage.conf
printf '%s' "$CONFIGURATION" >>installimage.conf
printf '%s\n' "$AUTHORIZED_KEY" >authorized_keys
printf '%s' "$HOOK" >hook
printf '%s' "$POST_MOUNT" >/root/post-mount
chmod 700 hook /root/post-mount

# A bad configuration is explained in the debug log alone, and a failed step there above its first FAILED.
cause_of_failure() {
  local log
  log=$(sed -E 's/^\[[0-9:]+\] (: +)?//; /^=> FAILED|^cleaning up$/,$d' /root/debug.txt | grep -a .) || true
  if grep -aq '^Cancelled' output; then
    grep -a -A 2 -iE '^error:' <<<"$log" || tail --lines=3 <<<"$log"
  else
    { grep -a '^# ' <<<"$log" | tail --lines=1 && tac <<<"$log" | sed '/^# /,$d' | tac | tail --lines=6; } | grep -a . ||
      tail --lines=6 output
  fi
}

status=0
# The x skips its countdown.
TERM=xterm /root/.oldroot/nfs/install/installimage -a -c "$PWD/installimage.conf" -x "$PWD/hook" \
  -K "$PWD/authorized_keys" -t no <<<x >output 2>&1 || status=$?
give_up_disks
((status == 0)) || fail InstallImageNotSuccessful "$(cause_of_failure)"
rm hook

# A failed hook does not fail installimage, so only the hook's own last words count.
host_keys=$(cat output /root/debug.txt | tr -d '\r' | sed -n 's/.*capi-hetzner host key: //p')
[[ -n $host_keys ]] || fail PostInstallScriptFailed "$(grep -a -B 8 'capi-hetzner failed' output || tail --lines=8 output)"
section host-keys
echo "$host_keys"
