# Generated from api/ by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hetzneripaddresses.infrastructure.cluster.x-k8s.io
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io/move: ""
spec:
  group: infrastructure.cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: HetznerIPAddress
    listKind: HetznerIPAddressList
    plural: hetzneripaddresses
    singular: hetzneripaddress
    shortNames:
      - hipa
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
        - name: Address
          jsonPath: .spec.address
          type: string
        - name: Host
          jsonPath: .spec.hostName
          type: string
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
          description: One host's address on a vSwitch. It is named after both, so no address can be taken twice.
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
                - address
                - hostName
              properties:
                vSwitchID:
                  type: integer
                  description: Robot's ID of the vSwitch.
                  format: int64
                  minimum: 1
                address:
                  type: string
                  description: The address.
                  maxLength: 45
                  x-kubernetes-validations:
                    - rule: isIP(self) && ip(self).family() == 4
                      message: must be an IPv4 address, such as 10.0.16.11
                hostName:
                  type: string
                  description: The HetznerBareMetalHost in this namespace that holds it.
                  minLength: 1
                  maxLength: 253
              description: The allocation. Written by the operator; immutable.
              x-kubernetes-validations:
                - rule: "has(self.vSwitchID) ? has(oldSelf.vSwitchID) && self.vSwitchID == oldSelf.vSwitchID : !has(oldSelf.vSwitchID)"
                  message: "is immutable: a host keeps its address until the host is released"
                  fieldPath: .vSwitchID
                - rule: "has(self.address) ? has(oldSelf.address) && self.address == oldSelf.address : !has(oldSelf.address)"
                  message: "is immutable: a host keeps its address until the host is released"
                  fieldPath: .address
                - rule: "has(self.hostName) ? has(oldSelf.hostName) && self.hostName == oldSelf.hostName : !has(oldSelf.hostName)"
                  message: "is immutable: a host keeps its address until the host is released"
                  fieldPath: .hostName
            status:
              type: object
              properties:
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
