apiVersion: v1
kind: ServiceAccount
metadata:
  name: caph-controller-manager
  namespace: caph-system
