# Generated from api/ by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hcloudmachinetemplates.infrastructure.cluster.x-k8s.io
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
spec:
  group: infrastructure.cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: HCloudMachineTemplate
    listKind: HCloudMachineTemplateList
    plural: hcloudmachinetemplates
    singular: hcloudmachinetemplate
    shortNames:
      - capihcmt
    categories:
      - cluster-api
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Type
          jsonPath: .spec.template.spec.type
          type: string
        - name: Image
          jsonPath: .spec.template.spec.imageName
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
          description: A template for HCloudMachines.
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
                - template
              properties:
                template:
                  type: object
                  required:
                    - spec
                  properties:
                    metadata:
                      type: object
                      properties:
                        labels:
                          type: object
                          description: Labels.
                          additionalProperties:
                            type: string
                        annotations:
                          type: object
                          description: Annotations.
                          additionalProperties:
                            type: string
                      description: Metadata for each copy.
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
                      description: The same as in an HCloudMachine.
                      x-kubernetes-validations:
                        - rule: has(self.type) != has(self.typeRequirements)
                          message: set exactly one of type and typeRequirements
                          fieldPath: .type
                        - rule: "[has(self.imageName), has(self.diskImage), has(self.imageURL)].exists_one(isSet, isSet)"
                          message: set exactly one of imageName, diskImage and imageURL
                          fieldPath: .imageName
                        - rule: has(self.imageURL) == (self.?imageURLCommand.orValue('') != '')
                          message: set imageURL and imageURLCommand together
                          fieldPath: .imageURLCommand
                        - rule: "!has(self.imageURL) || isURL(self.imageURL)"
                          message: must be a URL, such as oci://example.com/images/node:v1
                          fieldPath: .imageURL
                        - rule: "!has(self.typeRequirements) || !has(self.fallbackTypes)"
                          message: "remove it: with typeRequirements, every type that fits is a fallback"
                          fieldPath: .fallbackTypes
                  description: What each copy gets.
              description: The template.
            status:
              type: object
              properties:
                capacity:
                  type: object
                  description: The least cpu, memory and ephemeral storage among the types that a machine may get. Zero while its pools cannot grow.
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                nodeInfo:
                  type: object
                  properties:
                    architecture:
                      type: string
                      description: amd64 or arm64.
                    operatingSystem:
                      type: string
                      description: linux.
                  description: What its nodes will be.
                ownerType:
                  type: string
                  description: Cluster or ClusterClass.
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
              description: What the autoscaler needs to scale from zero.
