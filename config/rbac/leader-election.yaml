apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: caph-leader-election-role
  namespace: caph-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: caph-leader-election-rolebinding
  namespace: caph-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: caph-leader-election-role}
subjects:
  - {kind: ServiceAccount, name: caph-controller-manager, namespace: caph-system}
