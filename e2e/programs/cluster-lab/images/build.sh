#!/bin/bash
# Usage: build.sh NAME CACHE. Runs the recipe NAME.sh unless CACHE has its result, and prints the result's folder.
set -euo pipefail
name=$1 cache=$2
cd "$(dirname "$0")"

image=$cache/$name-$(cat "$name.sh" ../../lab/images/trim.dpkg | sha256sum | cut --characters=-12)
echo "$image"
[[ ! -d $image ]] || exit 0

echo "Building the $name image, which takes a few minutes. Its log is $cache/$name.log" >&2
draft=$(mktemp --directory "$cache/draft-XXXXXX")
trap 'rm -rf "$draft"' EXIT
mirror=$(../../lab/debian-mirror.sh)
nice -n 10 "./$name.sh" "$draft" "$mirror" >"$cache/$name.log" 2>&1 || { tail "$cache/$name.log" >&2 && exit 1; }
chmod 755 "$draft"
rm -rf "${cache:?}/$name"-*
mv "$draft" "$image"
