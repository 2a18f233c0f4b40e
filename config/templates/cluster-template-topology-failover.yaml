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
  topology:
    classRef:
      name: hetzner-dedicated
    version: ${KUBERNETES_VERSION}
    controlPlane:
      replicas: ${CONTROL_PLANE_MACHINE_COUNT}
    workers:
      machineDeployments:
        - class: dedicated
          name: dedicated
          replicas: ${WORKER_MACHINE_COUNT}
    variables:
      - name: failoverIP
        value: ${HETZNER_FAILOVER_IP}
      - name: controlPlanePool
        value: "${HETZNER_CONTROL_PLANE_POOL:=control-plane}"
      - name: hostPool
        value: "${HETZNER_WORKER_POOL:=workers}"
      - name: swraid
        value: ${HETZNER_SWRAID:=0}
      - name: vSwitch
        value:
          vlanID: ${HETZNER_VLAN_ID:=4000}
          ipRange: ${HETZNER_VSWITCH_RANGE:=10.0.16.0/24}
          onLinkRange: ${HETZNER_VSWITCH_ON_LINK_RANGE:=${HETZNER_VSWITCH_RANGE:=10.0.16.0/20}}
      - name: publicPorts
        value: [${HETZNER_PUBLIC_PORTS:= }]
      - name: cloudProvider
        value: ${HETZNER_CLOUD_PROVIDER:=Builtin}
      - name: sshSourceRanges
        value: [${SSH_SOURCE_RANGES:= }]
      - name: operatorSourceRanges
        value: [${OPERATOR_SOURCE_RANGES:=0.0.0.0/0}]
      - name: metadataServiceIP
        value: ${METADATA_SERVICE_IP:=169.254.169.254}
      - name: ubuntuMirror
        value: "${UBUNTU_MIRROR:=none}"
      - name: binaryMirror
        value: "${KUBERNETES_BINARY_MIRROR:=https://dl.k8s.io/release}"
      - name: imageRepository
        value: "${KUBERNETES_IMAGE_REPOSITORY:=registry.k8s.io}"
