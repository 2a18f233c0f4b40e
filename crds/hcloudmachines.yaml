# Generated from api/ by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hcloudmachines.infrastructure.cluster.x-k8s.io
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
spec:
  group: infrastructure.cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: HCloudMachine
    listKind: HCloudMachineList
    plural: hcloudmachines
    singular: hcloudmachine
    shortNames:
      - hcma
    categories:
      - cluster-api
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Cluster
          jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
          type: string
        - name: Type
          jsonPath: .status.serverType
          type: string
        - name: State
          jsonPath: .status.instanceState
          type: string
        - name: ProviderID
          jsonPath: .spec.providerID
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
          description: One cloud server.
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
                type:
                  type: string
                  description: The server type, such as cx23. Immutable.
                typeRequirements:
                  type: object
                  properties:
                    minCores:
                      type: integer
                      description: The fewest CPU cores.
                      minimum: 1
                    minMemoryGB:
                      type: integer
                      description: The least memory.
                      minimum: 1
                    minDiskGB:
                      type: integer
                      description: The smallest disk.
                      minimum: 1
                    architecture:
                      type: string
                      description: The CPU's architecture.
                      enum:
                        - x86
                        - arm
                      default: x86
                    cpuType:
                      type: string
                      description: "Whether the cores are shared. Default: either."
                      enum:
                        - shared
                        - dedicated
                  description: "In place of type: the cheapest type that meets these and is in stock. Immutable."
                fallbackTypes:
                  type: array
                  items:
                    type: string
                  description: Server types to try, in order, while type is sold out.
                  maxItems: 16
                fallbackLocations:
                  type: array
                  items:
                    type: string
                    enum:
                      - fsn1
                      - hel1
                      - nbg1
                      - ash
                      - hil
                      - sin
                  description: Locations to try, in order, while a type is sold out. Never used for a Machine that has a failureDomain.
                  maxItems: 6
                imageName:
                  type: string
                  description: "An image: its name, ID, caph-image-name label or description. Immutable."
                  minLength: 1
                diskImage:
                  type: object
                  required:
                    - url
                  properties:
                    url:
                      type: string
                      description: Raw or qcow2, plain or compressed with gzip, xz, zstd or bzip2; by http, https or oci.
                      maxLength: 4096
                      x-kubernetes-validations:
                        - rule: self.matches('^[[:space:]]*(https?|oci)://[^[:space:]]+[[:space:]]*$')
                          message: must be one URL that starts with https://, http:// or oci://
                    sha256:
                      type: string
                      description: The digest of the file as it is downloaded. With oci, the registry has one too.
                      maxLength: 128
                      x-kubernetes-validations:
                        - rule: self.matches('^[[:space:]]*[0-9a-fA-F]{64}[[:space:]]*$')
                          message: must be the 64 hexadecimal digits that sha256sum prints, and nothing else
                    architecture:
                      type: string
                      description: "What it runs on. Default: the one that url names, if any."
                      enum:
                        - amd64
                        - arm64
                  description: A whole-disk image, which the server fetches and writes from the rescue system. Immutable.
                  x-kubernetes-validations:
                    - rule: has(self.sha256) || self.url.matches('^[[:space:]]*oci:')
                      message: "is needed for a download by http or https: give what sha256sum prints for the file"
                      fieldPath: .sha256
                imageURL:
                  type: string
                  description: An image to write from the rescue system. Immutable.
                  minLength: 1
                  maxLength: 4096
                imageURLCommand:
                  type: string
                  description: The script in the operator's /shared folder that writes imageURL. Immutable.
                  maxLength: 255
                  x-kubernetes-validations:
                    - rule: self.matches('^([a-z][a-z0-9._-]*)?$') && !self.contains('..')
                      message: must be a file name in lower case, with no folder
                placementGroupName:
                  type: string
                  description: One of the cluster's hcloudPlacementGroups. Immutable.
                sshKeys:
                  type: array
                  items:
                    type: object
                    required:
                      - name
                    properties:
                      name:
                        type: string
                        description: Its name there.
                        minLength: 1
                      fingerprint:
                        type: string
                        description: Its MD5 fingerprint.
                    description: An SSH key stored at Hetzner.
                  description: Keys to use in place of the cluster's. Immutable.
                  maxItems: 100
                publicNetwork:
                  type: object
                  properties:
                    enableIPv4:
                      type: boolean
                      description: Gives it an IPv4 address.
                      default: true
                    enableIPv6:
                      type: boolean
                      description: Gives it an IPv6 subnet.
                      default: true
                  description: "Public addresses, read when the server is created. Default: both."
                labels:
                  type: object
                  description: Further Hetzner labels for the server.
                  additionalProperties:
                    type: string
                  maxProperties: 50
                providerID:
                  type: string
                  description: hcloud://<server ID>. Written by the operator.
              description: The server.
              x-kubernetes-validations:
                - rule: oldSelf.hasValue() || (has(self.type) != has(self.typeRequirements))
                  message: set exactly one of type and typeRequirements
                  fieldPath: .type
                  optionalOldSelf: true
                - rule: oldSelf.hasValue() || ([has(self.imageName), has(self.diskImage), has(self.imageURL)].exists_one(isSet, isSet))
                  message: set exactly one of imageName, diskImage and imageURL
                  fieldPath: .imageName
                  optionalOldSelf: true
                - rule: oldSelf.hasValue() || (has(self.imageURL) == (self.?imageURLCommand.orValue('') != ''))
                  message: set imageURL and imageURLCommand together
                  fieldPath: .imageURLCommand
                  optionalOldSelf: true
                - rule: oldSelf.hasValue() || (!has(self.imageURL) || isURL(self.imageURL))
                  message: must be a URL, such as oci://example.com/images/node:v1
                  fieldPath: .imageURL
                  optionalOldSelf: true
                - rule: "!has(self.typeRequirements) || !has(self.fallbackTypes)"
                  message: "remove it: with typeRequirements, every type that fits is a fallback"
                  fieldPath: .fallbackTypes
                - rule: "has(self.type) ? has(oldSelf.type) && self.type == oldSelf.type : !has(oldSelf.type)"
                  message: "is immutable: roll out a new machine instead"
                  fieldPath: .type
                - rule: "has(self.typeRequirements) ? has(oldSelf.typeRequirements) && self.typeRequirements == oldSelf.typeRequirements : !has(oldSelf.typeRequirements)"
                  message: "is immutable: roll out a new machine instead"
                  fieldPath: .typeRequirements
                - rule: "has(self.imageName) ? has(oldSelf.imageName) && self.imageName == oldSelf.imageName : !has(oldSelf.imageName)"
                  message: "is immutable: roll out a new machine instead"
                  fieldPath: .imageName
                - rule: "has(self.diskImage) ? has(oldSelf.diskImage) && self.diskImage == oldSelf.diskImage : !has(oldSelf.diskImage)"
                  message: "is immutable: roll out a new machine instead"
                  fieldPath: .diskImage
                - rule: "has(self.imageURL) ? has(oldSelf.imageURL) && self.imageURL == oldSelf.imageURL : !has(oldSelf.imageURL)"
                  message: "is immutable: roll out a new machine instead"
                  fieldPath: .imageURL
                - rule: "has(self.imageURLCommand) ? has(oldSelf.imageURLCommand) && self.imageURLCommand == oldSelf.imageURLCommand : !has(oldSelf.imageURLCommand)"
                  message: "is immutable: roll out a new machine instead"
                  fieldPath: .imageURLCommand
                - rule: "has(self.sshKeys) ? has(oldSelf.sshKeys) && self.sshKeys == oldSelf.sshKeys : !has(oldSelf.sshKeys)"
                  message: "is immutable: roll out a new machine instead"
                  fieldPath: .sshKeys
                - rule: "has(self.placementGroupName) ? has(oldSelf.placementGroupName) && self.placementGroupName == oldSelf.placementGroupName : !has(oldSelf.placementGroupName)"
                  message: "is immutable: roll out a new machine instead"
                  fieldPath: .placementGroupName
            status:
              type: object
              properties:
                serverType:
                  type: string
                  description: The server's type.
                monthlyPrice:
                  type: string
                  description: That type's list price in that location, without VAT, in the account's currency.
                region:
                  type: string
                  description: The server's location.
                  enum:
                    - fsn1
                    - hel1
                    - nbg1
                    - ash
                    - hil
                    - sin
                failureDomain:
                  type: string
                  description: The same, for Cluster API.
                instanceState:
                  type: string
                  description: Hetzner's status of the server.
                sshKeys:
                  type: array
                  items:
                    type: object
                    required:
                      - name
                    properties:
                      name:
                        type: string
                        description: Its name there.
                        minLength: 1
                      fingerprint:
                        type: string
                        description: Its MD5 fingerprint.
                    description: An SSH key stored at Hetzner.
                  description: The keys that it was created with.
                bootState:
                  type: string
                  description: How far it is on the way to its operating system.
                bootStateSince:
                  type: string
                  description: When bootState last changed.
                  format: date-time
                externalIDs:
                  type: object
                  properties:
                    actionIdCreateServer:
                      type: integer
                      description: The action that created the server.
                      format: int64
                    actionIdEnableRescueSystem:
                      type: integer
                      description: The action that enabled rescue.
                      format: int64
                  description: Written by CAPH alone.
                ready:
                  type: boolean
                  description: The same as initialization.provisioned, for older readers.
                initialization:
                  type: object
                  properties:
                    provisioned:
                      type: boolean
                      description: Provisioning has finished. Never goes back.
                  description: Cluster API reads this.
                addresses:
                  type: array
                  items:
                    type: object
                    required:
                      - type
                      - address
                    properties:
                      type:
                        type: string
                        description: Its kind.
                        enum:
                          - Hostname
                          - ExternalIP
                          - InternalIP
                          - ExternalDNS
                          - InternalDNS
                      address:
                        type: string
                        description: An IP address or a name.
                        minLength: 1
                        maxLength: 256
                    description: An address.
                  description: The machine's addresses.
                lastRemediatedAt:
                  type: string
                  description: When the machine last recovered after a remediation.
                  format: date-time
                failureReason:
                  type: string
                  description: Never written; see the conditions.
                failureMessage:
                  type: string
                  description: Never written; see the conditions.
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
