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
    - name: rescue
      appliesTo: Rescue
      rules:
        - direction: in
          protocol: tcp
          port: "22"
          sourceIPs: [${OPERATOR_SOURCE_RANGES:=0.0.0.0/0}]
  hcloudNetwork:
    enabled: true
    networkZone: ${HCLOUD_NETWORK_ZONE:=eu-central}
  vSwitch:
    vlanID: ${HETZNER_VLAN_ID:=4000}
    ipRange: ${HETZNER_VSWITCH_RANGE:=10.0.16.0/24}
    onLinkRange: ${HETZNER_VSWITCH_ON_LINK_RANGE:=${HETZNER_VSWITCH_RANGE:=10.0.16.0/20}}
  sshKeys:
    hcloud:
      - name: "${HCLOUD_SSH_KEY}"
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
          - name: flex-volume-plugin-dir
            value: /opt/libexec/kubernetes/kubelet-plugins/volume/exec/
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
    preKubeadmCommands:
      - export PATH=$PATH:/opt/bin
      - prepare-flatcar CAPI_HETZNER_MACHINE_VERSION '${KUBERNETES_BINARY_MIRROR:=https://dl.k8s.io/release}'
      - node-firewall '${METADATA_SERVICE_IP:=169.254.169.254}'
      - choose-name-servers /etc/kubernetes/resolv.conf
    format: ignition
    ignition:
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
      placementGroupName: control-plane
      diskImage:
        url: "${FLATCAR_IMAGE_URL}"
        sha256: "${FLATCAR_IMAGE_SHA256}"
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
    cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime: 15m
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
      diskImage:
        url: "${FLATCAR_IMAGE_URL}"
        sha256: "${FLATCAR_IMAGE_SHA256}"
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
      preKubeadmCommands:
        - export PATH=$PATH:/opt/bin
        - prepare-flatcar CAPI_HETZNER_MACHINE_VERSION '${KUBERNETES_BINARY_MIRROR:=https://dl.k8s.io/release}'
        - node-firewall '${METADATA_SERVICE_IP:=169.254.169.254}'
        - choose-name-servers /etc/kubernetes/resolv.conf
      format: ignition
      ignition:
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
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ${CLUSTER_NAME}-dedicated
  annotations:
    cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime: 45m
    capacity.cluster-autoscaler.kubernetes.io/labels: instance.hetzner.cloud/provided-by=robot
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${HETZNER_DEDICATED_MACHINE_COUNT:=1}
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
  remediation:
    maxInFlight: 20%
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: "${CLUSTER_NAME}"
        cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-dedicated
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
      reuseHost: true
      sshSpec:
        secretRef:
          name: robot-ssh
          key:
            name: sshkey-name
            publicKey: ssh-publickey
            privateKey: ssh-privatekey
      installImage:
        diskImage:
          url: "${FLATCAR_IMAGE_URL}"
          sha256: "${FLATCAR_IMAGE_SHA256}"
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
              value: NODE_ADDRESS
        patches:
          directory: /etc/kubernetes/patches
      files:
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
      preKubeadmCommands:
        - export PATH=$PATH:/opt/bin
        - prepare-flatcar CAPI_HETZNER_MACHINE_VERSION '${KUBERNETES_BINARY_MIRROR:=https://dl.k8s.io/release}'
        - node-firewall '${METADATA_SERVICE_IP:=169.254.169.254}' '${OPERATOR_SOURCE_RANGES:=0.0.0.0/0}' '${SSH_SOURCE_RANGES:= }' '${HETZNER_PUBLIC_PORTS:= }'
        - choose-name-servers /etc/kubernetes/resolv.conf
      format: ignition
      ignition:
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
    triggerIf:
      unhealthyLessThanOrEqualTo: ${WORKER_MAX_UNHEALTHY:=3}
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
