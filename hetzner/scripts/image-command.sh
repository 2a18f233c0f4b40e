#!/bin/bash
# Has the administrator's program write an image. DISKS are passed as they are, unless RESOLVE asks for device names.
take_disks
if [[ -n $RESOLVE ]]; then
  devices=()
  find_devices "${DISKS[@]}"
  hide_other_disks "${devices[@]}"
  [[ $RESOLVE == wwn ]] || DISKS=("${devices[@]#/dev/}")
fi
printf '%s' "$PROGRAM" | base64 --decode >program
chmod 700 program
install --mode=600 /dev/null /root/bootstrap.data
printf '%s' "$BOOTSTRAP_DATA" >/root/bootstrap.data
for variable in "${ENVIRONMENT[@]}"; do export "${variable?}"; done

status=0
(cd /root && "$OLDPWD/program" "$IMAGE_URL" /root/bootstrap.data "$HOST_NAME" "${DISKS[*]}") >output 2>&1 || status=$?
give_up_disks
rm -f /root/bootstrap.data
[[ $status == 0 && $(grep -a . output | tail --lines=1) == *IMAGE_URL_DONE* ]] ||
  fail ImageCommandFailed "It exited with $status, and must end by printing IMAGE_URL_DONE: $(tail --lines=6 output)"
