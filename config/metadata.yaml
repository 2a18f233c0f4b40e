apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3
kind: Metadata
releaseSeries:
  - {major: 3, minor: 1, contract: v1beta2}
  - {major: 3, minor: 0, contract: v1beta2}
  - {major: 2, minor: 0, contract: v1beta2}
  # CAPH's series: clusterctl upgrades only from one that is listed here.
  - {major: 1, minor: 1, contract: v1beta1}
