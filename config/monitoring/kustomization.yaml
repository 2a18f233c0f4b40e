# For the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: caph-system
resources:
  - pod-monitor.yaml
  - alerts.yaml
