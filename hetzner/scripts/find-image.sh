#!/bin/bash
# Makes sure that FILE is there and has the digests in SHA256S. With CURL_CONFIG, it downloads the file first.
if [[ -n $CURL_CONFIG ]]; then
  mkdir -p "$(dirname "$FILE")"
  if ! problem=$(printf '%s' "$CURL_CONFIG" | curl --config - --fail --output "$FILE" 2>&1); then
    fail ImageDownloadFailed "$problem"
  fi
elif [[ ! -f $FILE ]]; then
  shopt -s nullglob
  similar=("${FILE%.t*}".t*)
  fail ImageNotFound "The rescue system has no file $FILE${similar[*]:+, but has ${similar[*]}}"
fi
for expected in "${SHA256S[@]}"; do
  read -r digest _ < <(sha256sum <"$FILE")
  [[ $digest == "$expected" ]] || fail ImageDigestMismatch "The image has the SHA-256 digest $digest, not $expected"
done
