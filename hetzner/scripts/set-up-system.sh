#!/bin/bash
# cloud-init runs this at the first boot of a whole-disk image.
for index in "${!FILE_PATHS[@]}"; do
  install -D --mode="${FILE_MODES[index]}" /dev/null "${FILE_PATHS[index]}"
  printf '%s' "${FILE_TEXTS[index]}" >"${FILE_PATHS[index]}"
done
systemctl enable --now "${UNITS[@]}"
