#!/bin/bash
# installimage runs this once it has mounted the new file systems, so that an install that is cut short has its marker file.
for root in /installimage.*/hdd; do
  # A failure here would end the install with no word of why. The hook writes the marker file again.
  printf '%s' "$MARK" | install -D --mode=644 /dev/stdin "$root$MARK_PATH" || true
done
