#!/bin/bash
# installimage runs this inside the new system. Its output reaches Hetzner, so it prints no secret.
give_up() {
  echo "capi-hetzner failed: $1"
  exit 1
}

# installimage would leave this file, with the bootstrap data in it, on the disk.
rm -f /post-install

printf '%s\n' "$USER_SCRIPT" >/root/post-install-script
env -u LC_ALL bash /root/post-install-script || give_up "postInstallScript exited with $?"
rm /root/post-install-script
[[ -e /etc/cloud/cloud.cfg ]] || give_up 'the image has no cloud-init; install it in postInstallScript'

for index in "${!FILE_PATHS[@]}"; do
  mkdir -p "$(dirname "${FILE_PATHS[index]}")"
  install --mode="${FILE_MODES[index]}" /dev/null "${FILE_PATHS[index]}"
  printf '%s' "${FILE_TEXTS[index]}" >"${FILE_PATHS[index]}"
done
for unit in "${UNITS[@]}"; do systemctl enable "$unit" || give_up "could not enable $unit"; done

# The first boot would add the types that the image lacks, and we would not know those keys.
ssh-keygen -A
for key in /etc/ssh/ssh_host_*_key.pub; do echo "capi-hetzner host key: $(<"$key")"; done
