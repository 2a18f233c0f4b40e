# For the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: caph-system
resources:
  - pod-monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: capi-hetzner-dashboard
    files: [capi-hetzner.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      # Grafana's sidecar looks for this label.
      labels: {grafana_dashboard: "1"}
