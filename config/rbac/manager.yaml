apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: caph-manager-role
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources:
      - hcloudmachines
      - hcloudmachinetemplates
      - hcloudremediations
      - hetznerbaremetalhosts
      - hetznerbaremetalmachines
      - hetznerbaremetalremediations
      - hetznerclusters
    verbs: [get, list, watch, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [hetznerbaremetalmachinetemplates]
    verbs: [get, list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [hetzneripaddresses, hetzneripranges]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources:
      - hcloudmachines/status
      - hcloudmachinetemplates/status
      - hcloudremediations/status
      - hetznerbaremetalhosts/status
      - hetznerbaremetalmachines/status
      - hetznerbaremetalmachinetemplates/status
      - hetznerbaremetalremediations/status
      - hetznerclusters/status
      - hetzneripaddresses/status
      - hetzneripranges/status
    verbs: [patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [list, watch]
  # A host is held for a MachineDeployment while that needs it.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments]
    verbs: [get, list, watch]
  # Patching asks for a Machine to be replaced, or to be spared during a repair.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [list, watch, patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines/status]
    verbs: [patch]
  # Patching keeps credentials until clean-up has used them.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # The readiness probe asks whether the only node is being drained.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: caph-manager-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: caph-manager-role}
subjects:
  - {kind: ServiceAccount, name: caph-controller-manager, namespace: caph-system}
