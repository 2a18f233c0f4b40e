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
    kind: TalosControlPlane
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
    - name: talos-api
      appliesTo: ControlPlane
      rules:
        - direction: in
          protocol: tcp
          port: "50000"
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
apiVersion: controlplane.cluster.x-k8s.io/v1alpha3
kind: TalosControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: ${KUBERNETES_VERSION}
  infrastructureTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HCloudMachineTemplate
    name: ${CLUSTER_NAME}-control-plane
  controlPlaneConfig:
    controlplane:
      generateType: controlplane
      talosVersion: ${TALOS_VERSION:=v1.12}
      strategicPatches:
        - |
          machine:
            kubelet:
              extraConfig:
                serverTLSBootstrap: true
              nodeIP:
                validSubnets:
                  - 10.0.0.0/16
                  - "!${KUBERNETES_POD_RANGE:=10.0.128.0/17}"
          cluster:
            externalCloudProvider:
              enabled: true
        - |
          cluster:
            etcd:
              advertisedSubnets:
                - 10.0.0.0/16
                - "!${KUBERNETES_POD_RANGE:=10.0.128.0/17}"
            apiServer:
              extraArgs:
                kubelet-certificate-authority: /system/secrets/kubernetes/kube-apiserver/ca.crt
                anonymous-auth: "true"
                shutdown-delay-duration: 20s
                shutdown-send-retry-after: "true"
                shutdown-watch-termination-grace-period: 5s
            network:
              cni:
                name: none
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
        url: "${TALOS_IMAGE_URL}"
        sha256: "${TALOS_IMAGE_SHA256}"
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
          kind: TalosConfigTemplate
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
        url: "${TALOS_IMAGE_URL}"
        sha256: "${TALOS_IMAGE_SHA256}"
---
apiVersion: bootstrap.cluster.x-k8s.io/v1alpha3
kind: TalosConfigTemplate
metadata:
  name: ${CLUSTER_NAME}-cloud
spec:
  template:
    spec:
      generateType: worker
      talosVersion: ${TALOS_VERSION:=v1.12}
      strategicPatches:
        - |
          machine:
            kubelet:
              extraConfig:
                serverTLSBootstrap: true
              nodeIP:
                validSubnets:
                  - 10.0.0.0/16
                  - "!${KUBERNETES_POD_RANGE:=10.0.128.0/17}"
          cluster:
            externalCloudProvider:
              enabled: true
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
          kind: TalosConfigTemplate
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
          url: "${TALOS_IMAGE_URL}"
          sha256: "${TALOS_IMAGE_SHA256}"
---
apiVersion: bootstrap.cluster.x-k8s.io/v1alpha3
kind: TalosConfigTemplate
metadata:
  name: ${CLUSTER_NAME}-dedicated
spec:
  template:
    spec:
      generateType: worker
      talosVersion: ${TALOS_VERSION:=v1.12}
      strategicPatches:
        - |
          machine:
            kubelet:
              extraConfig:
                serverTLSBootstrap: true
              nodeIP:
                validSubnets:
                  - 10.0.0.0/16
                  - "!${KUBERNETES_POD_RANGE:=10.0.128.0/17}"
          cluster:
            externalCloudProvider:
              enabled: true
        - |
          apiVersion: v1alpha1
          kind: NetworkDefaultActionConfig
          ingress: block
        - |
          apiVersion: v1alpha1
          kind: NetworkRuleConfig
          name: cluster-tcp
          portSelector:
            ports:
              - 1-65535
            protocol: tcp
          ingress:
            - subnet: 10.0.0.0/16
            - subnet: ${KUBERNETES_POD_RANGE:=10.0.128.0/17}
        - |
          apiVersion: v1alpha1
          kind: NetworkRuleConfig
          name: cluster-udp
          portSelector:
            ports:
              - 1-65535
            protocol: udp
          ingress:
            - subnet: 10.0.0.0/16
            - subnet: ${KUBERNETES_POD_RANGE:=10.0.128.0/17}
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
