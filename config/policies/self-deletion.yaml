# A cluster that deleted itself would stop halfway, and take the objects of all other clusters along.
# Cluster API writes on each Node which Cluster it belongs to.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: caph-self-deletion
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: Node}
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: [clusters]
  matchConditions:
    - name: is-at-hetzner
      expression: oldObject.?spec.?infrastructureRef.?kind.orValue('') == 'HetznerCluster'
    - name: is-no-move
      expression: "!('clusterctl.cluster.x-k8s.io/delete-for-move' in oldObject.metadata.?annotations.orValue({}))"
  validations:
    - expression: >-
        params.metadata.?annotations[?'cluster.x-k8s.io/cluster-name'].orValue('') != oldObject.metadata.name
        || params.metadata.?annotations[?'cluster.x-k8s.io/cluster-namespace'].orValue('') != oldObject.metadata.namespace
      message: >-
        this Cluster is the management cluster itself, and could not finish its own deletion: move it to another
        with clusterctl move, and delete it there. If it only has the same namespace and name, first delete the
        ValidatingAdmissionPolicyBinding caph-self-deletion
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: caph-self-deletion
spec:
  policyName: caph-self-deletion
  validationActions: [Deny]
  paramRef:
    selector:
      matchExpressions:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
    parameterNotFoundAction: Allow
