# Generated from api/ by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hetznerbaremetalmachinetemplates.infrastructure.cluster.x-k8s.io
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
spec:
  group: infrastructure.cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: HetznerBareMetalMachineTemplate
    listKind: HetznerBareMetalMachineTemplateList
    plural: hetznerbaremetalmachinetemplates
    singular: hetznerbaremetalmachinetemplate
    shortNames:
      - hbmmt
    categories:
      - cluster-api
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: CPU
          jsonPath: .status.capacity.cpu
          type: string
        - name: Memory
          jsonPath: .status.capacity.memory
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
          description: A template for HetznerBareMetalMachines.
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
                      required:
                        - installImage
                      properties:
                        installImage:
                          type: object
                          properties:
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
                            image:
                              type: object
                              properties:
                                path:
                                  type: string
                                  description: An archive in the rescue system.
                                  maxLength: 4096
                                url:
                                  type: string
                                  description: An archive to download, by https or oci, or by http with sha256.
                                  maxLength: 4096
                                name:
                                  type: string
                                  description: What to call the download. installimage reads the distribution from it.
                                  maxLength: 255
                                sha256:
                                  type: string
                                  description: The digest that the archive must have.
                                  pattern: ^([0-9a-fA-F]{64})?$
                              description: Either path, or url with name.
                            imageURLCommand:
                              type: string
                              description: A script in the operator's /shared folder that writes image.url instead.
                              maxLength: 255
                            deviceStringType:
                              type: string
                              description: "How imageURLCommand is told the disks. Default: short."
                              enum:
                                - ""
                                - short
                                - wwn
                            partitions:
                              type: array
                              items:
                                type: object
                                required:
                                  - mount
                                  - fileSystem
                                  - size
                                properties:
                                  mount:
                                    type: string
                                    description: A path, swap, lvm or btrfs.<id>.
                                    maxLength: 255
                                  fileSystem:
                                    type: string
                                    description: Such as ext4 or esp; for lvm, the volume group's name.
                                    maxLength: 255
                                  size:
                                    type: string
                                    description: MiB, a number with M, G or T, or all.
                                    maxLength: 255
                                description: A partition.
                              description: The partitions, in order.
                              maxItems: 128
                            logicalVolumeDefinitions:
                              type: array
                              items:
                                type: object
                                required:
                                  - vg
                                  - name
                                  - mount
                                  - filesystem
                                  - size
                                properties:
                                  vg:
                                    type: string
                                    description: Its volume group.
                                    maxLength: 255
                                  name:
                                    type: string
                                    description: Its name.
                                    maxLength: 255
                                  mount:
                                    type: string
                                    description: Its mount point.
                                    maxLength: 255
                                  filesystem:
                                    type: string
                                    description: Its file system.
                                    maxLength: 255
                                  size:
                                    type: string
                                    description: Its size.
                                    maxLength: 255
                                description: A volume.
                              description: LVM volumes.
                              maxItems: 128
                            btrfsDefinitions:
                              type: array
                              items:
                                type: object
                                required:
                                  - volume
                                  - subvolume
                                  - mount
                                properties:
                                  volume:
                                    type: string
                                    description: Its volume, btrfs.<id>.
                                    maxLength: 255
                                  subvolume:
                                    type: string
                                    description: Its name.
                                    maxLength: 255
                                  mount:
                                    type: string
                                    description: Its mount point.
                                    maxLength: 255
                                description: A subvolume.
                              description: Btrfs subvolumes.
                              maxItems: 128
                            swraid:
                              type: integer
                              description: 1 makes a software RAID of the host's disks.
                              enum:
                                - 0
                                - 1
                              default: 0
                            swraidLevel:
                              type: integer
                              description: The RAID level.
                              enum:
                                - 0
                                - 1
                                - 5
                                - 6
                                - 10
                              default: 1
                            postInstallScript:
                              type: string
                              description: A script to run inside the new system before its first boot.
                          description: "What to install: diskImage alone, or image with partitions. Immutable."
                          x-kubernetes-validations:
                            - rule: has(self.diskImage) || has(self.image)
                              message: is required, unless diskImage is set
                              fieldPath: .image
                            - rule: has(self.diskImage) || has(self.partitions)
                              message: is required, unless diskImage is set
                              fieldPath: .partitions
                            - rule: "!has(self.diskImage) || !(has(self.image))"
                              message: "cannot be used with diskImage, which takes its place: remove one of them"
                              fieldPath: .image
                            - rule: "!has(self.diskImage) || !((has(self.imageURLCommand) && size(self.imageURLCommand) > 0))"
                              message: "cannot be used with diskImage, which the operator writes itself: remove it"
                              fieldPath: .imageURLCommand
                            - rule: "!has(self.diskImage) || !((has(self.partitions) && size(self.partitions) > 0))"
                              message: "cannot be used with diskImage, which brings its own layout: remove it"
                              fieldPath: .partitions
                            - rule: "!has(self.diskImage) || !((has(self.logicalVolumeDefinitions) && size(self.logicalVolumeDefinitions) > 0))"
                              message: "cannot be used with diskImage, which brings its own layout: remove it"
                              fieldPath: .logicalVolumeDefinitions
                            - rule: "!has(self.diskImage) || !((has(self.btrfsDefinitions) && size(self.btrfsDefinitions) > 0))"
                              message: "cannot be used with diskImage, which brings its own layout: remove it"
                              fieldPath: .btrfsDefinitions
                            - rule: "!has(self.diskImage) || !(self.swraid == 1)"
                              message: "cannot be used with diskImage, which is written to one disk: set it to 0"
                              fieldPath: .swraid
                            - rule: "!has(self.diskImage) || !((has(self.postInstallScript) && size(self.postInstallScript) > 0))"
                              message: "cannot be used with diskImage, which is written unchanged: move the script into the bootstrap data"
                              fieldPath: .postInstallScript
                        hostSelector:
                          type: object
                          properties:
                            matchLabels:
                              type: object
                              description: Labels that a host must have.
                              additionalProperties:
                                type: string
                              maxProperties: 64
                            matchExpressions:
                              type: array
                              items:
                                type: object
                                required:
                                  - key
                                  - operator
                                  - values
                                properties:
                                  key:
                                    type: string
                                    description: The label.
                                  operator:
                                    type: string
                                    description: "In any letter case: in, notin, exists, !, =, ==, !=, gt or lt."
                                    maxLength: 16
                                    x-kubernetes-validations:
                                      - rule: self.lowerAscii() in ['in', 'notin', 'exists', '!', '=', '==', '!=', 'gt', 'lt']
                                        message: must be one of in, notin, exists, ! (for "does not exist"), =, ==, !=, gt and lt
                                  values:
                                    type: array
                                    items:
                                      type: string
                                    description: What the label is compared with.
                                description: A requirement.
                              description: Further requirements.
                              maxItems: 64
                          description: Which hosts of this namespace may be claimed. Immutable.
                        sshSpec:
                          type: object
                          required:
                            - secretRef
                          properties:
                            secretRef:
                              type: object
                              required:
                                - name
                                - key
                              properties:
                                name:
                                  type: string
                                  description: The Secret's name.
                                key:
                                  type: object
                                  required:
                                    - name
                                    - publicKey
                                    - privateKey
                                  properties:
                                    name:
                                      type: string
                                      description: The key that holds the name under which the public key is stored in Robot.
                                    publicKey:
                                      type: string
                                      description: The key that holds the public key, in OpenSSH format.
                                    privateKey:
                                      type: string
                                      description: The key that holds the private key, with no passphrase.
                                  description: The Secret's keys.
                              description: A Secret in this namespace that holds an SSH key pair.
                            portAfterInstallImage:
                              type: integer
                              description: The installed system's SSH port.
                              default: 22
                            portAfterCloudInit:
                              type: integer
                              description: "Retired: portAfterInstallImage is used throughout."
                            noSSHAfterInstallImage:
                              type: boolean
                              description: Never connects to the installed system.
                          description: SSH access to the installed system. With diskImage, the key is only for your own logins. Immutable.
                        reuseHost:
                          type: boolean
                          description: When the machine is deleted, its host is held for the next machine of its MachineDeployment or control plane.
                        skipCheckDisk:
                          type: boolean
                          description: Skips the disks' health check before the install.
                        providerID:
                          type: string
                          description: The node's provider ID. Written once, by the operator.
                          maxLength: 512
                      description: The same as in a HetznerBareMetalMachine.
                  description: What each copy gets.
              description: The template.
            status:
              type: object
              properties:
                capacity:
                  type: object
                  description: The least cpu, memory and GPUs among the hosts that it selects. Zero while its pools cannot grow.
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
