#!/bin/bash
# Usage: import-images.sh NAME. With no registry in reach, BusyBox serves as the pause image and as the image NAME.
set -euo pipefail
pause=$(sed -n 's/^ *sandbox_image = "\(.*\)"/\1/p' /etc/containerd/config.toml)
cd "$(mktemp --directory)"

# shellcheck disable=SC2046 # One word for each library.
tar --create --dereference --file=layer.tar /usr/bin/busybox $(ldd /usr/bin/busybox | grep -o '/\S*') 2>/dev/null
read -r digest _ < <(sha256sum layer.tar)
cat >config.json <<END
{
  "os": "linux",
  "architecture": "amd64",
  "config": {"Cmd": ["/usr/bin/busybox", "sleep", "1d"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}
}
END
echo "[{\"Config\": \"config.json\", \"Layers\": [\"layer.tar\"], \"RepoTags\": [\"$pause\", \"$1\"]}]" >manifest.json
tar --create manifest.json config.json layer.tar | ctr --namespace=k8s.io images import -
