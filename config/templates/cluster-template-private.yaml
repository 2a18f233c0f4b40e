# Generated from tools/templates/ by `make generate`.
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterNetwork:
    pods:
      cidrBlocks:
        - ${KUBERNETES_POD_RANGE:=10.0.128.0/17}
    services:
      cidrBlocks:
        - 10.96.0.0/12
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: HetznerCluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: ${CLUSTER_NAME}-control-plane
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerCluster
metadata:
  name: "${CLUSTER_NAME}"
  annotations:
    capi.syself.com/use-hrobot-provider-id-for-baremetal: "true"
spec:
  controlPlaneRegions: [${HCLOUD_CONTROL_PLANE_REGIONS:=${HCLOUD_REGION:=fsn1}}]
  controlPlaneLoadBalancer:
    region: ${HCLOUD_REGION:=fsn1}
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
  cloudProvider:
    mode: ${HETZNER_CLOUD_PROVIDER:=Builtin}
    loadBalancerDefaults:
      use-private-ip: "true"
    volumes:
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
          sourceIPs: [${SSH_SOURCE_RANGES:= }]
  hcloudNetwork:
    enabled: true
    networkZone: ${HCLOUD_NETWORK_ZONE:=eu-central}
    routes:
      enabled: ${HCLOUD_POD_ROUTES:=false}
    natGateway:
      enabled: true
      replicas: ${HCLOUD_NAT_GATEWAY_COUNT:=2}
      primaryIPs: [${HCLOUD_EGRESS_IPS:= }]
  sshKeys:
    hcloud:
      - name: "${HCLOUD_SSH_KEY}"
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: ${KUBERNETES_VERSION}
  rollout:
    before:
      certificatesExpiryDays: 60
    strategy:
      type: RollingUpdate
      rollingUpdate:
        maxSurge: 1
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: HCloudMachineTemplate
        name: ${CLUSTER_NAME}-control-plane
      deletion:
        nodeDeletionTimeoutSeconds: 3600
  kubeadmConfigSpec:
    clusterConfiguration:
      imageRepository: "${KUBERNETES_IMAGE_REPOSITORY:=registry.k8s.io}"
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
      - path: /usr/local/sbin/use-nat-gateway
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
    preKubeadmCommands:
      - /usr/local/sbin/set-node-address || exit
      - /usr/local/sbin/use-nat-gateway '${HCLOUD_NAME_SERVERS:=185.12.64.1,185.12.64.2}' || exit
      - /usr/local/sbin/use-ubuntu-mirror '${UBUNTU_MIRROR:=none}' || exit
      - /usr/local/sbin/install-kubernetes CAPI_HETZNER_MACHINE_VERSION '${KUBERNETES_BINARY_MIRROR:=https://dl.k8s.io/release}' '${KUBERNETES_IMAGE_REPOSITORY:=registry.k8s.io}' || exit
      - /usr/local/sbin/node-firewall '${METADATA_SERVICE_IP:=169.254.169.254}' || exit
      - /usr/local/sbin/choose-name-servers /etc/kubernetes/resolv.conf || exit
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  template:
    metadata:
      annotations:
        capi.syself.com/http-health-check-for-controlplane-loadbalancer: "true"
    spec:
      type: ${HCLOUD_CONTROL_PLANE_MACHINE_TYPE:=cpx32}
      imageName: ubuntu-24.04
      placementGroupName: control-plane
      publicNetwork:
        enableIPv4: false
        enableIPv6: false
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  clusterName: "${CLUSTER_NAME}"
  selector:
    matchLabels:
      cluster.x-k8s.io/control-plane: ""
  checks:
    nodeStartupTimeoutSeconds: ${HCLOUD_NODE_STARTUP_TIMEOUT_SECONDS:=1800}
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
      name: ${CLUSTER_NAME}-control-plane
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudRemediationTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  template:
    spec:
      strategy:
        type: Reboot
        retryLimit: 2
        timeout: 3m
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ${CLUSTER_NAME}-cloud
  annotations:
    cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime: 7m
    capacity.cluster-autoscaler.kubernetes.io/labels: instance.hetzner.cloud/provided-by=cloud
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${WORKER_MACHINE_COUNT}
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "${CLUSTER_NAME}"
      cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-cloud
  rollout:
    strategy:
      type: RollingUpdate
      rollingUpdate:
        maxSurge: 1
        maxUnavailable: 0
  remediation:
    maxInFlight: 20%
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: "${CLUSTER_NAME}"
        cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-cloud
    spec:
      clusterName: "${CLUSTER_NAME}"
      version: ${KUBERNETES_VERSION}
      minReadySeconds: 60
      deletion:
        nodeDeletionTimeoutSeconds: 3600
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: ${CLUSTER_NAME}-cloud
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: HCloudMachineTemplate
        name: ${CLUSTER_NAME}-cloud
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-cloud
spec:
  template:
    spec:
      type: ${HCLOUD_WORKER_MACHINE_TYPE:=cpx32}
      imageName: ubuntu-24.04
      publicNetwork:
        enableIPv4: false
        enableIPv6: false
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: ${CLUSTER_NAME}-cloud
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
        - path: /usr/local/sbin/use-nat-gateway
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
      preKubeadmCommands:
        - /usr/local/sbin/set-node-address || exit
        - /usr/local/sbin/use-nat-gateway '${HCLOUD_NAME_SERVERS:=185.12.64.1,185.12.64.2}' || exit
        - /usr/local/sbin/use-ubuntu-mirror '${UBUNTU_MIRROR:=none}' || exit
        - /usr/local/sbin/install-kubernetes CAPI_HETZNER_MACHINE_VERSION '${KUBERNETES_BINARY_MIRROR:=https://dl.k8s.io/release}' '${KUBERNETES_IMAGE_REPOSITORY:=registry.k8s.io}' || exit
        - /usr/local/sbin/node-firewall '${METADATA_SERVICE_IP:=169.254.169.254}' || exit
        - /usr/local/sbin/choose-name-servers /etc/kubernetes/resolv.conf || exit
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: ${CLUSTER_NAME}-cloud
spec:
  clusterName: "${CLUSTER_NAME}"
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "${CLUSTER_NAME}"
      cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-cloud
  checks:
    nodeStartupTimeoutSeconds: ${HCLOUD_NODE_STARTUP_TIMEOUT_SECONDS:=1800}
    unhealthyNodeConditions:
      - type: Ready
        status: Unknown
        timeoutSeconds: 300
  remediation:
    triggerIf:
      unhealthyLessThanOrEqualTo: ${WORKER_MAX_UNHEALTHY:=3}
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: HCloudRemediationTemplate
      name: ${CLUSTER_NAME}-cloud
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudRemediationTemplate
metadata:
  name: ${CLUSTER_NAME}-cloud
spec:
  template:
    spec:
      strategy:
        type: Reboot
        retryLimit: 2
        timeout: 3m
