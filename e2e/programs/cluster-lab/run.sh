#!/bin/bash
# What `make lab-cluster` runs. docs/contributing/cluster-lab.md describes it.
set -euo pipefail
lab=e2e/programs/cluster-lab

if [[ ! -x ${CAPI_BIN_DIR:-}/clusterctl ]]; then
  echo "The cluster lab runs Cluster API's own programs, and CAPI_BIN_DIR must name a folder that holds them." >&2
  echo 'See "Journeys" in docs/contributing/development.md.' >&2
  exit 1
fi
# Only root can hand a range of user IDs to the containers.
((EUID == 0)) || exec sudo --preserve-env env "PATH=$PATH" "$0"

e2e/programs/lab/install-programs.sh iproute2 mmdebstrap nftables nmap openssh-client

# Old images and logs are deleted, so they are kept in a folder that holds nothing else.
cache=$(realpath --canonicalize-missing "${LAB_CACHE:-.lab}/capi-hetzner-cluster-lab")
mkdir -p "$cache"
system=$($lab/images/build.sh system "$cache")
kubernetes=$($lab/images/build.sh kubernetes "$cache")

# The containers' disks need a file system that can be an overlay's upper layer, which /tmp may not be.
scratch=$(mktemp --directory "$cache/run-XXXXXX")
cgroup=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET)/capi-hetzner-${scratch##*/}

clean_up() {
  trap '' INT TERM
  echo 1 >"$cgroup/cgroup.kill"
  for _ in {1..100}; do
    if grep --quiet 'populated 0' "$cgroup/cgroup.events"; then break; fi
    sleep 0.3
  done
  find "$cgroup" -depth -type d -exec rmdir {} +
  rm -rf "$cache/logs"
  mkdir "$cache/logs"
  (cd "$scratch"/capi-hetzner-* && cp --recursive --parents ./*.log ./*/*.log servers/*/log "$cache/logs") 2>/dev/null || true
  rm -rf "$scratch"
  echo "The logs are in $cache/logs"
}
mkdir "$cgroup"
trap clean_up EXIT

# The network namespace has no way out, and no process or mount outlives the others. bash stays, to reap orphans.
TMPDIR=$scratch unshare --net --mount --pid --mount-proc --kill-child \
  bash -c 'mount --types tmpfs --options mode=755 lab /run && "$@"; exit' lab \
  node tools/run.js $lab/main.ts "$system" "$kubernetes" "$cgroup"
