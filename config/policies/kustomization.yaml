apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - immutable-templates.yaml
  - pending-erase.yaml
  - self-deletion.yaml
  - unique-hosts.yaml
