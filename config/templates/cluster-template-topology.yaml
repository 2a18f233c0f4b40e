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
      name: hetzner
    version: ${KUBERNETES_VERSION}
    controlPlane:
      replicas: ${CONTROL_PLANE_MACHINE_COUNT}
    workers:
      machineDeployments:
        - class: cloud
          name: cloud
          replicas: ${WORKER_MACHINE_COUNT}
    variables:
      - name: region
        value: ${HCLOUD_REGION:=fsn1}
      - name: controlPlaneRegions
        value: [${HCLOUD_CONTROL_PLANE_REGIONS:=${HCLOUD_REGION:=fsn1}}]
      - name: networkZone
        value: ${HCLOUD_NETWORK_ZONE:=eu-central}
      - name: sshKey
        value: "${HCLOUD_SSH_KEY}"
      - name: controlPlaneType
        value: ${HCLOUD_CONTROL_PLANE_MACHINE_TYPE:=cpx32}
      - name: workerType
        value: ${HCLOUD_WORKER_MACHINE_TYPE:=cpx32}
      - name: podRoutes
        value: ${HCLOUD_POD_ROUTES:=false}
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
