apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: capi-hetzner
spec:
  selector:
    matchLabels:
      control-plane: caph-controller-manager
  podMetricsEndpoints:
    - port: metrics
      # The metrics' namespace label is that of a host or range, not the pod's.
      honorLabels: true
