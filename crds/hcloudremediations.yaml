# Generated from api/ by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hcloudremediations.infrastructure.cluster.x-k8s.io
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
spec:
  group: infrastructure.cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: HCloudRemediation
    listKind: HCloudRemediationList
    plural: hcloudremediations
    singular: hcloudremediation
    shortNames:
      - hcr
    categories:
      - cluster-api
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Phase
          jsonPath: .status.phase
          type: string
        - name: Reboots
          jsonPath: .status.retryCount
          type: integer
        - name: Limit
          jsonPath: .spec.strategy.retryLimit
          type: integer
        - name: Last reboot
          jsonPath: .status.lastRemediated
          type: date
        - name: Ready
          jsonPath: .status.conditions[?(@.type=="Ready")].status
          type: string
        - name: Reason
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
          type: string
        - name: Message
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          type: string
          priority: 1
        - name: Age
          jsonPath: .metadata.creationTimestamp
          type: date
      schema:
        openAPIV3Schema:
          type: object
          description: A MachineHealthCheck's request to remediate a cloud server by rebooting it.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              properties:
                strategy:
                  type: object
                  required:
                    - timeout
                  properties:
                    type:
                      type: string
                      description: Reboot is the only strategy.
                      default: Reboot
                    retryLimit:
                      type: integer
                      description: "How often to reboot. Default: 0, which gives up at once."
                    timeout:
                      type: string
                      description: How long to wait after each reboot.
                      maxLength: 64
                      x-kubernetes-validations:
                        - rule: self.matches('^(0|([0-9]*[.]?[0-9]+(ns|us|µs|ms|s|m|h))+)$')
                          message: must be a duration that is not negative, such as 90s or 1h30m
                    cooldown:
                      type: string
                      description: A machine that fails again this soon after it recovered is replaced with no reboot.
                      maxLength: 64
                      x-kubernetes-validations:
                        - rule: self.matches('^(0|([0-9]*[.]?[0-9]+(ns|us|µs|ms|s|m|h))+)$')
                          message: must be a duration that is not negative, such as 90s or 1h30m
                      default: 30m
                  description: How to try.
              description: The request.
            status:
              type: object
              properties:
                phase:
                  type: string
                  description: Running, Waiting, Succeeded or Deleting machine.
                retryCount:
                  type: integer
                  description: Reboots so far.
                lastRemediated:
                  type: string
                  description: When the last one was asked for.
                  format: date-time
                observedGeneration:
                  type: integer
                  description: The generation that the operator last worked on.
                  format: int64
                conditions:
                  type: array
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                        description: What it is about.
                      status:
                        type: string
                        description: True, False or Unknown.
                      reason:
                        type: string
                        description: The cause, as one word.
                      message:
                        type: string
                        description: The cause and, where a user has to act, the remedy.
                      lastTransitionTime:
                        type: string
                        description: When the status last changed.
                        format: date-time
                      observedGeneration:
                        type: integer
                        description: The generation of the object that this was worked out from.
                        format: int64
                      severity:
                        type: string
                        description: Written by CAPH alone.
                    description: One aspect of the state.
                  description: The state. Ready sums it up.
                v1beta2:
                  type: object
                  properties:
                    conditions:
                      type: array
                      items:
                        type: object
                        required:
                          - type
                          - status
                          - lastTransitionTime
                        properties:
                          type:
                            type: string
                            description: What it is about.
                          status:
                            type: string
                            description: True, False or Unknown.
                          reason:
                            type: string
                            description: The cause, as one word.
                          message:
                            type: string
                            description: The cause and, where a user has to act, the remedy.
                          lastTransitionTime:
                            type: string
                            description: When the status last changed.
                            format: date-time
                          observedGeneration:
                            type: integer
                            description: The generation of the object that this was worked out from.
                            format: int64
                          severity:
                            type: string
                            description: Written by CAPH alone.
                        description: One aspect of the state.
                      description: Written by CAPH alone.
                  description: CAPH's second list of conditions. Removed at the first reconcile.
              description: How far the remediation is.
