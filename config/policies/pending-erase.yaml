# The operator gives a host with one of these annotations its finalizer. This covers the time until it has done so.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: caph-pending-erase
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: [v1beta1]
        operations: [DELETE]
        resources: [hetznerbaremetalhosts]
  matchConditions:
    - name: is-not-held-by-the-operator
      expression: >-
        !has(oldObject.metadata.deletionTimestamp) && !(has(oldObject.metadata.finalizers)
        && 'infrastructure.cluster.x-k8s.io/hetznerbaremetalhost' in oldObject.metadata.finalizers)
  variables:
    - name: set
      expression: >-
        has(oldObject.metadata.annotations)
        ? oldObject.metadata.annotations.filter(key, oldObject.metadata.annotations[key].trim().lowerAscii() != 'false')
        : []
    - name: fulfilled
      expression: >-
        has(oldObject.spec.status) && has(oldObject.spec.status.fulfilledRequests)
        ? oldObject.spec.status.fulfilledRequests : []
    - name: pending
      expression: >-
        ['capi.syself.com/erase', 'capi.syself.com/wipe-disk'].filter(key, key in variables.set
        && !variables.fulfilled.exists(one, one.annotation == key && !has(one.isRemoved)
        && one.value == oldObject.metadata.annotations[key].trim()))
  validations:
    - expression: >-
        size(variables.pending) == 0 || 'capi.syself.com/abandon' in variables.set
        || 'clusterctl.cluster.x-k8s.io/delete-for-move' in variables.set
      messageExpression: >-
        'the operator has not yet seen ' + variables.pending[0] + ', so the disks would keep their data: '
        + 'try again once it runs and the host is not paused, or remove the annotation'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: caph-pending-erase
spec:
  policyName: caph-pending-erase
  validationActions: [Deny]
