#!/usr/bin/env bash
# Prints the first container engine that works. A docker client with no daemon does not.
for engine in docker podman buildah; do
  if "$engine" info >/dev/null 2>&1; then exec echo "$engine"; fi
done
echo 'No container engine works here: install docker, podman or buildah.' >&2
exit 1
