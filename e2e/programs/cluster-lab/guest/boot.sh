#!/bin/bash
# Usage: boot.sh IMAGE DISK CGROUP USER_NAMESPACE, in a mount namespace of its own. Boots systemd in a container.
# It prints the ID of the container's first process, and goes on when it reads a line: the network is connected meanwhile.
set -euo pipefail
image=$1 disk=$2 cgroup=$3 user_namespace=$4
owner=$(stat --format=%u "$image")

start_systemd() {
  read -r pid _ </proc/self/stat
  echo "$pid"
  read -r
  mount --rbind /run/root /run/root
  cd /run/root
  mount --types proc proc proc
  mount --types sysfs sys sys
  mount --types cgroup2 cgroup2 sys/fs/cgroup
  mkdir -p dev/{pts,shm} .old
  mount --types devpts --options newinstance,ptmxmode=666,gid=5 devpts dev/pts
  ln --symbolic pts/ptmx dev/ptmx
  pivot_root . .old
  cd /
  umount --lazy /.old
  mount --make-rshared /
  exec env --ignore-environment container=other setsid /lib/systemd/systemd </dev/null >/dev/null 2>&1
}

cd "$disk"
mkdir -p work /run/root
mount --types overlay --options "lowerdir=$image,upperdir=files,workdir=work" overlay /run/root
# An overlay cannot hold the upper layer of another. The logs are apart so that they can be kept.
for path in var/lib/containerd var/lib/kubelet var/log; do
  install --directory --owner="$owner" --group="$owner" "${path##*/}" "/run/root/$path"
  mount --bind "${path##*/}" "/run/root/$path"
done
mount --types tmpfs --options "mode=755,uid=$owner,gid=$owner" dev /run/root/dev
for device in null zero full random urandom tty; do
  touch "/run/root/dev/$device"
  mount --bind "/dev/$device" "/run/root/dev/$device"
done
# Volumes appear here as they are attached.
mkdir -p by-id /run/root/dev/disk/by-id
mount --bind by-id /run/root/dev/disk/by-id

# The cgroup has no controllers, so the kubelet and systemd can limit nothing.
mkdir "$cgroup"
chown --recursive "$owner:$owner" "$cgroup"
echo $$ >"$cgroup/cgroup.procs"
cd /
exec nsenter --user="$user_namespace" unshare --mount --pid --net --ipc --uts --cgroup --fork \
  bash --norc -euc "$(declare -f start_systemd); start_systemd"
