# The highest value below Kubernetes' own classes, which some hosted clusters refuse outside kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: caph-controller-manager
value: 1000000000
description: For capi-hetzner, without which a cluster that manages itself gets no new node.
