#!/bin/bash
# Usage: install-kubernetes VERSION BINARIES_URL IMAGE_REPOSITORY. Makes a stock Ubuntu 24.04 ready for kubeadm.
set -euo pipefail
version=v$(cut --delimiter=v --fields=2 <<<"$1") # v1.34.1 or 1.34.1
binaries=$(sed -E 's|/+$||' <<<"$2")
images=$3
export DEBIAN_FRONTEND=noninteractive

swapoff --all
sed -i '/^[^#].*[[:space:]]swap[[:space:]]/s/^/#/' /etc/fstab
printf '%s\n' overlay br_netfilter >/etc/modules-load.d/kubernetes.conf
modprobe --all overlay br_netfilter
printf '%s = 1\n' net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables >/etc/sysctl.d/99-zz-kubernetes.conf
sysctl --load /etc/sysctl.d/99-zz-kubernetes.conf

# Unattended upgrades may hold apt's locks during the first boot.
for attempt in $(seq 30); do
  apt-get update --error-on=any && apt-get install --yes ca-certificates conntrack containerd curl iptables nftables && break
  ((attempt < 30))
  sleep 10
done

download() { curl --fail --silent --show-error --location --retry 8 --retry-all-errors "$@"; }
for program in kubeadm kubelet kubectl; do
  url=$binaries/$version/bin/linux/$(dpkg --print-architecture)/$program
  download --output "/tmp/$program" "$url"
  sha256sum --check <<<"$(download "$url.sha256")  /tmp/$program"
  install "/tmp/$program" /usr/bin/
  rm "/tmp/$program"
done

# The kubelet and containerd must agree on the cgroup driver and the pause image.
pause=$(kubeadm config images list --kubernetes-version "$version" --image-repository "$images" | grep /pause:)
mkdir -p /etc/containerd /etc/kubernetes/manifests
cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$pause"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
  SystemdCgroup = true
END

cat >/etc/systemd/system/kubelet.service <<'END'
[Unit]
Description=Kubernetes node agent
Wants=network-online.target containerd.service
After=network-online.target containerd.service
StartLimitIntervalSec=0

[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
END

systemctl daemon-reload
systemctl enable containerd kubelet
systemctl restart containerd
