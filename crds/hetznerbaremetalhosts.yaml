# Generated from api/ by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hetznerbaremetalhosts.infrastructure.cluster.x-k8s.io
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io/move: ""
spec:
  group: infrastructure.cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: HetznerBareMetalHost
    listKind: HetznerBareMetalHostList
    plural: hetznerbaremetalhosts
    singular: hetznerbaremetalhost
    shortNames:
      - hbmh
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: State
          jsonPath: .spec.status.provisioningState
          type: string
        - name: IPv4
          jsonPath: .spec.status.ipv4
          type: string
        - name: vSwitch IP
          jsonPath: .spec.status.vSwitch.ip
          type: string
        - name: Consumer
          jsonPath: .spec.consumerRef.name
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
        - name: Server
          jsonPath: .spec.serverID
          type: integer
          priority: 1
        - name: Maintenance
          jsonPath: .spec.maintenanceMode
          type: boolean
          priority: 1
        - name: Held for
          jsonPath: .spec.status.heldFor
          type: string
          priority: 1
        - name: Product
          jsonPath: .status.robot.product
          type: string
          priority: 1
        - name: Location
          jsonPath: .status.robot.location
          type: string
          priority: 1
        - name: Cancelled
          jsonPath: .status.robot.cancelled
          type: boolean
          priority: 1
        - name: Paid until
          jsonPath: .status.robot.paidUntil
          type: string
          priority: 1
        - name: Age
          jsonPath: .metadata.creationTimestamp
          type: date
      schema:
        openAPIV3Schema:
          type: object
          description: One dedicated server in the inventory.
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
                - serverID
              properties:
                serverID:
                  type: integer
                  description: Robot's number of the server. Immutable.
                  minimum: 1
                description:
                  type: string
                  description: A note for people.
                rootDeviceHints:
                  type: object
                  properties:
                    wwn:
                      type: string
                      description: One disk's world wide name.
                    raid:
                      type: object
                      properties:
                        wwn:
                          type: array
                          items:
                            type: string
                          description: Two or more world wide names.
                      description: Disks for a software RAID.
                    minSizeGB:
                      type: integer
                      description: "Rule: disks of at least this size."
                      minimum: 1
                    rotational:
                      type: boolean
                      description: "Rule: spinning disks, or solid-state ones."
                    model:
                      type: string
                      description: "Rule: disks whose model contains this text, in any letter case."
                  description: "The disks to install on: by wwn, by raid.wwn, or by rule."
                vSwitchIP:
                  type: string
                  description: Pins its vSwitch address. Use it to adopt a running node's address.
                  maxLength: 45
                  x-kubernetes-validations:
                    - rule: isIP(self) && ip(self).family() == 4
                      message: must be an IPv4 address, such as 10.0.16.11
                maintenanceMode:
                  type: boolean
                  description: The host is not claimed or rebooted, and its Machine is marked for replacement.
                cordoned:
                  type: boolean
                  description: No machine claims the host. Its present machine stays.
                serviceMode:
                  type: boolean
                  description: "Set it while a technician works on the server: the operator sends nothing to it, and its Machine stays. Afterwards its hardware is read again."
                protectedDisks:
                  type: array
                  items:
                    type: string
                    maxLength: 256
                    pattern: \S
                  description: WWNs or serial numbers of disks that are never installed on, wiped or erased.
                  maxItems: 256
                consumerRef:
                  type: object
                  properties:
                    apiVersion:
                      type: string
                      description: Its API version.
                    kind:
                      type: string
                      description: Its kind.
                    name:
                      type: string
                      description: Its name.
                    namespace:
                      type: string
                      description: Its namespace.
                    uid:
                      type: string
                      description: "Not written: clusterctl move changes it."
                    resourceVersion:
                      type: string
                      description: Not written.
                    fieldPath:
                      type: string
                      description: Not written.
                  description: The machine that has claimed the host. Written by the operator.
                  x-kubernetes-map-type: atomic
                status:
                  type: object
                  required:
                    - hetznerClusterRef
                  properties:
                    provisioningState:
                      type: string
                      description: Where the host is in its lifecycle; empty while it is free.
                    hetznerClusterRef:
                      type: string
                      description: The HetznerCluster whose credentials reach the server; empty while it is free and not held.
                    heldFor:
                      type: string
                      description: "The pool that the released host is kept for: MachineDeployment/<name> or ControlPlane/<cluster>."
                    reusedBy:
                      type: string
                      description: The pool that the host was held for when its present machine claimed it.
                    servicePhase:
                      type: string
                      description: "How far a repair in serviceMode is: repair, inspecting, rebuilding or booting."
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
                    userData:
                      type: object
                      properties:
                        name:
                          type: string
                          description: Its name.
                        namespace:
                          type: string
                          description: Its namespace.
                      description: The Secret with the bootstrap data.
                      x-kubernetes-map-type: atomic
                    ipv4:
                      type: string
                      description: The server's main IPv4 address in Robot.
                    ipv6Subnet:
                      type: string
                      description: The network address of its IPv6 /64 in Robot.
                    ipv6:
                      type: string
                      description: The address that it has in that subnet, as the rescue system showed it.
                    serverName:
                      type: object
                      required:
                        - original
                        - given
                      properties:
                        original:
                          type: string
                          description: The name that it had before, which is restored later.
                        given:
                          type: array
                          items:
                            type: string
                          description: The node names that it has been given since.
                      description: Its names in Robot, while it has one that the operator gave it.
                    robotLoginDigest:
                      type: string
                      description: A digest of the webservice user under which Robot last listed it.
                    vSwitch:
                      type: object
                      required:
                        - id
                        - vlanID
                      properties:
                        id:
                          type: integer
                          description: The vSwitch's ID.
                          format: int64
                        vlanID:
                          type: integer
                          description: Its VLAN.
                        ip:
                          type: string
                          description: The host's address, allocated or pinned.
                        membership:
                          type: string
                          description: "The status of its vSwitch membership in Robot: ready once it is a member."
                        ownsMembership:
                          type: boolean
                          description: The operator asked for the membership, and ends it when the host is released.
                        adopted:
                          type: boolean
                          description: The address was taken from vSwitchIP while the server ran; the operator did not set it up.
                      description: The host's place on the vSwitch.
                    hardwareDetails:
                      type: object
                      properties:
                        ramGB:
                          type: integer
                          description: "Memory: MiB divided by 1000."
                        cpu:
                          type: object
                          properties:
                            arch:
                              type: string
                              description: Its architecture, such as x86_64.
                            model:
                              type: string
                              description: Its model.
                            clockGigahertz:
                              type: string
                              description: Its highest clock speed.
                            cores:
                              type: integer
                              description: Cores, over all sockets.
                            threads:
                              type: integer
                              description: Threads, over all sockets.
                            flags:
                              type: array
                              items:
                                type: string
                              description: Its features.
                          description: The processor.
                        gpus:
                          type: array
                          items:
                            type: string
                          description: The model of each NVIDIA graphics card.
                        nics:
                          type: array
                          items:
                            type: object
                            properties:
                              name:
                                type: string
                                description: Its name.
                              model:
                                type: string
                                description: Its model.
                              mac:
                                type: string
                                description: Its MAC address.
                                pattern: "[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}"
                              ip:
                                type: string
                                description: The address, with its prefix length.
                              speedMbps:
                                type: integer
                                description: Its link speed.
                            description: An interface with one address.
                          description: One entry for each address of each interface, the vSwitch included.
                        storage:
                          type: array
                          items:
                            type: object
                            properties:
                              name:
                                type: string
                                description: "Not written: device names change between boots."
                              wwn:
                                type: string
                                description: Its world wide name, for rootDeviceHints.
                              serialNumber:
                                type: string
                                description: Its serial number.
                              vendor:
                                type: string
                                description: Its vendor.
                              model:
                                type: string
                                description: Its model.
                              sizeBytes:
                                type: integer
                                description: Its size in bytes.
                                format: int64
                              sizeGB:
                                type: integer
                                description: Its size in GB.
                                format: int64
                              hctl:
                                type: string
                                description: Its SCSI address.
                              rota:
                                type: boolean
                                description: It is a spinning disk.
                            description: A disk.
                          description: The disks.
                      description: The hardware, as the rescue system saw it at the last registration.
                    diskHealth:
                      type: object
                      properties:
                        disks:
                          type: array
                          items:
                            type: object
                            properties:
                              serialNumber:
                                type: string
                                description: Its serial number.
                              model:
                                type: string
                                description: Its model.
                              wwn:
                                type: string
                                description: Its world wide name.
                              isBehindController:
                                type: boolean
                                description: It is read through a RAID controller.
                              isUnconfirmed:
                                type: boolean
                                description: Only the node has told of it, and no rescue system.
                              wearPercent:
                                type: integer
                                description: How much of its rated endurance is used.
                              findings:
                                type: array
                                items:
                                  type: object
                                  required:
                                    - problem
                                    - detail
                                  properties:
                                    problem:
                                      type: string
                                      description: Its kind.
                                      enum:
                                        - SMARTFailed
                                        - CriticalWarning
                                        - PendingSectors
                                        - WornOut
                                        - Missing
                                    detail:
                                      type: string
                                      description: The same in words, with its figures.
                                  description: One of them.
                                description: What was wrong with it when it was last read.
                              unread:
                                type: string
                                description: Why SMART gave no verdict the last time.
                                enum:
                                  - Asleep
                                  - NoAnswer
                                  - NoSMART
                                  - NoSmartctl
                            description: A disk.
                          description: The disks.
                        arrays:
                          type: array
                          items:
                            type: object
                            required:
                              - name
                              - state
                            properties:
                              name:
                                type: string
                                description: Its name, such as md2.
                              state:
                                type: string
                                description: Its state.
                                enum:
                                  - Healthy
                                  - Initializing
                                  - Rebuilding
                                  - Degraded
                                  - Failed
                              detail:
                                type: string
                                description: What it lacks.
                            description: An array.
                          description: The node's software RAID. Absent until it has been read.
                        isRepaired:
                          type: boolean
                          description: A repair has begun since the node last showed its arrays.
                        failure:
                          type: string
                          description: Why the last attempt to read them failed.
                        rescueHostKey:
                          type: string
                          description: The host key of the rescue system that last read them.
                        changedAt:
                          type: string
                          description: When any of this last changed.
                          format: date-time
                      description: What was last read of its disks and arrays. It only warns.
                    sshStatus:
                      type: object
                      properties:
                        osKey:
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
                        rescueKey:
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
                        currentOS:
                          type: object
                          properties:
                            credentials:
                              type: object
                              properties:
                                name:
                                  type: string
                                  description: Its name.
                                namespace:
                                  type: string
                                  description: Its namespace.
                              description: A Secret.
                              x-kubernetes-map-type: atomic
                            credentialsDataHash:
                              type: string
                              description: The SHA-256 digest of the Secret's data.
                              format: byte
                            credentialsVersion:
                              type: string
                              description: Not written.
                          description: "Written by CAPH alone: this operator identifies keys by their fingerprints."
                        currentRescue:
                          type: object
                          properties:
                            credentials:
                              type: object
                              properties:
                                name:
                                  type: string
                                  description: Its name.
                                namespace:
                                  type: string
                                  description: Its namespace.
                              description: A Secret.
                              x-kubernetes-map-type: atomic
                            credentialsDataHash:
                              type: string
                              description: The SHA-256 digest of the Secret's data.
                              format: byte
                            credentialsVersion:
                              type: string
                              description: Not written.
                          description: "Written by CAPH alone: this operator identifies keys by their fingerprints."
                      description: The SSH keys that the server was given.
                    rebootTypes:
                      type: array
                      items:
                        type: string
                      description: The kinds of reset that Robot offers for the server.
                    rescueHostKeys:
                      type: array
                      items:
                        type: string
                      description: SHA-256 fingerprints of the running rescue system's host keys, from Robot.
                    hostKeys:
                      type: array
                      items:
                        type: string
                      description: SHA-256 fingerprints of the installed system's host keys, learned at install.
                    installMark:
                      type: object
                      required:
                        - node
                        - machine
                        - bootstrapDataSha256
                      properties:
                        node:
                          type: string
                          description: The node's name.
                        machine:
                          type: string
                          description: Its machine, as namespace/name.
                        bootstrapDataSha256:
                          type: string
                          description: The digest of its bootstrap data.
                      description: The marker file that the last install wrote, which identifies the node on the disks.
                    installedDisks:
                      type: array
                      items:
                        type: string
                      description: The WWNs of the disks that the last install wrote to.
                    replacedDisks:
                      type: array
                      items:
                        type: string
                      description: Those of installedDisks that were missing after a repair.
                    newDisks:
                      type: array
                      items:
                        type: string
                      description: The WWNs of the disks that repairs have brought in place of replacedDisks.
                    rebuildTries:
                      type: integer
                      description: How often the rebuild has been tried in the present rescue system.
                    rebuildProblem:
                      type: object
                      required:
                        - message
                        - namedDisks
                      properties:
                        message:
                          type: string
                          description: The cause.
                        namedDisks:
                          type: array
                          items:
                            type: string
                          description: The WWNs in rootDeviceHints at that time.
                      description: Why the RAID was not rebuilt after the last repair.
                    formerDisks:
                      type: array
                      items:
                        type: object
                        required:
                          - wwn
                        properties:
                          wwn:
                            type: string
                            description: Its world wide name.
                          model:
                            type: string
                            description: Its model.
                          sizeBytes:
                            type: integer
                            description: Its size in bytes.
                            format: int64
                          sizeGB:
                            type: integer
                            description: Its size in GB.
                            format: int64
                          rota:
                            type: boolean
                            description: It was a spinning disk.
                          replacedBy:
                            type: string
                            description: The WWN of the disk that a rebuild has taken for its place.
                          isGivenUp:
                            type: boolean
                            description: That rebuild did not end, and the node may have written to the new disk since.
                        description: One of them, as it was last read.
                      description: The system disks that repairs have taken out. A hint that selects one of them selects its replacement.
                    systemVolumes:
                      type: array
                      items:
                        type: string
                      description: The UUIDs of volumes that were seen to be the present node's. Absent if the operator has not chosen its disks.
                    servedCluster:
                      type: string
                      description: The Cluster that it was last installed for, whose data its other disks may hold. Empty for one that is not known.
                    dataDisks:
                      type: array
                      items:
                        type: string
                      description: The other disks that held data when a rescue system last read them.
                    disksToClear:
                      type: array
                      items:
                        type: object
                        required:
                          - name
                        properties:
                          name:
                            type: string
                            description: Its WWN.
                          bytesLeft:
                            type: integer
                            description: How much of it, from its start, an overwrite has yet to reach.
                            format: int64
                        description: A disk.
                      description: The system disks that may hold another cluster's remains, and are cleared before the install writes to them.
                    erase:
                      type: object
                      required:
                        - startedAt
                        - disks
                      properties:
                        request:
                          type: string
                          description: The annotation's value, while that erase is under way or has failed.
                        startedAt:
                          type: string
                          description: When it began.
                          format: date-time
                        finishedAt:
                          type: string
                          description: When all of its disks had been erased.
                          format: date-time
                        failureReason:
                          type: string
                          description: Why it has failed, as one word.
                        failureMessage:
                          type: string
                          description: The same in full.
                        disks:
                          type: array
                          items:
                            type: object
                            required:
                              - name
                            properties:
                              name:
                                type: string
                                description: Its WWN, or else its serial number, or else its device.
                              serialNumber:
                                type: string
                                description: Its serial number.
                              model:
                                type: string
                                description: Its model.
                              sizeGB:
                                type: integer
                                description: Its size in GB.
                                format: int64
                              method:
                                type: string
                                description: "How it was erased: nvme-crypto-erase, nvme-user-data-erase, ata-enhanced-secure-erase, ata-secure-erase or overwrite."
                              erasedAt:
                                type: string
                                description: When it was erased, and its samples had been read back. Absent until then.
                                format: date-time
                              note:
                                type: string
                                description: Why it was overwritten, or why it has not been erased.
                            description: A disk.
                          description: Its disks, and those that an earlier erase has erased since the last install.
                        volumes:
                          type: array
                          items:
                            type: string
                          description: What the disks held when it began, while it is under way. It stops if they come to hold anything else.
                        sparedDisks:
                          type: array
                          items:
                            type: string
                          description: The protected disks, which it has left alone.
                      description: The last erase. The next install removes it.
                    isClean:
                      type: boolean
                      description: False from the start of an install until the node's credentials are known to be off the disks.
                    isCleanUpGivenUp:
                      type: boolean
                      description: The clean-up of the present release has failed, and is not tried again.
                    rebootMethod:
                      type: string
                      description: "How the pending reboot is requested: ssh, power, power-again, sw or hw."
                    lastRescueBoot:
                      type: string
                      description: Robot's time of the last rescue boot before the pending one.
                    knownRescueBoot:
                      type: string
                      description: Robot's time of the last rescue boot that the host state takes account of.
                    rebootTriggeredAt:
                      type: string
                      description: When the pending reboot was requested.
                      format: date-time
                    rebooted:
                      type: boolean
                      description: The requested reboot has taken place.
                    nodeBootID:
                      type: string
                      description: The system's boot ID before that reboot.
                    errorType:
                      type: string
                      description: The kind of the last error.
                    errorReason:
                      type: string
                      description: Its cause, as one word.
                    errorMessage:
                      type: string
                      description: The last error.
                    errorCount:
                      type: integer
                      description: Failed attempts since the host was last provisioned.
                      default: 0
                    remediationReboot:
                      type: string
                      description: When a remediation last ordered a reboot, so that each order is delivered only once.
                      format: date-time
                    failedRemediations:
                      type: array
                      items:
                        type: string
                        description: When one was requested.
                        format: date-time
                      description: The recent remediations that failed here.
                    fulfilledRequests:
                      type: array
                      items:
                        type: object
                        required:
                          - annotation
                          - value
                        properties:
                          annotation:
                            type: string
                            description: Its key.
                          value:
                            type: string
                            description: The value that was carried out.
                          isRemoved:
                            type: boolean
                            description: The annotation has been removed, so setting it by hand triggers it again.
                        description: One of them.
                      description: One-time annotations that have been carried out. They are listed so that applying a manifest again does not repeat them.
                    confirmations:
                      type: array
                      items:
                        type: object
                        required:
                          - annotation
                          - value
                        properties:
                          annotation:
                            type: string
                            description: Its key.
                          value:
                            type: string
                            description: Its value.
                          hostUID:
                            type: string
                            description: The host object that it was set on. Absent if it came with the object, or has lapsed.
                          hasLapsed:
                            type: boolean
                            description: Robot has shown a later boot of the rescue system that the host state had missed.
                          wasInUse:
                            type: boolean
                            description: A machine had the host when the annotation erase was set.
                          coversUntil:
                            type: string
                            description: The confirmation does not apply to a system installed after this time.
                            format: date-time
                        description: One of them.
                      description: Annotations that confirm an action which can destroy or expose data, and that have not been carried out yet.
                    lastUpdated:
                      type: string
                      description: When the host entered its present state.
                      format: date-time
                    deadlineStartedAt:
                      type: string
                      description: When the present state's deadline began, if that is later than lastUpdated.
                      format: date-time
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
                      description: Written by CAPH alone; see .status.conditions.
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
                  description: The host state, which the operator writes. Do not edit it.
              description: The server.
              x-kubernetes-validations:
                - rule: "has(self.serverID) ? has(oldSelf.serverID) && self.serverID == oldSelf.serverID : !has(oldSelf.serverID)"
                  message: "is immutable: create another host instead"
                  fieldPath: .serverID
                - rule: "!has(oldSelf.consumerRef) || !has(oldSelf.status) || has(self.status)"
                  message: "cannot be erased from a claimed host: use kubectl apply or edit, not replace"
                  fieldPath: .status
            status:
              type: object
              properties:
                robot:
                  type: object
                  required:
                    - listed
                  properties:
                    listed:
                      type: boolean
                      description: The account has the server.
                    product:
                      type: string
                      description: Its product, such as AX42.
                    location:
                      type: string
                      description: Its location, such as fsn1.
                    datacenter:
                      type: string
                      description: Its data centre, such as fsn1-dc7.
                    cancelled:
                      type: boolean
                      description: It has been cancelled, and Hetzner will take it away.
                    paidUntil:
                      type: string
                      description: The day until which it is paid.
                  description: The server, as Robot last listed it.
                annotationsRead:
                  type: boolean
                  description: The operator has read the annotations that this object was created with.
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
