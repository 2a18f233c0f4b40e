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
        - 10.244.0.0/16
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
  hetznerSecretRef:
    name: hetzner
    key:
      hetznerRobotUser: hetzner-robot-user
      hetznerRobotPassword: hetzner-robot-password
  cloudProvider:
    mode: ${HETZNER_CLOUD_PROVIDER:=Builtin}
  controlPlaneFailoverIP: ${HETZNER_FAILOVER_IP}
  sshKeys:
    robotRescueSecretRef:
      name: robot-ssh
      key:
        name: sshkey-name
        publicKey: ssh-publickey
        privateKey: ssh-privatekey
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
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: HetznerBareMetalMachineTemplate
        name: ${CLUSTER_NAME}-control-plane
  kubeadmConfigSpec:
    clusterConfiguration:
      imageRepository: "${KUBERNETES_IMAGE_REPOSITORY:=registry.k8s.io}"
      apiServer:
        extraArgs:
          - name: kubelet-certificate-authority
            value: /etc/kubernetes/pki/ca.crt
      controllerManager:
        extraArgs:
          - name: cloud-provider
            value: external
    initConfiguration:
      localAPIEndpoint:
        advertiseAddress: "{{ ds.meta_data.public_ipv4 }}"
      timeouts:
        kubernetesAPICallSeconds: 300
      nodeRegistration:
        kubeletExtraArgs:
          - name: cloud-provider
            value: external
          - name: node-ip
            value: "{{ ds.meta_data.public_ipv4 }}"
      patches:
        directory: /etc/kubernetes/patches
    joinConfiguration:
      controlPlane:
        localAPIEndpoint:
          advertiseAddress: "{{ ds.meta_data.public_ipv4 }}"
      nodeRegistration:
        kubeletExtraArgs:
          - name: cloud-provider
            value: external
          - name: node-ip
            value: "{{ ds.meta_data.public_ipv4 }}"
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
            apt-get update --error-on=any && apt-get install --yes ca-certificates conntrack containerd curl iptables && break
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
      - /usr/local/sbin/use-ubuntu-mirror '${UBUNTU_MIRROR:=none}' || exit
      - /usr/local/sbin/install-kubernetes ${KUBERNETES_VERSION} '${KUBERNETES_BINARY_MIRROR:=https://dl.k8s.io/release}' '${KUBERNETES_IMAGE_REPOSITORY:=registry.k8s.io}' || exit
      - /usr/local/sbin/choose-name-servers /etc/kubernetes/resolv.conf || exit
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  template:
    spec:
      hostSelector:
        matchLabels:
          baremetal-pool: "${HETZNER_CONTROL_PLANE_POOL:=control-plane}"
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
        swraid: ${HETZNER_SWRAID:=0}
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
          set -- '${UBUNTU_MIRROR:=none}'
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

          # Hetzner's images for dedicated servers have no cloud-init, which runs the bootstrap data.
          set -euo pipefail
          export DEBIAN_FRONTEND=noninteractive
          apt-get update --error-on=any
          apt-get install --yes cloud-init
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
    nodeStartupTimeoutSeconds: ${HETZNER_NODE_STARTUP_TIMEOUT_SECONDS:=10800}
    unhealthyNodeConditions:
      - type: Ready
        status: Unknown
        timeoutSeconds: 300
  remediation:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: HetznerBareMetalRemediationTemplate
      name: ${CLUSTER_NAME}-control-plane
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalRemediationTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  template:
    spec:
      strategy:
        type: Reboot
        retryLimit: 1
        timeout: 15m
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ${CLUSTER_NAME}-dedicated
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${WORKER_MACHINE_COUNT}
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "${CLUSTER_NAME}"
      cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-dedicated
  rollout:
    strategy:
      type: RollingUpdate
      rollingUpdate:
        maxSurge: 0
        maxUnavailable: 1
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: "${CLUSTER_NAME}"
        cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-dedicated
    spec:
      clusterName: "${CLUSTER_NAME}"
      version: ${KUBERNETES_VERSION}
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: ${CLUSTER_NAME}-dedicated
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: HetznerBareMetalMachineTemplate
        name: ${CLUSTER_NAME}-dedicated
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-dedicated
spec:
  template:
    spec:
      hostSelector:
        matchLabels:
          baremetal-pool: "${HETZNER_WORKER_POOL:=workers}"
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
        swraid: ${HETZNER_SWRAID:=0}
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
          set -- '${UBUNTU_MIRROR:=none}'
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

          # Hetzner's images for dedicated servers have no cloud-init, which runs the bootstrap data.
          set -euo pipefail
          export DEBIAN_FRONTEND=noninteractive
          apt-get update --error-on=any
          apt-get install --yes cloud-init
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: ${CLUSTER_NAME}-dedicated
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            - name: cloud-provider
              value: external
            - name: node-ip
              value: "{{ ds.meta_data.public_ipv4 }}"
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
              apt-get update --error-on=any && apt-get install --yes ca-certificates conntrack containerd curl iptables && break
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
        - /usr/local/sbin/use-ubuntu-mirror '${UBUNTU_MIRROR:=none}' || exit
        - /usr/local/sbin/install-kubernetes ${KUBERNETES_VERSION} '${KUBERNETES_BINARY_MIRROR:=https://dl.k8s.io/release}' '${KUBERNETES_IMAGE_REPOSITORY:=registry.k8s.io}' || exit
        - /usr/local/sbin/choose-name-servers /etc/kubernetes/resolv.conf || exit
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: ${CLUSTER_NAME}-dedicated
spec:
  clusterName: "${CLUSTER_NAME}"
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "${CLUSTER_NAME}"
      cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-dedicated
  checks:
    nodeStartupTimeoutSeconds: ${HETZNER_NODE_STARTUP_TIMEOUT_SECONDS:=10800}
    unhealthyNodeConditions:
      - type: Ready
        status: Unknown
        timeoutSeconds: 300
  remediation:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: HetznerBareMetalRemediationTemplate
      name: ${CLUSTER_NAME}-dedicated
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalRemediationTemplate
metadata:
  name: ${CLUSTER_NAME}-dedicated
spec:
  template:
    spec:
      strategy:
        type: Reboot
        retryLimit: 1
        timeout: 15m
