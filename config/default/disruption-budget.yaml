apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: caph-controller-manager
spec:
  maxUnavailable: 1
  # The operator turns unready on a cluster's only node once that is cordoned, so that its drain can end.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      control-plane: caph-controller-manager
      cluster.x-k8s.io/provider: infrastructure-hetzner
