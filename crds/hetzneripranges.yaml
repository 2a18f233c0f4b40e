# Generated from api/ by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hetzneripranges.infrastructure.cluster.x-k8s.io
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io/move: ""
spec:
  group: infrastructure.cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: HetznerIPRange
    listKind: HetznerIPRangeList
    plural: hetzneripranges
    singular: hetzneriprange
    shortNames:
      - hipr
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: vSwitch
          jsonPath: .spec.vSwitchID
          type: integer
        - name: CIDR
          jsonPath: .spec.cidr
          type: string
        - name: Used
          jsonPath: .status.used
          type: integer
        - name: Free
          jsonPath: .status.free
          type: integer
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
          description: Addresses to give to the hosts of this namespace on one vSwitch.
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
              required:
                - vSwitchID
                - cidr
              properties:
                vSwitchID:
                  type: integer
                  description: Robot's ID of the vSwitch.
                  format: int64
                  minimum: 1
                cidr:
                  type: string
                  description: The addresses, a /30 or larger.
                  maxLength: 49
                  x-kubernetes-validations:
                    - rule: isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) == cidr(self).masked()
                      message: must be an IPv4 range that starts at its network address, such as 10.0.16.0/24
              description: The range. Immutable.
              x-kubernetes-validations:
                - rule: "has(self.vSwitchID) ? has(oldSelf.vSwitchID) && self.vSwitchID == oldSelf.vSwitchID : !has(oldSelf.vSwitchID)"
                  message: "is immutable: add another range, then delete this one"
                  fieldPath: .vSwitchID
                - rule: "has(self.cidr) ? has(oldSelf.cidr) && self.cidr == oldSelf.cidr : !has(oldSelf.cidr)"
                  message: "is immutable: add another range, then delete this one"
                  fieldPath: .cidr
                - rule: "!isCIDR(self.cidr) || cidr(self.cidr).prefixLength() <= 30"
                  message: "must be a /30 or larger: its network, gateway and broadcast addresses are never given out"
                  fieldPath: .cidr
            status:
              type: object
              properties:
                used:
                  type: integer
                  description: Addresses in it that hosts hold.
                free:
                  type: integer
                  description: Addresses that it can still give out.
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
              description: What was last observed.
              default:
                observedGeneration: -1
