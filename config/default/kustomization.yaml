apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: caph-system
resources:
  - namespace.yaml
  - ../../crds
  - ../rbac
  - ../policies
  - priority-class.yaml
  - deployment.yaml
  - disruption-budget.yaml
labels:
  - pairs:
      cluster.x-k8s.io/provider: infrastructure-hetzner
      # `clusterctl move` looks only at kinds whose CRD has this label.
      clusterctl.cluster.x-k8s.io: ""
