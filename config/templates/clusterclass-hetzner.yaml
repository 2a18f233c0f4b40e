# Generated from tools/templates/ by `make generate`.
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerClusterTemplate
metadata:
  name: hetzner-v3
spec:
  template:
    metadata:
      annotations:
        capi.syself.com/use-hrobot-provider-id-for-baremetal: "true"
    spec:
      controlPlaneRegions:
        - fsn1
      controlPlaneLoadBalancer:
        region: fsn1
        targetAddressFamily: ipv4
        healthCheck:
          protocol: https
          path: /readyz
          statusCodes:
            - "200"
          intervalSeconds: 4
          timeoutSeconds: 3
          retries: 3
      hetznerSecretRef:
        name: hetzner
        key:
          hcloudToken: hcloud
      hcloudNetwork:
        enabled: true
      hcloudPlacementGroups:
        - name: control-plane
      hcloudFirewalls:
        - name: nodes
          appliesTo: All
          rules:
            - direction: in
              protocol: tcp
              port: "22"
              sourceIPs: []
      sshKeys:
        hcloud:
          - name: patched
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata:
  name: hetzner-control-plane-v3
spec:
  template:
    spec:
      rollout:
        before:
          certificatesExpiryDays: 60
        strategy:
          type: RollingUpdate
          rollingUpdate:
            maxSurge: 1
      kubeadmConfigSpec:
        clusterConfiguration:
          imageRepository: patched
          apiServer:
            extraArgs:
              - name: kubelet-certificate-authority
                value: /etc/kubernetes/pki/ca.crt
              - name: shutdown-delay-duration
                value: 20s
              - name: shutdown-send-retry-after
                value: "true"
              - name: shutdown-watch-termination-grace-period
                value: 5s
          controllerManager:
            extraArgs:
              - name: cloud-provider
                value: external
        initConfiguration:
          localAPIEndpoint:
            advertiseAddress: NODE_ADDRESS
          timeouts:
            kubernetesAPICallSeconds: 300
          nodeRegistration:
            kubeletExtraArgs:
              - name: cloud-provider
                value: external
              - name: node-ip
                value: NODE_ADDRESS
          patches:
            directory: /etc/kubernetes/patches
        joinConfiguration:
          controlPlane:
            localAPIEndpoint:
              advertiseAddress: NODE_ADDRESS
          nodeRegistration:
            kubeletExtraArgs:
              - name: cloud-provider
                value: external
              - name: node-ip
                value: NODE_ADDRESS
          patches:
            directory: /etc/kubernetes/patches
        files:
          - path: /etc/kubernetes/patches/kubeletconfiguration+merge.yaml
            content: |
              serverTLSBootstrap: true
              resolvConf: /etc/kubernetes/resolv.conf
          - path: /usr/local/sbin/use-ubuntu-mirror
            permissions: "0755"
            content: |
              #!/bin/bash
              # Usage: use-ubuntu-mirror URL|none. Makes it apt's only source: one that is out of reach would fail each update.
              set -euo pipefail
              if [[ $1 != none ]]; then
                for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
                  [[ ! -e $list ]] || mv "$list" "$list.disabled"
                done
                release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
                for suite in "$release"{,-updates,-security}; do
                  echo "deb [signed-by=/usr/share/keyrings/ubuntu-archive-keyring.gpg] $1 $suite main restricted universe"
                done >/etc/apt/sources.list.d/mirror.list
              fi
          - path: /usr/local/sbin/install-kubernetes
            permissions: "0755"
            content: |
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
          - path: /usr/local/sbin/node-firewall
            permissions: "0755"
            content: |
              #!/bin/bash
              # Usage: node-firewall METADATA_IP [OPERATOR_RANGES SSH_RANGES PUBLIC_PORTS [FAILOVER_IP]]. Commas separate a list's items.
              # Keeps pods from the metadata service. Given the lists, it also closes the public interface.
              set -eo pipefail
              devices() { grep --only-matching ' dev [^ ]*' | cut --delimiter=' ' --fields=3 | sort --unique; }

              # By their routes, since a new NIC has another name and MAC address.
              if ! uplinks=$(ip -4 route show default | devices); then
                echo 'This server has no IPv4 default route' >&2
                exit 1
              fi
              uplinks+=" $(ip -6 route show default | devices || true)"
              to_metadata=$(ip -4 route get "$1" | devices)

              allow_port() {
                for range in $(tr , ' ' <<<"$2"); do
                  if [[ $range == *:* ]]; then family=ip6; else family=ip; fi
                  echo "$family saddr $range tcp dport $1 accept"
                done
              }

              # Before kube-proxy's DNAT, after which a NodePort's packets no longer pass the input hook.
              public_chains() {
                echo 'chain public {
                  ct state established,related accept
                  icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert, mld-listener-query } accept'
                allow_port 22 "$2,$3"
                for port in $(tr , ' ' <<<"$4"); do echo "meta l4proto { tcp, udp } th dport $port accept"; done
                if [[ -n $5 ]]; then
                  echo "ip daddr $5 tcp dport 6443 accept"
                  allow_port 6443 "$2"
                fi
                echo 'drop; }'
                echo 'chain prerouting { type filter hook prerouting priority mangle;'
                for uplink in $uplinks; do echo "iifname \"$uplink\" jump public"; done
                echo '}'
              }

              # One transaction replaces these two tables, and touches no other.
              # A CNI that routes in BPF skips the forward hook, but not the egress hook, where a pod's packet has no user.
              nft --file - <<END
              table inet capi_hetzner
              delete table inet capi_hetzner
              table inet capi_hetzner {
                chain forward { type filter hook forward priority mangle; ip daddr $1 reject; }
                $(if (($# > 1)); then public_chains "$@"; fi)
              }
              table netdev capi_hetzner
              delete table netdev capi_hetzner
              table netdev capi_hetzner {
                chain egress {
                  type filter hook egress device "$to_metadata" priority 0
                  ip daddr $1 meta skuid 0 accept
                  ip daddr $1 drop
                }
              }
              END

              # After a reboot, no kubelet and so no pod starts until the rules are back.
              dropin=/etc/systemd/system/kubelet.service.d/10-node-firewall.conf
              if [[ ! -e $dropin ]]; then
                mkdir -p "$(dirname $dropin)"
                printf '[Service]\nExecStartPre=%s%s\n' "$(realpath "$0")" "$(printf " '%s'" "$@")" >$dropin
              fi
          - path: /usr/local/sbin/set-node-address
            permissions: "0755"
            content: |
              #!/bin/bash
              # Puts this cloud server's private address into kubeadm's configuration.
              set -euo pipefail
              network=/etc/systemd/network/90-private.network

              # Hetzner's hc-utils asks for a lease once, and some servers are left with none.
              ask_for_lease() {
                mac=$(ip -oneline link show | sed -n '/^[0-9]*: en/s|.*link/ether \([^ ]*\).*|\1|p' | sed -n 1p)
                [[ -n $mac && ! -e $network ]] || return 0
                printf '%s\n' '[Match]' "MACAddress=$mac" '[Network]' DHCP=ipv4 '[DHCPv4]' UseMTU=yes UseDNS=no >"$network"
                networkctl reload
              }

              # Hetzner calls the public interface eth0. The private one may be plugged in after the boot.
              for attempt in $(seq 150); do
                address=$(ip -4 -oneline address show scope global | awk -F '[ /]+' \
                  '$2 != "eth0" && $4 !~ /^169\.254\./ && !found++ { print $4 }')
                [[ -z $address ]] || exec sed -i "s/NODE_ADDRESS/$address/g" /run/kubeadm/kubeadm*.yaml
                if ((attempt > 15)); then ask_for_lease; fi
                sleep 2
              done
              echo 'This server has no private IPv4 address' >&2
              exit 1
          - path: /usr/local/sbin/choose-name-servers
            permissions: "0755"
            content: |
              #!/bin/bash
              # Usage: choose-name-servers FILE. Writes the resolv.conf that the kubelet hands to pods.
              set -euo pipefail

              # With systemd-resolved, /etc/resolv.conf names a loopback address.
              source=/run/systemd/resolve/resolv.conf
              [[ -e $source ]] || source=/etc/resolv.conf

              # The kubelet takes three of Hetzner's four. Two of the four are IPv6, which the pod network lacks.
              {
                grep --max-count=3 '^nameserver[^:]*$' "$source" || grep --max-count=3 '^nameserver' "$source" || true
                sed -n '/^\(search\|options\)/p' "$source"
              } >"$1"
        preKubeadmCommands:
          - /usr/local/sbin/use-ubuntu-mirror 'patched' || exit
          - /usr/local/sbin/install-kubernetes CAPI_HETZNER_MACHINE_VERSION 'patched' 'patched' || exit
          - /usr/local/sbin/node-firewall 'patched' || exit
          - /usr/local/sbin/set-node-address || exit
          - /usr/local/sbin/choose-name-servers /etc/kubernetes/resolv.conf || exit
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudMachineTemplate
metadata:
  name: hetzner-control-plane-v3
spec:
  template:
    metadata:
      annotations:
        capi.syself.com/http-health-check-for-controlplane-loadbalancer: "true"
    spec:
      type: patched
      imageName: ubuntu-24.04
      placementGroupName: control-plane
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudMachineTemplate
metadata:
  name: hetzner-cloud-v3
spec:
  template:
    spec:
      type: patched
      imageName: ubuntu-24.04
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: hetzner-cloud-v3
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            - name: cloud-provider
              value: external
            - name: node-ip
              value: NODE_ADDRESS
        patches:
          directory: /etc/kubernetes/patches
      files:
        - path: /etc/kubernetes/patches/kubeletconfiguration+merge.yaml
          content: |
            serverTLSBootstrap: true
            resolvConf: /etc/kubernetes/resolv.conf
        - path: /usr/local/sbin/use-ubuntu-mirror
          permissions: "0755"
          content: |
            #!/bin/bash
            # Usage: use-ubuntu-mirror URL|none. Makes it apt's only source: one that is out of reach would fail each update.
            set -euo pipefail
            if [[ $1 != none ]]; then
              for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
                [[ ! -e $list ]] || mv "$list" "$list.disabled"
              done
              release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
              for suite in "$release"{,-updates,-security}; do
                echo "deb [signed-by=/usr/share/keyrings/ubuntu-archive-keyring.gpg] $1 $suite main restricted universe"
              done >/etc/apt/sources.list.d/mirror.list
            fi
        - path: /usr/local/sbin/install-kubernetes
          permissions: "0755"
          content: |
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
        - path: /usr/local/sbin/node-firewall
          permissions: "0755"
          content: |
            #!/bin/bash
            # Usage: node-firewall METADATA_IP [OPERATOR_RANGES SSH_RANGES PUBLIC_PORTS [FAILOVER_IP]]. Commas separate a list's items.
            # Keeps pods from the metadata service. Given the lists, it also closes the public interface.
            set -eo pipefail
            devices() { grep --only-matching ' dev [^ ]*' | cut --delimiter=' ' --fields=3 | sort --unique; }

            # By their routes, since a new NIC has another name and MAC address.
            if ! uplinks=$(ip -4 route show default | devices); then
              echo 'This server has no IPv4 default route' >&2
              exit 1
            fi
            uplinks+=" $(ip -6 route show default | devices || true)"
            to_metadata=$(ip -4 route get "$1" | devices)

            allow_port() {
              for range in $(tr , ' ' <<<"$2"); do
                if [[ $range == *:* ]]; then family=ip6; else family=ip; fi
                echo "$family saddr $range tcp dport $1 accept"
              done
            }

            # Before kube-proxy's DNAT, after which a NodePort's packets no longer pass the input hook.
            public_chains() {
              echo 'chain public {
                ct state established,related accept
                icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert, mld-listener-query } accept'
              allow_port 22 "$2,$3"
              for port in $(tr , ' ' <<<"$4"); do echo "meta l4proto { tcp, udp } th dport $port accept"; done
              if [[ -n $5 ]]; then
                echo "ip daddr $5 tcp dport 6443 accept"
                allow_port 6443 "$2"
              fi
              echo 'drop; }'
              echo 'chain prerouting { type filter hook prerouting priority mangle;'
              for uplink in $uplinks; do echo "iifname \"$uplink\" jump public"; done
              echo '}'
            }

            # One transaction replaces these two tables, and touches no other.
            # A CNI that routes in BPF skips the forward hook, but not the egress hook, where a pod's packet has no user.
            nft --file - <<END
            table inet capi_hetzner
            delete table inet capi_hetzner
            table inet capi_hetzner {
              chain forward { type filter hook forward priority mangle; ip daddr $1 reject; }
              $(if (($# > 1)); then public_chains "$@"; fi)
            }
            table netdev capi_hetzner
            delete table netdev capi_hetzner
            table netdev capi_hetzner {
              chain egress {
                type filter hook egress device "$to_metadata" priority 0
                ip daddr $1 meta skuid 0 accept
                ip daddr $1 drop
              }
            }
            END

            # After a reboot, no kubelet and so no pod starts until the rules are back.
            dropin=/etc/systemd/system/kubelet.service.d/10-node-firewall.conf
            if [[ ! -e $dropin ]]; then
              mkdir -p "$(dirname $dropin)"
              printf '[Service]\nExecStartPre=%s%s\n' "$(realpath "$0")" "$(printf " '%s'" "$@")" >$dropin
            fi
        - path: /usr/local/sbin/set-node-address
          permissions: "0755"
          content: |
            #!/bin/bash
            # Puts this cloud server's private address into kubeadm's configuration.
            set -euo pipefail
            network=/etc/systemd/network/90-private.network

            # Hetzner's hc-utils asks for a lease once, and some servers are left with none.
            ask_for_lease() {
              mac=$(ip -oneline link show | sed -n '/^[0-9]*: en/s|.*link/ether \([^ ]*\).*|\1|p' | sed -n 1p)
              [[ -n $mac && ! -e $network ]] || return 0
              printf '%s\n' '[Match]' "MACAddress=$mac" '[Network]' DHCP=ipv4 '[DHCPv4]' UseMTU=yes UseDNS=no >"$network"
              networkctl reload
            }

            # Hetzner calls the public interface eth0. The private one may be plugged in after the boot.
            for attempt in $(seq 150); do
              address=$(ip -4 -oneline address show scope global | awk -F '[ /]+' \
                '$2 != "eth0" && $4 !~ /^169\.254\./ && !found++ { print $4 }')
              [[ -z $address ]] || exec sed -i "s/NODE_ADDRESS/$address/g" /run/kubeadm/kubeadm*.yaml
              if ((attempt > 15)); then ask_for_lease; fi
              sleep 2
            done
            echo 'This server has no private IPv4 address' >&2
            exit 1
        - path: /usr/local/sbin/choose-name-servers
          permissions: "0755"
          content: |
            #!/bin/bash
            # Usage: choose-name-servers FILE. Writes the resolv.conf that the kubelet hands to pods.
            set -euo pipefail

            # With systemd-resolved, /etc/resolv.conf names a loopback address.
            source=/run/systemd/resolve/resolv.conf
            [[ -e $source ]] || source=/etc/resolv.conf

            # The kubelet takes three of Hetzner's four. Two of the four are IPv6, which the pod network lacks.
            {
              grep --max-count=3 '^nameserver[^:]*$' "$source" || grep --max-count=3 '^nameserver' "$source" || true
              sed -n '/^\(search\|options\)/p' "$source"
            } >"$1"
      preKubeadmCommands:
        - /usr/local/sbin/use-ubuntu-mirror 'patched' || exit
        - /usr/local/sbin/install-kubernetes CAPI_HETZNER_MACHINE_VERSION 'patched' 'patched' || exit
        - /usr/local/sbin/node-firewall 'patched' || exit
        - /usr/local/sbin/set-node-address || exit
        - /usr/local/sbin/choose-name-servers /etc/kubernetes/resolv.conf || exit
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudRemediationTemplate
metadata:
  name: hetzner-cloud-v3
spec:
  template:
    spec:
      strategy:
        type: Reboot
        retryLimit: 2
        timeout: 3m
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalMachineTemplate
metadata:
  name: hetzner-dedicated-v4
spec:
  template:
    spec:
      hostSelector:
        matchLabels:
          baremetal-pool: patched
      reuseHost: true
      sshSpec:
        secretRef:
          name: robot-ssh
          key:
            name: sshkey-name
            publicKey: ssh-publickey
            privateKey: ssh-privatekey
      installImage:
        image:
          path: /root/.oldroot/nfs/images/Ubuntu-2404-noble-amd64-base.tar.zst
        swraid: 0
        partitions:
          - mount: /boot/efi
            fileSystem: esp
            size: 512M
          - mount: /boot
            fileSystem: ext4
            size: 1024M
          - mount: /
            fileSystem: ext4
            size: all
        postInstallScript: |
          #!/bin/bash
          # Hetzner's images for dedicated servers have no cloud-init, which runs the bootstrap data.
          set -euo pipefail
          export DEBIAN_FRONTEND=noninteractive
          apt-get update --error-on=any
          apt-get install --yes cloud-init
          # The operator reads the disks' health with smartctl. A node works without it, and its host says that it is missing.
          apt-get install --yes --no-install-recommends smartmontools || true
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: hetzner-dedicated-v4
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            - name: cloud-provider
              value: external
            - name: node-ip
              value: "{{ ds.meta_data.vswitch_ip }}"
        patches:
          directory: /etc/kubernetes/patches
      files:
        - path: /etc/kubernetes/patches/kubeletconfiguration+merge.yaml
          content: |
            serverTLSBootstrap: true
            resolvConf: /etc/kubernetes/resolv.conf
        - path: /usr/local/sbin/use-ubuntu-mirror
          permissions: "0755"
          content: |
            #!/bin/bash
            # Usage: use-ubuntu-mirror URL|none. Makes it apt's only source: one that is out of reach would fail each update.
            set -euo pipefail
            if [[ $1 != none ]]; then
              for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
                [[ ! -e $list ]] || mv "$list" "$list.disabled"
              done
              release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
              for suite in "$release"{,-updates,-security}; do
                echo "deb [signed-by=/usr/share/keyrings/ubuntu-archive-keyring.gpg] $1 $suite main restricted universe"
              done >/etc/apt/sources.list.d/mirror.list
            fi
        - path: /usr/local/sbin/install-kubernetes
          permissions: "0755"
          content: |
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
        - path: /usr/local/sbin/node-firewall
          permissions: "0755"
          content: |
            #!/bin/bash
            # Usage: node-firewall METADATA_IP [OPERATOR_RANGES SSH_RANGES PUBLIC_PORTS [FAILOVER_IP]]. Commas separate a list's items.
            # Keeps pods from the metadata service. Given the lists, it also closes the public interface.
            set -eo pipefail
            devices() { grep --only-matching ' dev [^ ]*' | cut --delimiter=' ' --fields=3 | sort --unique; }

            # By their routes, since a new NIC has another name and MAC address.
            if ! uplinks=$(ip -4 route show default | devices); then
              echo 'This server has no IPv4 default route' >&2
              exit 1
            fi
            uplinks+=" $(ip -6 route show default | devices || true)"
            to_metadata=$(ip -4 route get "$1" | devices)

            allow_port() {
              for range in $(tr , ' ' <<<"$2"); do
                if [[ $range == *:* ]]; then family=ip6; else family=ip; fi
                echo "$family saddr $range tcp dport $1 accept"
              done
            }

            # Before kube-proxy's DNAT, after which a NodePort's packets no longer pass the input hook.
            public_chains() {
              echo 'chain public {
                ct state established,related accept
                icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert, mld-listener-query } accept'
              allow_port 22 "$2,$3"
              for port in $(tr , ' ' <<<"$4"); do echo "meta l4proto { tcp, udp } th dport $port accept"; done
              if [[ -n $5 ]]; then
                echo "ip daddr $5 tcp dport 6443 accept"
                allow_port 6443 "$2"
              fi
              echo 'drop; }'
              echo 'chain prerouting { type filter hook prerouting priority mangle;'
              for uplink in $uplinks; do echo "iifname \"$uplink\" jump public"; done
              echo '}'
            }

            # One transaction replaces these two tables, and touches no other.
            # A CNI that routes in BPF skips the forward hook, but not the egress hook, where a pod's packet has no user.
            nft --file - <<END
            table inet capi_hetzner
            delete table inet capi_hetzner
            table inet capi_hetzner {
              chain forward { type filter hook forward priority mangle; ip daddr $1 reject; }
              $(if (($# > 1)); then public_chains "$@"; fi)
            }
            table netdev capi_hetzner
            delete table netdev capi_hetzner
            table netdev capi_hetzner {
              chain egress {
                type filter hook egress device "$to_metadata" priority 0
                ip daddr $1 meta skuid 0 accept
                ip daddr $1 drop
              }
            }
            END

            # After a reboot, no kubelet and so no pod starts until the rules are back.
            dropin=/etc/systemd/system/kubelet.service.d/10-node-firewall.conf
            if [[ ! -e $dropin ]]; then
              mkdir -p "$(dirname $dropin)"
              printf '[Service]\nExecStartPre=%s%s\n' "$(realpath "$0")" "$(printf " '%s'" "$@")" >$dropin
            fi

            # A connection from the host to a Service's address starts out by the default route, and offers that route's segment
            # size. kube-proxy then sends it through the vSwitch, which would drop the answer's large packets.
            nft --file - <<END
            table ip capi_hetzner
            delete table ip capi_hetzner
            table ip capi_hetzner {
              chain clamp { type filter hook postrouting priority mangle; tcp flags & syn == syn tcp option maxseg size set rt mtu; }
            }
            END
        - path: /usr/local/sbin/choose-name-servers
          permissions: "0755"
          content: |
            #!/bin/bash
            # Usage: choose-name-servers FILE. Writes the resolv.conf that the kubelet hands to pods.
            set -euo pipefail

            # With systemd-resolved, /etc/resolv.conf names a loopback address.
            source=/run/systemd/resolve/resolv.conf
            [[ -e $source ]] || source=/etc/resolv.conf

            # The kubelet takes three of Hetzner's four. Two of the four are IPv6, which the pod network lacks.
            {
              grep --max-count=3 '^nameserver[^:]*$' "$source" || grep --max-count=3 '^nameserver' "$source" || true
              sed -n '/^\(search\|options\)/p' "$source"
            } >"$1"
      preKubeadmCommands:
        - /usr/local/sbin/use-ubuntu-mirror 'patched' || exit
        - /usr/local/sbin/install-kubernetes CAPI_HETZNER_MACHINE_VERSION 'patched' 'patched' || exit
        - /usr/local/sbin/node-firewall 'patched' 'patched' 'patched' 'patched' || exit
        - /usr/local/sbin/choose-name-servers /etc/kubernetes/resolv.conf || exit
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalRemediationTemplate
metadata:
  name: hetzner-dedicated-v4
spec:
  template:
    spec:
      strategy:
        type: Reboot
        retryLimit: 1
        timeout: 15m
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: hetzner
spec:
  infrastructure:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: HetznerClusterTemplate
      name: hetzner-v3
  controlPlane:
    metadata:
      annotations:
        capi.syself.com/http-health-check-for-controlplane-loadbalancer: "true"
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/v1beta2
      kind: KubeadmControlPlaneTemplate
      name: hetzner-control-plane-v3
    machineInfrastructure:
      templateRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: HCloudMachineTemplate
        name: hetzner-control-plane-v3
    healthCheck:
      checks:
        nodeStartupTimeoutSeconds: 1800
        unhealthyNodeConditions:
          - type: Ready
            status: Unknown
            timeoutSeconds: 300
      remediation:
        triggerIf:
          unhealthyLessThanOrEqualTo: 1
        templateRef:
          apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
          kind: HCloudRemediationTemplate
          name: hetzner-cloud-v3
    deletion:
      nodeDeletionTimeoutSeconds: 3600
  workers:
    machineDeployments:
      - class: cloud
        metadata:
          annotations:
            cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime: 7m
            capacity.cluster-autoscaler.kubernetes.io/labels: instance.hetzner.cloud/provided-by=cloud
        bootstrap:
          templateRef:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            name: hetzner-cloud-v3
        infrastructure:
          templateRef:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HCloudMachineTemplate
            name: hetzner-cloud-v3
        healthCheck:
          checks:
            nodeStartupTimeoutSeconds: 1800
            unhealthyNodeConditions:
              - type: Ready
                status: Unknown
                timeoutSeconds: 300
          remediation:
            triggerIf:
              unhealthyLessThanOrEqualTo: 3
            templateRef:
              apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
              kind: HCloudRemediationTemplate
              name: hetzner-cloud-v3
            maxInFlight: 20%
        minReadySeconds: 60
        deletion:
          nodeDeletionTimeoutSeconds: 3600
        rollout:
          strategy:
            type: RollingUpdate
            rollingUpdate:
              maxSurge: 1
              maxUnavailable: 0
      - class: dedicated
        metadata:
          annotations:
            cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime: 45m
            capacity.cluster-autoscaler.kubernetes.io/labels: instance.hetzner.cloud/provided-by=robot
        bootstrap:
          templateRef:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            name: hetzner-dedicated-v4
        infrastructure:
          templateRef:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HetznerBareMetalMachineTemplate
            name: hetzner-dedicated-v4
        healthCheck:
          checks:
            nodeStartupTimeoutSeconds: 10800
            unhealthyNodeConditions:
              - type: Ready
                status: Unknown
                timeoutSeconds: 300
          remediation:
            triggerIf:
              unhealthyLessThanOrEqualTo: 3
            templateRef:
              apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
              kind: HetznerBareMetalRemediationTemplate
              name: hetzner-dedicated-v4
            maxInFlight: 20%
        minReadySeconds: 60
        deletion:
          nodeDeletionTimeoutSeconds: 3600
        rollout:
          strategy:
            type: RollingUpdate
            rollingUpdate:
              maxSurge: 0
              maxUnavailable: 1
  variables:
    - name: region
      required: true
      schema:
        openAPIV3Schema:
          type: string
          description: Where the control plane and its load balancer run.
          enum:
            - fsn1
            - hel1
            - nbg1
            - ash
            - hil
            - sin
          default: fsn1
    - name: controlPlaneRegions
      required: false
      schema:
        openAPIV3Schema:
          type: array
          description: "Locations of the region's zone to spread the servers over. Default: the region."
          items:
            type: string
            enum:
              - fsn1
              - hel1
              - nbg1
              - ash
              - hil
              - sin
    - name: networkZone
      required: true
      schema:
        openAPIV3Schema:
          type: string
          description: The region's network zone.
          default: eu-central
    - name: sshKey
      required: true
      schema:
        openAPIV3Schema:
          type: string
          description: The name of an SSH key in the Cloud project.
    - name: controlPlaneType
      required: true
      schema:
        openAPIV3Schema:
          type: string
          description: The control plane's server type.
          default: cpx32
    - name: workerType
      required: true
      schema:
        openAPIV3Schema:
          type: string
          description: Cloud workers' server type.
          default: cpx32
    - name: cloudProvider
      required: true
      schema:
        openAPIV3Schema:
          type: string
          description: External leaves Nodes and Services to Hetzner's cloud controller.
          enum:
            - Builtin
            - External
          default: Builtin
    - name: volumes
      required: true
      schema:
        openAPIV3Schema:
          type: boolean
          description: false leaves persistent volumes to Hetzner's CSI controller.
          default: true
    - name: podRoutes
      required: true
      schema:
        openAPIV3Schema:
          type: boolean
          description: Keeps a route to each cloud node's pods, for a CNI with no tunnel.
          default: false
    - name: privateNodes
      required: true
      schema:
        openAPIV3Schema:
          type: boolean
          description: Cloud nodes get no public address, and go out through NAT gateways.
          default: false
    - name: natGateway
      required: false
      schema:
        openAPIV3Schema:
          type: object
          description: "With privateNodes: the HetznerCluster's natGateway. Default: two, of the cheapest type."
          properties:
            replicas:
              type: integer
              enum:
                - 1
                - 2
            type:
              type: string
            primaryIPs:
              type: array
              items:
                type: string
              maxItems: 2
    - name: nameServers
      required: true
      schema:
        openAPIV3Schema:
          type: array
          description: "With privateNodes: the nodes' name servers."
          items:
            type: string
            format: ipv4
          minItems: 1
          default:
            - 185.12.64.1
            - 185.12.64.2
    - name: sshSourceRanges
      required: true
      schema:
        openAPIV3Schema:
          type: array
          description: Who may connect to the nodes with SSH.
          items:
            type: string
            pattern: ^[0-9A-Fa-f:.]+/[0-9]{1,3}$
          default: []
    - name: operatorSourceRanges
      required: true
      schema:
        openAPIV3Schema:
          type: array
          description: Where the operator connects to dedicated servers from.
          items:
            type: string
            pattern: ^[0-9A-Fa-f:.]+/[0-9]{1,3}$
          default:
            - 0.0.0.0/0
          minItems: 1
    - name: publicPorts
      required: true
      schema:
        openAPIV3Schema:
          type: array
          description: Ports, or ranges of them, that dedicated servers open to all.
          items:
            x-kubernetes-int-or-string: true
            pattern: ^[0-9]{1,5}(-[0-9]{1,5})?$
            minimum: 1
            maximum: 65535
          default: []
    - name: metadataServiceIP
      required: true
      schema:
        openAPIV3Schema:
          type: string
          description: The address that pods may not reach.
          format: ipv4
          default: 169.254.169.254
    - name: hostPool
      required: true
      schema:
        openAPIV3Schema:
          type: string
          description: The baremetal-pool label of dedicated workers' hosts.
          default: workers
    - name: swraid
      required: true
      schema:
        openAPIV3Schema:
          type: integer
          description: 1 installs dedicated servers on a software RAID.
          enum:
            - 0
            - 1
          default: 0
    - name: ubuntuMirror
      required: true
      schema:
        openAPIV3Schema:
          type: string
          description: An archive of Ubuntu's packages, or none for the image's own sources.
          pattern: ^(none|https?://[A-Za-z0-9._~:/%+\[\]-]+)$
          default: none
    - name: binaryMirror
      required: true
      schema:
        openAPIV3Schema:
          type: string
          description: Where kubeadm, the kubelet and kubectl come from.
          pattern: ^https?://[A-Za-z0-9._~:/%+\[\]-]+$
          default: https://dl.k8s.io/release
    - name: imageRepository
      required: true
      schema:
        openAPIV3Schema:
          type: string
          description: Where Kubernetes' own images come from.
          pattern: ^[A-Za-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)*$
          default: registry.k8s.io
    - name: vSwitch
      required: false
      schema:
        openAPIV3Schema:
          type: object
          description: The HetznerCluster's vSwitch. Dedicated workers need it.
          properties:
            id:
              type: integer
            vlanID:
              type: integer
            ipRange:
              type: string
            onLinkRange:
              type: string
    - name: typeRequirements
      required: false
      schema:
        openAPIV3Schema:
          type: object
          description: "In place of workerType: the cheapest type that meets these and is in stock."
          properties:
            minCores:
              type: integer
              minimum: 1
            minMemoryGB:
              type: integer
              minimum: 1
            minDiskGB:
              type: integer
              minimum: 1
            architecture:
              type: string
              enum:
                - x86
                - arm
            cpuType:
              type: string
              enum:
                - shared
                - dedicated
    - name: fallbackTypes
      required: false
      schema:
        openAPIV3Schema:
          type: array
          description: Server types to try, in order, while workerType is sold out.
          items:
            type: string
            minLength: 1
          maxItems: 16
    - name: fallbackLocations
      required: false
      schema:
        openAPIV3Schema:
          type: array
          description: Locations to try, in order, while a cloud worker's type is sold out.
          items:
            type: string
            enum:
              - fsn1
              - hel1
              - nbg1
              - ash
              - hil
              - sin
          maxItems: 6
    - name: controlPlaneFallbackTypes
      required: false
      schema:
        openAPIV3Schema:
          type: array
          description: Server types to try, in order, while controlPlaneType is sold out.
          items:
            type: string
            minLength: 1
          maxItems: 16
    - name: flatcar
      required: false
      schema:
        openAPIV3Schema:
          type: object
          description: Flatcar's whole-disk image, to run in place of Ubuntu.
          properties:
            url:
              type: string
            sha256:
              type: string
            architecture:
              type: string
              enum:
                - amd64
                - arm64
    - name: allowRescue
      required: false
      schema:
        openAPIV3Schema:
          type: boolean
          description: Lets the operator into cloud servers' rescue system, to write an image.
  patches:
    - name: cluster
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HetznerClusterTemplate
            matchResources:
              infrastructureCluster: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/controlPlaneRegions
              valueFrom:
                template: "{{ default (list .region) .controlPlaneRegions | toJson }}"
            - op: add
              path: /spec/template/spec/controlPlaneLoadBalancer/region
              valueFrom:
                variable: region
            - op: add
              path: /spec/template/spec/hcloudNetwork/networkZone
              valueFrom:
                variable: networkZone
            - op: add
              path: /spec/template/spec/hcloudNetwork/routes
              valueFrom:
                template: "{enabled: {{ .podRoutes }}}"
            - op: add
              path: /spec/template/spec/hcloudFirewalls/0/rules/0/sourceIPs
              valueFrom:
                variable: sshSourceRanges
            - op: add
              path: /spec/template/spec/cloudProvider
              valueFrom:
                template: '{"mode":"{{ .cloudProvider }}","loadBalancerDefaults":{"use-private-ip":"true"},"volumes":{"enabled":true}}'
            - op: add
              path: /spec/template/spec/cloudProvider/volumes/enabled
              valueFrom:
                variable: volumes
            - op: add
              path: /spec/template/spec/sshKeys/hcloud
              valueFrom:
                template: "[{name: {{ toJson .sshKey }}}]"
    - name: vSwitch
      enabledIf: "{{ if .vSwitch }}true{{ end }}"
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HetznerClusterTemplate
            matchResources:
              infrastructureCluster: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/vSwitch
              valueFrom:
                variable: vSwitch
            - op: add
              path: /spec/template/spec/sshKeys/robotRescueSecretRef
              value:
                name: robot-ssh
                key:
                  name: sshkey-name
                  publicKey: ssh-publickey
                  privateKey: ssh-privatekey
    - name: servers
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HCloudMachineTemplate
            matchResources:
              controlPlane: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/type
              valueFrom:
                variable: controlPlaneType
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HCloudMachineTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - cloud
          jsonPatches:
            - op: add
              path: /spec/template/spec/type
              valueFrom:
                variable: workerType
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HetznerBareMetalMachineTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - dedicated
          jsonPatches:
            - op: add
              path: /spec/template/spec/hostSelector/matchLabels/baremetal-pool
              valueFrom:
                template: '{{ if not .vSwitch }}{{ fail "dedicated workers need the variable vSwitch" }}{{ end }}{{ toJson .hostPool }}'
            - op: add
              path: /spec/template/spec/installImage/swraid
              valueFrom:
                variable: swraid
    - name: mirrors
      definitions:
        - selector:
            apiVersion: controlplane.cluster.x-k8s.io/v1beta2
            kind: KubeadmControlPlaneTemplate
            matchResources:
              controlPlane: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/clusterConfiguration/imageRepository
              valueFrom:
                variable: imageRepository
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HetznerBareMetalMachineTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - dedicated
          jsonPatches:
            - op: add
              path: /spec/template/spec/installImage/postInstallScript
              valueFrom:
                template: "\"#!/bin/bash\\nset -- '{{ .ubuntuMirror }}'\\n# Usage: use-ubuntu-mirror URL|none. Makes it apt's only source: one that is out of reach would fail each update.\\nset -euo pipefail\\nif [[ $1 != none ]]; then\\n  for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do\\n    [[ ! -e $list ]] || mv \\\"$list\\\" \\\"$list.disabled\\\"\\n  done\\n  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)\\n  for suite in \\\"$release\\\"{,-updates,-security}; do\\n    echo \\\"deb [signed-by=/usr/share/keyrings/ubuntu-archive-keyring.gpg] $1 $suite main restricted universe\\\"\\n  done >/etc/apt/sources.list.d/mirror.list\\nfi\\n\\n# Hetzner's images for dedicated servers have no cloud-init, which runs the bootstrap data.\\nset -euo pipefail\\nexport DEBIAN_FRONTEND=noninteractive\\napt-get update --error-on=any\\napt-get install --yes cloud-init\\n# The operator reads the disks' health with smartctl. A node works without it, and its host says that it is missing.\\napt-get install --yes --no-install-recommends smartmontools || true\\n\""
    - name: nodes
      definitions:
        - selector:
            apiVersion: controlplane.cluster.x-k8s.io/v1beta2
            kind: KubeadmControlPlaneTemplate
            matchResources:
              controlPlane: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/preKubeadmCommands
              valueFrom:
                template: "[\"/usr/local/sbin/use-ubuntu-mirror '{{ .ubuntuMirror }}' || exit\",\"/usr/local/sbin/install-kubernetes CAPI_HETZNER_MACHINE_VERSION '{{ .binaryMirror }}' '{{ .imageRepository }}' || exit\",\"/usr/local/sbin/node-firewall '{{ .metadataServiceIP }}' || exit\",\"/usr/local/sbin/set-node-address || exit\",\"/usr/local/sbin/choose-name-servers /etc/kubernetes/resolv.conf || exit\"]"
        - selector:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - cloud
          jsonPatches:
            - op: add
              path: /spec/template/spec/preKubeadmCommands
              valueFrom:
                template: "[\"/usr/local/sbin/use-ubuntu-mirror '{{ .ubuntuMirror }}' || exit\",\"/usr/local/sbin/install-kubernetes CAPI_HETZNER_MACHINE_VERSION '{{ .binaryMirror }}' '{{ .imageRepository }}' || exit\",\"/usr/local/sbin/node-firewall '{{ .metadataServiceIP }}' || exit\",\"/usr/local/sbin/set-node-address || exit\",\"/usr/local/sbin/choose-name-servers /etc/kubernetes/resolv.conf || exit\"]"
        - selector:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - dedicated
          jsonPatches:
            - op: add
              path: /spec/template/spec/preKubeadmCommands
              valueFrom:
                template: "[\"/usr/local/sbin/use-ubuntu-mirror '{{ .ubuntuMirror }}' || exit\",\"/usr/local/sbin/install-kubernetes CAPI_HETZNER_MACHINE_VERSION '{{ .binaryMirror }}' '{{ .imageRepository }}' || exit\",\"/usr/local/sbin/node-firewall '{{ .metadataServiceIP }}' '{{ join `,` .operatorSourceRanges }}' '{{ join `,` .sshSourceRanges }}' '{{ join `,` .publicPorts }}' || exit\",\"/usr/local/sbin/choose-name-servers /etc/kubernetes/resolv.conf || exit\"]"
    - name: privateNodes
      enabledIf: '{{ if and .natGateway (not .privateNodes) }}{{ fail "natGateway needs the variable privateNodes" }}{{ end }}{{ .privateNodes }}'
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HetznerClusterTemplate
            matchResources:
              infrastructureCluster: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/hcloudNetwork/natGateway
              valueFrom:
                template: '{{ merge (dict "enabled" true) (default dict .natGateway) (dict "replicas" 2) | toJson }}'
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HCloudMachineTemplate
            matchResources:
              controlPlane: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/publicNetwork
              value:
                enableIPv4: false
                enableIPv6: false
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HCloudMachineTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - cloud
          jsonPatches:
            - op: add
              path: /spec/template/spec/publicNetwork
              value:
                enableIPv4: false
                enableIPv6: false
        - selector:
            apiVersion: controlplane.cluster.x-k8s.io/v1beta2
            kind: KubeadmControlPlaneTemplate
            matchResources:
              controlPlane: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/files/-
              value:
                path: /usr/local/sbin/use-nat-gateway
                permissions: "0755"
                content: |
                  #!/bin/bash
                  # Usage: use-nat-gateway NAME_SERVERS. Commas separate them. Hetzner gives a server with no public address neither a
                  # default route nor name servers.
                  set -euo pipefail
                  name_servers=$(tr , ' ' <<<"$1")

                  # DHCP has given the route to the network's range. The network's router passes the rest on to the NAT gateway.
                  router=$(ip -4 route show | awk '$1 ~ /\// && $2 == "via" && !found++ { print $3 }')
                  if [[ -z $router ]]; then
                    echo 'This server has no route to a private network' >&2
                    exit 1
                  fi
                  ip route replace default via "$router"

                  # A DHCP client that restarts takes the route with it, so it is set again and again.
                  cat >/etc/systemd/system/default-route.service <<END
                  [Unit]
                  Description=Default route through the private network
                  After=network.target
                  Before=kubelet.service

                  [Service]
                  ExecStart=/bin/sh -c 'while :; do ip route replace default via $router; sleep 3; done'
                  Restart=always

                  [Install]
                  WantedBy=multi-user.target
                  END
                  systemctl daemon-reload
                  systemctl enable --now default-route.service

                  if systemctl is-active --quiet systemd-resolved; then
                    mkdir -p /etc/systemd/resolved.conf.d
                    printf '[Resolve]\nDNS=%s\n' "$name_servers" >/etc/systemd/resolved.conf.d/name-servers.conf
                    systemctl restart systemd-resolved
                  else
                    for address in $name_servers; do echo "nameserver $address"; done >/etc/resolv.conf
                  fi
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/preKubeadmCommands
              valueFrom:
                template: "[\"/usr/local/sbin/set-node-address || exit\",\"/usr/local/sbin/use-nat-gateway '{{ join `,` .nameServers }}' || exit\",\"/usr/local/sbin/use-ubuntu-mirror '{{ .ubuntuMirror }}' || exit\",\"/usr/local/sbin/install-kubernetes CAPI_HETZNER_MACHINE_VERSION '{{ .binaryMirror }}' '{{ .imageRepository }}' || exit\",\"/usr/local/sbin/node-firewall '{{ .metadataServiceIP }}' || exit\",\"/usr/local/sbin/choose-name-servers /etc/kubernetes/resolv.conf || exit\"]"
        - selector:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - cloud
          jsonPatches:
            - op: add
              path: /spec/template/spec/files/-
              value:
                path: /usr/local/sbin/use-nat-gateway
                permissions: "0755"
                content: |
                  #!/bin/bash
                  # Usage: use-nat-gateway NAME_SERVERS. Commas separate them. Hetzner gives a server with no public address neither a
                  # default route nor name servers.
                  set -euo pipefail
                  name_servers=$(tr , ' ' <<<"$1")

                  # DHCP has given the route to the network's range. The network's router passes the rest on to the NAT gateway.
                  router=$(ip -4 route show | awk '$1 ~ /\// && $2 == "via" && !found++ { print $3 }')
                  if [[ -z $router ]]; then
                    echo 'This server has no route to a private network' >&2
                    exit 1
                  fi
                  ip route replace default via "$router"

                  # A DHCP client that restarts takes the route with it, so it is set again and again.
                  cat >/etc/systemd/system/default-route.service <<END
                  [Unit]
                  Description=Default route through the private network
                  After=network.target
                  Before=kubelet.service

                  [Service]
                  ExecStart=/bin/sh -c 'while :; do ip route replace default via $router; sleep 3; done'
                  Restart=always

                  [Install]
                  WantedBy=multi-user.target
                  END
                  systemctl daemon-reload
                  systemctl enable --now default-route.service

                  if systemctl is-active --quiet systemd-resolved; then
                    mkdir -p /etc/systemd/resolved.conf.d
                    printf '[Resolve]\nDNS=%s\n' "$name_servers" >/etc/systemd/resolved.conf.d/name-servers.conf
                    systemctl restart systemd-resolved
                  else
                    for address in $name_servers; do echo "nameserver $address"; done >/etc/resolv.conf
                  fi
            - op: add
              path: /spec/template/spec/preKubeadmCommands
              valueFrom:
                template: "[\"/usr/local/sbin/set-node-address || exit\",\"/usr/local/sbin/use-nat-gateway '{{ join `,` .nameServers }}' || exit\",\"/usr/local/sbin/use-ubuntu-mirror '{{ .ubuntuMirror }}' || exit\",\"/usr/local/sbin/install-kubernetes CAPI_HETZNER_MACHINE_VERSION '{{ .binaryMirror }}' '{{ .imageRepository }}' || exit\",\"/usr/local/sbin/node-firewall '{{ .metadataServiceIP }}' || exit\",\"/usr/local/sbin/choose-name-servers /etc/kubernetes/resolv.conf || exit\"]"
    - name: typeRequirements
      enabledIf: "{{ if .typeRequirements }}true{{ end }}"
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HCloudMachineTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - cloud
          jsonPatches:
            - op: remove
              path: /spec/template/spec/type
            - op: add
              path: /spec/template/spec/typeRequirements
              valueFrom:
                template: '{{ if .fallbackTypes }}{{ fail "with typeRequirements, every type that fits is a fallback: remove fallbackTypes, or override it with [] for this pool" }}{{ end }}{{ toJson .typeRequirements }}'
    - name: fallbackTypes
      enabledIf: "{{ if .fallbackTypes }}true{{ end }}"
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HCloudMachineTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - cloud
          jsonPatches:
            - op: add
              path: /spec/template/spec/fallbackTypes
              valueFrom:
                variable: fallbackTypes
    - name: fallbackLocations
      enabledIf: "{{ if .fallbackLocations }}true{{ end }}"
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HCloudMachineTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - cloud
          jsonPatches:
            - op: add
              path: /spec/template/spec/fallbackLocations
              valueFrom:
                variable: fallbackLocations
    - name: controlPlaneFallbackTypes
      enabledIf: "{{ if .controlPlaneFallbackTypes }}true{{ end }}"
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HCloudMachineTemplate
            matchResources:
              controlPlane: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/fallbackTypes
              valueFrom:
                variable: controlPlaneFallbackTypes
    - name: allowRescue
      enabledIf: "{{ if .allowRescue }}true{{ end }}"
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HetznerClusterTemplate
            matchResources:
              infrastructureCluster: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/hcloudFirewalls/-
              valueFrom:
                template: '{"name":"rescue","appliesTo":"Rescue","rules":[{"direction":"in","protocol":"tcp","port":"22","sourceIPs":{{ toJson .operatorSourceRanges }}}]}'
            - op: add
              path: /spec/template/spec/sshKeys/robotRescueSecretRef
              value:
                name: robot-ssh
                key:
                  name: sshkey-name
                  publicKey: ssh-publickey
                  privateKey: ssh-privatekey
    - name: flatcar
      enabledIf: "{{ if .flatcar }}true{{ end }}"
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HCloudMachineTemplate
            matchResources:
              controlPlane: true
          jsonPatches:
            - op: remove
              path: /spec/template/spec/imageName
            - op: add
              path: /spec/template/spec/diskImage
              valueFrom:
                template: '{{ if not .allowRescue }}{{ fail "flatcar on cloud servers needs allowRescue: set it for the whole cluster" }}{{ end }}{{ if .privateNodes }}{{ fail "flatcar does not work with privateNodes: remove one" }}{{ end }}{{ if ne .ubuntuMirror `none` }}{{ fail "flatcar needs no ubuntuMirror: remove it" }}{{ end }}{{ toJson .flatcar }}'
        - selector:
            apiVersion: controlplane.cluster.x-k8s.io/v1beta2
            kind: KubeadmControlPlaneTemplate
            matchResources:
              controlPlane: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/format
              value: ignition
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/ignition
              value:
                containerLinuxConfig:
                  strict: true
                  additionalConfig: |
                    systemd:
                      units:
                        - name: kubelet.service
                          enabled: true
                          contents: |
                            [Unit]
                            Description=Kubernetes node agent
                            Wants=containerd.service
                            After=network-online.target containerd.service
                            StartLimitIntervalSec=0

                            [Service]
                            EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
                            ExecStart=/opt/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
                            Restart=always
                            RestartSec=5

                            [Install]
                            WantedBy=multi-user.target
                        - name: kubeadm.service
                          enabled: true
                          dropins:
                            - name: 10-needs.conf
                              contents: |
                                [Unit]
                                Wants=network-online.target containerd.service
                                After=network-online.target containerd.service
                        - name: update-engine.service
                          mask: true
                        - name: locksmithd.service
                          mask: true
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/files
              value:
                - permissions: "0644"
                  path: /etc/kubernetes/patches/kubeletconfiguration+merge.yaml
                  content: |
                    serverTLSBootstrap: true
                    resolvConf: /etc/kubernetes/resolv.conf
                    volumePluginDir: /opt/libexec/kubernetes/kubelet-plugins/volume/exec/
                - permissions: "0644"
                  path: /etc/modules-load.d/kubernetes.conf
                  content: |
                    br_netfilter
                - permissions: "0755"
                  path: /opt/bin/prepare-flatcar
                  content: |
                    #!/bin/bash
                    # Usage: prepare-flatcar VERSION BINARIES_URL. Makes a stock Flatcar ready for kubeadm. Its /usr cannot be written to.
                    set -euo pipefail
                    version=v$(cut --delimiter=v --fields=2 <<<"$1") # v1.34.1 or 1.34.1
                    architecture=$(uname --machine | sed 's/x86_64/amd64/; s/aarch64/arm64/')
                    folder=$(sed -E 's|/+$||' <<<"$2")/$version/bin/linux/$architecture

                    cd /opt/bin
                    for program in kubeadm kubelet kubectl; do
                      curl --fail --silent --show-error --location --retry 8 --retry-all-errors --remote-name-all "$folder/$program"{,.sha256}
                      sha256sum --check <<<"$(<"$program.sha256")  $program"
                      chmod +x "$program"
                      rm "$program.sha256"
                    done

                    # The operator has written this file, for cloud and dedicated servers alike.
                    address=$(sed -n 's/^PRIVATE_IPV4=//p' /etc/capi-hetzner/addresses.env | grep .)
                    sed -i "s/NODE_ADDRESS/$address/g" /etc/kubeadm.yml
                    mkdir -p /etc/kubernetes/manifests
                - permissions: "0755"
                  path: /opt/bin/node-firewall
                  content: |
                    #!/bin/bash
                    # Usage: node-firewall METADATA_IP [OPERATOR_RANGES SSH_RANGES PUBLIC_PORTS [FAILOVER_IP]]. Commas separate a list's items.
                    # Keeps pods from the metadata service. Given the lists, it also closes the public interface.
                    set -eo pipefail
                    devices() { grep --only-matching ' dev [^ ]*' | cut --delimiter=' ' --fields=3 | sort --unique; }

                    # By their routes, since a new NIC has another name and MAC address.
                    if ! uplinks=$(ip -4 route show default | devices); then
                      echo 'This server has no IPv4 default route' >&2
                      exit 1
                    fi
                    uplinks+=" $(ip -6 route show default | devices || true)"
                    to_metadata=$(ip -4 route get "$1" | devices)

                    allow_port() {
                      for range in $(tr , ' ' <<<"$2"); do
                        if [[ $range == *:* ]]; then family=ip6; else family=ip; fi
                        echo "$family saddr $range tcp dport $1 accept"
                      done
                    }

                    # Before kube-proxy's DNAT, after which a NodePort's packets no longer pass the input hook.
                    public_chains() {
                      echo 'chain public {
                        ct state established,related accept
                        icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert, mld-listener-query } accept'
                      allow_port 22 "$2,$3"
                      for port in $(tr , ' ' <<<"$4"); do echo "meta l4proto { tcp, udp } th dport $port accept"; done
                      if [[ -n $5 ]]; then
                        echo "ip daddr $5 tcp dport 6443 accept"
                        allow_port 6443 "$2"
                      fi
                      echo 'drop; }'
                      echo 'chain prerouting { type filter hook prerouting priority mangle;'
                      for uplink in $uplinks; do echo "iifname \"$uplink\" jump public"; done
                      echo '}'
                    }

                    # One transaction replaces these two tables, and touches no other.
                    # A CNI that routes in BPF skips the forward hook, but not the egress hook, where a pod's packet has no user.
                    nft --file - <<END
                    table inet capi_hetzner
                    delete table inet capi_hetzner
                    table inet capi_hetzner {
                      chain forward { type filter hook forward priority mangle; ip daddr $1 reject; }
                      $(if (($# > 1)); then public_chains "$@"; fi)
                    }
                    table netdev capi_hetzner
                    delete table netdev capi_hetzner
                    table netdev capi_hetzner {
                      chain egress {
                        type filter hook egress device "$to_metadata" priority 0
                        ip daddr $1 meta skuid 0 accept
                        ip daddr $1 drop
                      }
                    }
                    END

                    # After a reboot, no kubelet and so no pod starts until the rules are back.
                    dropin=/etc/systemd/system/kubelet.service.d/10-node-firewall.conf
                    if [[ ! -e $dropin ]]; then
                      mkdir -p "$(dirname $dropin)"
                      printf '[Service]\nExecStartPre=%s%s\n' "$(realpath "$0")" "$(printf " '%s'" "$@")" >$dropin
                    fi
                - permissions: "0755"
                  path: /opt/bin/choose-name-servers
                  content: |
                    #!/bin/bash
                    # Usage: choose-name-servers FILE. Writes the resolv.conf that the kubelet hands to pods.
                    set -euo pipefail

                    # With systemd-resolved, /etc/resolv.conf names a loopback address.
                    source=/run/systemd/resolve/resolv.conf
                    [[ -e $source ]] || source=/etc/resolv.conf

                    # The kubelet takes three of Hetzner's four. Two of the four are IPv6, which the pod network lacks.
                    {
                      grep --max-count=3 '^nameserver[^:]*$' "$source" || grep --max-count=3 '^nameserver' "$source" || true
                      sed -n '/^\(search\|options\)/p' "$source"
                    } >"$1"
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/preKubeadmCommands
              valueFrom:
                template: "[\"export PATH=$PATH:/opt/bin\",\"prepare-flatcar CAPI_HETZNER_MACHINE_VERSION '{{ .binaryMirror }}'\",\"node-firewall '{{ .metadataServiceIP }}'\",\"choose-name-servers /etc/kubernetes/resolv.conf\"]"
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/clusterConfiguration/controllerManager/extraArgs/-
              value:
                name: flex-volume-plugin-dir
                value: /opt/libexec/kubernetes/kubelet-plugins/volume/exec/
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HCloudMachineTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - cloud
          jsonPatches:
            - op: remove
              path: /spec/template/spec/imageName
            - op: add
              path: /spec/template/spec/diskImage
              valueFrom:
                template: '{{ if not .allowRescue }}{{ fail "flatcar on cloud servers needs allowRescue: set it for the whole cluster" }}{{ end }}{{ if .privateNodes }}{{ fail "flatcar does not work with privateNodes: remove one" }}{{ end }}{{ if ne .ubuntuMirror `none` }}{{ fail "flatcar needs no ubuntuMirror: remove it" }}{{ end }}{{ toJson .flatcar }}'
        - selector:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - cloud
          jsonPatches:
            - op: add
              path: /spec/template/spec/format
              value: ignition
            - op: add
              path: /spec/template/spec/ignition
              value:
                containerLinuxConfig:
                  strict: true
                  additionalConfig: |
                    systemd:
                      units:
                        - name: kubelet.service
                          enabled: true
                          contents: |
                            [Unit]
                            Description=Kubernetes node agent
                            Wants=containerd.service
                            After=network-online.target containerd.service
                            StartLimitIntervalSec=0

                            [Service]
                            EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
                            ExecStart=/opt/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
                            Restart=always
                            RestartSec=5

                            [Install]
                            WantedBy=multi-user.target
                        - name: kubeadm.service
                          enabled: true
                          dropins:
                            - name: 10-needs.conf
                              contents: |
                                [Unit]
                                Wants=network-online.target containerd.service
                                After=network-online.target containerd.service
                        - name: update-engine.service
                          mask: true
                        - name: locksmithd.service
                          mask: true
            - op: add
              path: /spec/template/spec/files
              value:
                - permissions: "0644"
                  path: /etc/kubernetes/patches/kubeletconfiguration+merge.yaml
                  content: |
                    serverTLSBootstrap: true
                    resolvConf: /etc/kubernetes/resolv.conf
                    volumePluginDir: /opt/libexec/kubernetes/kubelet-plugins/volume/exec/
                - permissions: "0644"
                  path: /etc/modules-load.d/kubernetes.conf
                  content: |
                    br_netfilter
                - permissions: "0755"
                  path: /opt/bin/prepare-flatcar
                  content: |
                    #!/bin/bash
                    # Usage: prepare-flatcar VERSION BINARIES_URL. Makes a stock Flatcar ready for kubeadm. Its /usr cannot be written to.
                    set -euo pipefail
                    version=v$(cut --delimiter=v --fields=2 <<<"$1") # v1.34.1 or 1.34.1
                    architecture=$(uname --machine | sed 's/x86_64/amd64/; s/aarch64/arm64/')
                    folder=$(sed -E 's|/+$||' <<<"$2")/$version/bin/linux/$architecture

                    cd /opt/bin
                    for program in kubeadm kubelet kubectl; do
                      curl --fail --silent --show-error --location --retry 8 --retry-all-errors --remote-name-all "$folder/$program"{,.sha256}
                      sha256sum --check <<<"$(<"$program.sha256")  $program"
                      chmod +x "$program"
                      rm "$program.sha256"
                    done

                    # The operator has written this file, for cloud and dedicated servers alike.
                    address=$(sed -n 's/^PRIVATE_IPV4=//p' /etc/capi-hetzner/addresses.env | grep .)
                    sed -i "s/NODE_ADDRESS/$address/g" /etc/kubeadm.yml
                    mkdir -p /etc/kubernetes/manifests
                - permissions: "0755"
                  path: /opt/bin/node-firewall
                  content: |
                    #!/bin/bash
                    # Usage: node-firewall METADATA_IP [OPERATOR_RANGES SSH_RANGES PUBLIC_PORTS [FAILOVER_IP]]. Commas separate a list's items.
                    # Keeps pods from the metadata service. Given the lists, it also closes the public interface.
                    set -eo pipefail
                    devices() { grep --only-matching ' dev [^ ]*' | cut --delimiter=' ' --fields=3 | sort --unique; }

                    # By their routes, since a new NIC has another name and MAC address.
                    if ! uplinks=$(ip -4 route show default | devices); then
                      echo 'This server has no IPv4 default route' >&2
                      exit 1
                    fi
                    uplinks+=" $(ip -6 route show default | devices || true)"
                    to_metadata=$(ip -4 route get "$1" | devices)

                    allow_port() {
                      for range in $(tr , ' ' <<<"$2"); do
                        if [[ $range == *:* ]]; then family=ip6; else family=ip; fi
                        echo "$family saddr $range tcp dport $1 accept"
                      done
                    }

                    # Before kube-proxy's DNAT, after which a NodePort's packets no longer pass the input hook.
                    public_chains() {
                      echo 'chain public {
                        ct state established,related accept
                        icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert, mld-listener-query } accept'
                      allow_port 22 "$2,$3"
                      for port in $(tr , ' ' <<<"$4"); do echo "meta l4proto { tcp, udp } th dport $port accept"; done
                      if [[ -n $5 ]]; then
                        echo "ip daddr $5 tcp dport 6443 accept"
                        allow_port 6443 "$2"
                      fi
                      echo 'drop; }'
                      echo 'chain prerouting { type filter hook prerouting priority mangle;'
                      for uplink in $uplinks; do echo "iifname \"$uplink\" jump public"; done
                      echo '}'
                    }

                    # One transaction replaces these two tables, and touches no other.
                    # A CNI that routes in BPF skips the forward hook, but not the egress hook, where a pod's packet has no user.
                    nft --file - <<END
                    table inet capi_hetzner
                    delete table inet capi_hetzner
                    table inet capi_hetzner {
                      chain forward { type filter hook forward priority mangle; ip daddr $1 reject; }
                      $(if (($# > 1)); then public_chains "$@"; fi)
                    }
                    table netdev capi_hetzner
                    delete table netdev capi_hetzner
                    table netdev capi_hetzner {
                      chain egress {
                        type filter hook egress device "$to_metadata" priority 0
                        ip daddr $1 meta skuid 0 accept
                        ip daddr $1 drop
                      }
                    }
                    END

                    # After a reboot, no kubelet and so no pod starts until the rules are back.
                    dropin=/etc/systemd/system/kubelet.service.d/10-node-firewall.conf
                    if [[ ! -e $dropin ]]; then
                      mkdir -p "$(dirname $dropin)"
                      printf '[Service]\nExecStartPre=%s%s\n' "$(realpath "$0")" "$(printf " '%s'" "$@")" >$dropin
                    fi
                - permissions: "0755"
                  path: /opt/bin/choose-name-servers
                  content: |
                    #!/bin/bash
                    # Usage: choose-name-servers FILE. Writes the resolv.conf that the kubelet hands to pods.
                    set -euo pipefail

                    # With systemd-resolved, /etc/resolv.conf names a loopback address.
                    source=/run/systemd/resolve/resolv.conf
                    [[ -e $source ]] || source=/etc/resolv.conf

                    # The kubelet takes three of Hetzner's four. Two of the four are IPv6, which the pod network lacks.
                    {
                      grep --max-count=3 '^nameserver[^:]*$' "$source" || grep --max-count=3 '^nameserver' "$source" || true
                      sed -n '/^\(search\|options\)/p' "$source"
                    } >"$1"
            - op: add
              path: /spec/template/spec/preKubeadmCommands
              valueFrom:
                template: "[\"export PATH=$PATH:/opt/bin\",\"prepare-flatcar CAPI_HETZNER_MACHINE_VERSION '{{ .binaryMirror }}'\",\"node-firewall '{{ .metadataServiceIP }}'\",\"choose-name-servers /etc/kubernetes/resolv.conf\"]"
            - op: add
              path: /spec/template/spec/joinConfiguration
              value:
                nodeRegistration:
                  kubeletExtraArgs:
                    - name: cloud-provider
                      value: external
                    - name: node-ip
                      value: NODE_ADDRESS
                patches:
                  directory: /etc/kubernetes/patches
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HetznerBareMetalMachineTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - dedicated
          jsonPatches:
            - op: add
              path: /spec/template/spec/installImage
              valueFrom:
                template: '{{ if .swraid }}{{ fail "flatcar is written to one disk: set swraid to 0" }}{{ end }}{{ if ne .ubuntuMirror `none` }}{{ fail "flatcar needs no ubuntuMirror: remove it" }}{{ end }}{diskImage: {{ toJson .flatcar }}}'
        - selector:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - dedicated
          jsonPatches:
            - op: add
              path: /spec/template/spec/format
              value: ignition
            - op: add
              path: /spec/template/spec/ignition
              value:
                containerLinuxConfig:
                  strict: true
                  additionalConfig: |
                    systemd:
                      units:
                        - name: kubelet.service
                          enabled: true
                          contents: |
                            [Unit]
                            Description=Kubernetes node agent
                            Wants=containerd.service
                            After=network-online.target containerd.service
                            StartLimitIntervalSec=0

                            [Service]
                            EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
                            ExecStart=/opt/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
                            Restart=always
                            RestartSec=5

                            [Install]
                            WantedBy=multi-user.target
                        - name: kubeadm.service
                          enabled: true
                          dropins:
                            - name: 10-needs.conf
                              contents: |
                                [Unit]
                                Wants=network-online.target containerd.service
                                After=network-online.target containerd.service
                        - name: update-engine.service
                          mask: true
                        - name: locksmithd.service
                          mask: true
            - op: add
              path: /spec/template/spec/files
              value:
                - permissions: "0644"
                  path: /etc/kubernetes/patches/kubeletconfiguration+merge.yaml
                  content: |
                    serverTLSBootstrap: true
                    resolvConf: /etc/kubernetes/resolv.conf
                    volumePluginDir: /opt/libexec/kubernetes/kubelet-plugins/volume/exec/
                - permissions: "0644"
                  path: /etc/modules-load.d/kubernetes.conf
                  content: |
                    br_netfilter
                - permissions: "0755"
                  path: /opt/bin/prepare-flatcar
                  content: |
                    #!/bin/bash
                    # Usage: prepare-flatcar VERSION BINARIES_URL. Makes a stock Flatcar ready for kubeadm. Its /usr cannot be written to.
                    set -euo pipefail
                    version=v$(cut --delimiter=v --fields=2 <<<"$1") # v1.34.1 or 1.34.1
                    architecture=$(uname --machine | sed 's/x86_64/amd64/; s/aarch64/arm64/')
                    folder=$(sed -E 's|/+$||' <<<"$2")/$version/bin/linux/$architecture

                    cd /opt/bin
                    for program in kubeadm kubelet kubectl; do
                      curl --fail --silent --show-error --location --retry 8 --retry-all-errors --remote-name-all "$folder/$program"{,.sha256}
                      sha256sum --check <<<"$(<"$program.sha256")  $program"
                      chmod +x "$program"
                      rm "$program.sha256"
                    done

                    # The operator has written this file, for cloud and dedicated servers alike.
                    address=$(sed -n 's/^PRIVATE_IPV4=//p' /etc/capi-hetzner/addresses.env | grep .)
                    sed -i "s/NODE_ADDRESS/$address/g" /etc/kubeadm.yml
                    mkdir -p /etc/kubernetes/manifests
                - permissions: "0755"
                  path: /opt/bin/node-firewall
                  content: |
                    #!/bin/bash
                    # Usage: node-firewall METADATA_IP [OPERATOR_RANGES SSH_RANGES PUBLIC_PORTS [FAILOVER_IP]]. Commas separate a list's items.
                    # Keeps pods from the metadata service. Given the lists, it also closes the public interface.
                    set -eo pipefail
                    devices() { grep --only-matching ' dev [^ ]*' | cut --delimiter=' ' --fields=3 | sort --unique; }

                    # By their routes, since a new NIC has another name and MAC address.
                    if ! uplinks=$(ip -4 route show default | devices); then
                      echo 'This server has no IPv4 default route' >&2
                      exit 1
                    fi
                    uplinks+=" $(ip -6 route show default | devices || true)"
                    to_metadata=$(ip -4 route get "$1" | devices)

                    allow_port() {
                      for range in $(tr , ' ' <<<"$2"); do
                        if [[ $range == *:* ]]; then family=ip6; else family=ip; fi
                        echo "$family saddr $range tcp dport $1 accept"
                      done
                    }

                    # Before kube-proxy's DNAT, after which a NodePort's packets no longer pass the input hook.
                    public_chains() {
                      echo 'chain public {
                        ct state established,related accept
                        icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert, mld-listener-query } accept'
                      allow_port 22 "$2,$3"
                      for port in $(tr , ' ' <<<"$4"); do echo "meta l4proto { tcp, udp } th dport $port accept"; done
                      if [[ -n $5 ]]; then
                        echo "ip daddr $5 tcp dport 6443 accept"
                        allow_port 6443 "$2"
                      fi
                      echo 'drop; }'
                      echo 'chain prerouting { type filter hook prerouting priority mangle;'
                      for uplink in $uplinks; do echo "iifname \"$uplink\" jump public"; done
                      echo '}'
                    }

                    # One transaction replaces these two tables, and touches no other.
                    # A CNI that routes in BPF skips the forward hook, but not the egress hook, where a pod's packet has no user.
                    nft --file - <<END
                    table inet capi_hetzner
                    delete table inet capi_hetzner
                    table inet capi_hetzner {
                      chain forward { type filter hook forward priority mangle; ip daddr $1 reject; }
                      $(if (($# > 1)); then public_chains "$@"; fi)
                    }
                    table netdev capi_hetzner
                    delete table netdev capi_hetzner
                    table netdev capi_hetzner {
                      chain egress {
                        type filter hook egress device "$to_metadata" priority 0
                        ip daddr $1 meta skuid 0 accept
                        ip daddr $1 drop
                      }
                    }
                    END

                    # After a reboot, no kubelet and so no pod starts until the rules are back.
                    dropin=/etc/systemd/system/kubelet.service.d/10-node-firewall.conf
                    if [[ ! -e $dropin ]]; then
                      mkdir -p "$(dirname $dropin)"
                      printf '[Service]\nExecStartPre=%s%s\n' "$(realpath "$0")" "$(printf " '%s'" "$@")" >$dropin
                    fi

                    # A connection from the host to a Service's address starts out by the default route, and offers that route's segment
                    # size. kube-proxy then sends it through the vSwitch, which would drop the answer's large packets.
                    nft --file - <<END
                    table ip capi_hetzner
                    delete table ip capi_hetzner
                    table ip capi_hetzner {
                      chain clamp { type filter hook postrouting priority mangle; tcp flags & syn == syn tcp option maxseg size set rt mtu; }
                    }
                    END
                - permissions: "0755"
                  path: /opt/bin/choose-name-servers
                  content: |
                    #!/bin/bash
                    # Usage: choose-name-servers FILE. Writes the resolv.conf that the kubelet hands to pods.
                    set -euo pipefail

                    # With systemd-resolved, /etc/resolv.conf names a loopback address.
                    source=/run/systemd/resolve/resolv.conf
                    [[ -e $source ]] || source=/etc/resolv.conf

                    # The kubelet takes three of Hetzner's four. Two of the four are IPv6, which the pod network lacks.
                    {
                      grep --max-count=3 '^nameserver[^:]*$' "$source" || grep --max-count=3 '^nameserver' "$source" || true
                      sed -n '/^\(search\|options\)/p' "$source"
                    } >"$1"
            - op: add
              path: /spec/template/spec/preKubeadmCommands
              valueFrom:
                template: "[\"export PATH=$PATH:/opt/bin\",\"prepare-flatcar CAPI_HETZNER_MACHINE_VERSION '{{ .binaryMirror }}'\",\"node-firewall '{{ .metadataServiceIP }}' '{{ join `,` .operatorSourceRanges }}' '{{ join `,` .sshSourceRanges }}' '{{ join `,` .publicPorts }}'\",\"choose-name-servers /etc/kubernetes/resolv.conf\"]"
            - op: add
              path: /spec/template/spec/joinConfiguration
              value:
                nodeRegistration:
                  kubeletExtraArgs:
                    - name: cloud-provider
                      value: external
                    - name: node-ip
                      value: NODE_ADDRESS
                patches:
                  directory: /etc/kubernetes/patches
