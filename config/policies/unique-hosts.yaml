# Compares a new host with each host of its namespace. The operator covers races and other namespaces.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: caph-unique-hosts
spec:
  # The API server takes a while to find a new CRD as a parameter, and would refuse every host until then.
  failurePolicy: Ignore
  paramKind: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: HetznerBareMetalHost}
  matchConstraints:
    resourceRules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: [v1beta1]
        operations: [CREATE]
        resources: [hetznerbaremetalhosts]
  validations:
    - expression: params.metadata.name == object.metadata.name || params.spec.serverID != object.spec.serverID
      messageExpression: >-
        'spec.serverID: host ' + params.metadata.name + ' already stands for server '
        + string(object.spec.serverID) + '; use that host, or delete it first'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: caph-unique-hosts
spec:
  policyName: caph-unique-hosts
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
