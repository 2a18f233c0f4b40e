# A CRD rule cannot do this: it sees neither annotations nor dry runs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: caph-immutable-templates
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: [v1beta1]
        operations: [UPDATE]
        resources: [hcloudmachinetemplates, hetznerbaremetalmachinetemplates, hetznerclustertemplates]
  matchConditions:
    # Cluster API tries a change in a dry run to learn whether a ClusterClass needs a new template.
    - name: is-no-topology-dry-run
      expression: >-
        !(request.?dryRun.orValue(false)
        && 'topology.cluster.x-k8s.io/dry-run' in object.metadata.?annotations.orValue({}))
  validations:
    - expression: object.?spec.?template.?spec == oldObject.?spec.?template.?spec
      message: "spec.template.spec is immutable: create a template with another name, and refer to that"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: caph-immutable-templates
spec:
  policyName: caph-immutable-templates
  validationActions: [Deny]
