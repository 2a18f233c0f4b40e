# Generated from api/ by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hetznerclusters.infrastructure.cluster.x-k8s.io
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
spec:
  group: infrastructure.cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: HetznerCluster
    listKind: HetznerClusterList
    plural: hetznerclusters
    singular: hetznercluster
    shortNames:
      - hccl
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
        - name: Endpoint
          jsonPath: .spec.controlPlaneEndpoint.host
          type: string
        - name: Routed to
          jsonPath: .status.controlPlaneFailoverIP.host
          type: string
          priority: 1
        - name: Egress
          jsonPath: .status.egressIPs
          type: string
          priority: 1
        - name: Network
          jsonPath: .status.networkStatus.id
          type: integer
        - name: vSwitch
          jsonPath: .status.vSwitch.id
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
          description: A cluster's network, vSwitch, load balancer and credentials.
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
                - sshKeys
                - hetznerSecretRef
              properties:
                controlPlaneRegions:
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
                  description: The failure domains, all in one network zone. Dedicated servers need none.
                  default: []
                controlPlaneEndpoint:
                  type: object
                  properties:
                    host:
                      type: string
                      description: An empty host becomes the load balancer's address, or the failover address.
                      maxLength: 512
                    port:
                      type: integer
                      description: "The port, on which the load balancer listens. With a failover address, the API servers' own: by default 6443."
                      format: int32
                  description: Where the API server is reached.
                controlPlaneLoadBalancer:
                  type: object
                  properties:
                    enabled:
                      type: boolean
                      description: Whether there is a load balancer. Immutable.
                      default: true
                    name:
                      type: string
                      description: Uses the existing load balancer of this name, or renames the one that the operator created. A named load balancer is not deleted with the cluster.
                    region:
                      type: string
                      description: Where it runs. Needed to create one. Immutable.
                      enum:
                        - fsn1
                        - hel1
                        - nbg1
                        - ash
                        - hil
                        - sin
                    type:
                      type: string
                      description: Its size.
                      enum:
                        - lb11
                        - lb21
                        - lb31
                      default: lb11
                    algorithm:
                      type: string
                      description: How it picks a target.
                      enum:
                        - round_robin
                        - least_connections
                      default: round_robin
                    port:
                      type: integer
                      description: The API server's port on the nodes. Immutable.
                      minimum: 1
                      maximum: 65535
                      default: 6443
                    publicInterface:
                      type: boolean
                      description: "False leaves only the private address, which becomes the control plane endpoint. Default: true for a new load balancer."
                    enableProxyProtocol:
                      type: boolean
                      description: Speaks the PROXY protocol to the API servers. Cannot be turned off again.
                    targetAddressFamily:
                      type: string
                      description: "Which public addresses of a dedicated server become targets, if it has no coupled vSwitch address. Default: dualstack."
                      enum:
                        - ipv4
                        - ipv6
                        - dualstack
                    extraServices:
                      type: array
                      items:
                        type: object
                        properties:
                          protocol:
                            type: string
                            description: "Its protocol. Default: tcp."
                            enum:
                              - http
                              - https
                              - tcp
                          listenPort:
                            type: integer
                            description: The port on the load balancer.
                            minimum: 1
                            maximum: 65535
                          destinationPort:
                            type: integer
                            description: "The port on the nodes. Default: listenPort."
                            minimum: 1
                            maximum: 65535
                        description: A service.
                      description: Further ports to balance to the control plane.
                    healthCheck:
                      type: object
                      properties:
                        protocol:
                          type: string
                          description: The check's protocol.
                          enum:
                            - tcp
                            - http
                            - https
                          default: tcp
                        port:
                          type: integer
                          description: "The port to check. Default: the API server's."
                          minimum: 1
                          maximum: 65535
                        intervalSeconds:
                          type: integer
                          description: The time between checks. A new service starts with 5, or with 15 if timeoutSeconds is set.
                          minimum: 3
                          maximum: 60
                        timeoutSeconds:
                          type: integer
                          description: The time that a check may take. Hetzner refuses more than the interval, so if you set only one of the two, the other is adjusted to fit.
                          minimum: 1
                          maximum: 60
                        retries:
                          type: integer
                          description: Failed checks before a target counts as unhealthy.
                          minimum: 1
                          maximum: 5
                        path:
                          type: string
                          description: The path to request, such as /readyz.
                        domain:
                          type: string
                          description: The Host header to send.
                        response:
                          type: string
                          description: Text that the reply must contain.
                        statusCodes:
                          type: array
                          items:
                            type: string
                          description: The statuses that pass, such as 200 or 2??.
                      description: How the load balancer checks the API servers. What is left out stays as Hetzner has it.
                      x-kubernetes-validations:
                        - rule: self.protocol != 'tcp' || !(has(self.path) || has(self.domain) || has(self.response) || has(self.statusCodes))
                          message: must be http or https when path, domain, response or statusCodes is set
                          fieldPath: .protocol
                  description: The load balancer in front of the API servers. Leave it out to have none.
                controlPlaneFailoverIP:
                  type: string
                  description: A failover address of the Robot account, in place of a load balancer. The operator routes it to a dedicated control plane that answers. Immutable.
                  maxLength: 64
                  x-kubernetes-validations:
                    - rule: isIP(self) && ip(self).family() == 4
                      message: "must be one IPv4 address with no blanks or prefix length, such as 203.0.113.200: IPv6 is not supported"
                hcloudNetwork:
                  type: object
                  required:
                    - enabled
                  properties:
                    enabled:
                      type: boolean
                      description: Whether the cluster has one.
                    id:
                      type: integer
                      description: Uses this existing network, and leaves it in place when the cluster is deleted.
                      format: int64
                      minimum: 1
                    cidrBlock:
                      type: string
                      description: The range of a network that we create.
                      maxLength: 49
                      x-kubernetes-validations:
                        - rule: isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) == cidr(self).masked()
                          message: must be an IPv4 range that starts at its network address, such as 10.0.16.0/24
                      default: 10.0.0.0/16
                    subnetCidrBlock:
                      type: string
                      description: The subnet for cloud servers and the load balancer. At its default, any cloud subnet of an existing network (see id) is accepted.
                      maxLength: 49
                      x-kubernetes-validations:
                        - rule: isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) == cidr(self).masked()
                          message: must be an IPv4 range that starts at its network address, such as 10.0.16.0/24
                      default: 10.0.0.0/24
                    networkZone:
                      type: string
                      description: The subnet's zone.
                      enum:
                        - eu-central
                        - us-east
                        - us-west
                        - ap-southeast
                      default: eu-central
                    routes:
                      type: object
                      properties:
                        enabled:
                          type: boolean
                          description: Keeps one route for each node's pod CIDR.
                          default: false
                      description: Routes to pods. Independent of the load balancer.
                    natGateway:
                      type: object
                      required:
                        - enabled
                      properties:
                        enabled:
                          type: boolean
                          description: Whether the cluster has any.
                        replicas:
                          type: integer
                          description: With two, the default route moves when one fails.
                          enum:
                            - 1
                            - 2
                          default: 1
                        type:
                          type: string
                          description: "Their server type. Default: the cheapest that is in stock."
                          maxLength: 63
                        primaryIPs:
                          type: array
                          items:
                            type: string
                            minLength: 1
                            maxLength: 128
                          description: Existing primary IPs to use, by name, address or ID. They are never deleted. Any further gateway gets a new one.
                          maxItems: 2
                      description: Small servers that connect machines with no public IPv4 address to the internet.
                      x-kubernetes-validations:
                        - rule: "!has(self.primaryIPs) || size(self.primaryIPs) <= self.replicas"
                          message: "has more entries than there are gateways: remove one, or set replicas to 2"
                          fieldPath: .primaryIPs
                  description: The private cloud network. Immutable, except for routes and natGateway.
                hcloudPlacementGroups:
                  type: array
                  items:
                    type: object
                    required:
                      - name
                    properties:
                      name:
                        type: string
                        description: Its name, which follows the cluster's name at Hetzner.
                        minLength: 1
                      type:
                        type: string
                        description: Spread puts each server on another physical machine.
                        enum:
                          - spread
                        default: spread
                    description: A group of at most ten servers.
                  description: Placement groups for machines to name.
                hcloudFirewalls:
                  type: array
                  items:
                    type: object
                    required:
                      - name
                    properties:
                      name:
                        type: string
                        description: Its name, which follows the cluster's name at Hetzner.
                        minLength: 1
                        maxLength: 63
                      appliesTo:
                        type: string
                        description: "Which servers get it. Rescue: those whose image has not been written yet."
                        enum:
                          - All
                          - ControlPlane
                          - Workers
                          - Rescue
                        default: All
                      rules:
                        type: array
                        items:
                          type: object
                          required:
                            - direction
                            - protocol
                          properties:
                            direction:
                              type: string
                              description: Towards the server, or away from it.
                              enum:
                                - in
                                - out
                            protocol:
                              type: string
                              description: Its protocol.
                              enum:
                                - tcp
                                - udp
                                - icmp
                                - esp
                                - gre
                            port:
                              type: string
                              description: A port or a range, such as "30000-32767".
                              pattern: ^(any|[0-9]{1,5}(-[0-9]{1,5})?)$
                            sourceIPs:
                              type: array
                              items:
                                type: string
                                maxLength: 49
                                x-kubernetes-validations:
                                  - rule: isCIDR(self) && cidr(self) == cidr(self).masked()
                                    message: must be a range that starts at its network address, such as 100.64.0.0/10 or fd00::/8
                              description: "For direction in: where it may come from. An empty list lets nobody in."
                              maxItems: 100
                            destinationIPs:
                              type: array
                              items:
                                type: string
                                maxLength: 49
                                x-kubernetes-validations:
                                  - rule: isCIDR(self) && cidr(self) == cidr(self).masked()
                                    message: must be a range that starts at its network address, such as 100.64.0.0/10 or fd00::/8
                              description: "For direction out: where it may go."
                              maxItems: 100
                            description:
                              type: string
                              description: A note, shown in Hetzner's console.
                              maxLength: 255
                          description: Traffic to let through.
                          x-kubernetes-validations:
                            - rule: has(self.port) == (self.protocol in ['tcp', 'udp'])
                              message: is required for tcp and udp, and not allowed otherwise
                              fieldPath: .port
                            - rule: has(self.sourceIPs) == (self.direction == 'in') && has(self.destinationIPs) == (self.direction == 'out')
                              message: in takes sourceIPs, and out takes destinationIPs
                              fieldPath: .direction
                        description: All of its rules. With none for direction in, all inbound traffic is dropped.
                        maxItems: 50
                    description: A firewall on the public interface of cloud servers.
                  description: Cloud firewalls.
                  maxItems: 10
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - name
                vSwitch:
                  type: object
                  properties:
                    id:
                      type: integer
                      description: An existing vSwitch, which is kept when the cluster is deleted.
                      format: int64
                      minimum: 1
                    vlanID:
                      type: integer
                      description: Without id, the operator creates a vSwitch on this VLAN. With id, it must be that vSwitch's VLAN.
                      minimum: 4000
                      maximum: 4091
                    ipRange:
                      type: string
                      description: "The hosts' addresses. Default: the cloud subnet that Robot reports as coupled."
                      maxLength: 49
                      x-kubernetes-validations:
                        - rule: isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) == cidr(self).masked()
                          message: must be an IPv4 range that starts at its network address, such as 10.0.16.0/24
                    onLinkRange:
                      type: string
                      description: "The range that hosts reach directly on the VLAN. Make it wider than ipRange to leave room for later ranges. Default: ipRange."
                      maxLength: 49
                      x-kubernetes-validations:
                        - rule: isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) == cidr(self).masked()
                          message: must be an IPv4 range that starts at its network address, such as 10.0.16.0/24
                  description: The Robot vSwitch that dedicated servers join.
                  x-kubernetes-validations:
                    - rule: has(self.id) || has(self.vlanID)
                      message: needs id, or vlanID to have a vSwitch created
                    - rule: has(self.id) || has(self.ipRange)
                      message: is required for a new vSwitch, such as 10.0.16.0/24
                      fieldPath: .ipRange
                    - rule: "!has(self.ipRange) || !has(self.onLinkRange) || !isCIDR(self.ipRange) || !isCIDR(self.onLinkRange) || cidr(self.onLinkRange).containsCIDR(self.ipRange)"
                      message: must contain ipRange
                      fieldPath: .onLinkRange
                csrApproval:
                  type: object
                  properties:
                    mode:
                      type: string
                      description: Enforce approves and denies, ApproveOnly leaves pending what it would deny, and Disabled touches nothing.
                      enum:
                        - Enforce
                        - ApproveOnly
                        - Disabled
                      default: Enforce
                    extraIPRanges:
                      type: array
                      items:
                        type: string
                        maxLength: 49
                        x-kubernetes-validations:
                          - rule: isCIDR(self) && cidr(self) == cidr(self).masked()
                            message: must be a range that starts at its network address, such as 100.64.0.0/10 or fd00::/8
                      description: Ranges from which any node may name addresses, such as a mesh VPN's. They never cover another machine's address, a gateway, the control plane endpoint or Service addresses.
                      maxItems: 64
                    extraDNSSuffixes:
                      type: array
                      items:
                        type: string
                        maxLength: 253
                        pattern: ^\.?([a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?\.?)+$
                      description: Each allows the name <node name>.<suffix>.
                      maxItems: 64
                  description: How kubelets' serving certificate requests are decided.
                cloudProvider:
                  type: object
                  properties:
                    mode:
                      type: string
                      description: External leaves it to Hetzner's cloud controller, in the workload cluster. With Builtin the operator does it, and copies none of its credentials there.
                      enum:
                        - External
                        - Builtin
                      default: External
                    addressFamily:
                      type: string
                      description: "With Builtin: which public addresses a Node lists."
                      enum:
                        - ipv4
                        - ipv6
                        - dualstack
                      default: ipv4
                    loadBalancers:
                      type: boolean
                      description: "With Builtin: false leaves Services to another controller, such as MetalLB. Those that have a load balancer keep it. Default: true."
                    maxLoadBalancers:
                      type: integer
                      description: "With Builtin: how many load balancers Services may have."
                      default: 20
                      minimum: 0
                    loadBalancerDefaults:
                      type: object
                      description: "With Builtin: defaults for annotations that a Service does not set. Each key is an annotation name without the prefix load-balancer.hetzner.cloud/."
                      additionalProperties:
                        type: string
                      maxProperties: 64
                    allowedLoadBalancers:
                      type: array
                      items:
                        type: string
                        minLength: 1
                        maxLength: 128
                      description: "With Builtin: load balancers that a Service may take over by naming one. They are never deleted."
                      maxItems: 100
                    allowedCertificates:
                      type: array
                      items:
                        type: string
                        minLength: 1
                        maxLength: 128
                      description: "With Builtin: the names or IDs of certificates that Services may use."
                      maxItems: 100
                    allowedPrivateRanges:
                      type: array
                      items:
                        type: string
                        description: A range.
                        maxLength: 49
                        x-kubernetes-validations:
                          - rule: isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) == cidr(self).masked()
                            message: must be an IPv4 range that starts at its network address, such as 10.0.16.0/24
                      description: "With Builtin: where in the network a Service may place its load balancer, besides the cluster's own subnet."
                      maxItems: 16
                    volumes:
                      type: object
                      properties:
                        enabled:
                          type: boolean
                          description: Whether the operator serves StorageClasses of csi.hetzner.cloud, in either mode.
                          default: false
                        maxCount:
                          type: integer
                          description: How many volumes the cluster may have.
                          default: 100
                          minimum: 0
                          maximum: 5000
                        maxTotalGB:
                          type: integer
                          description: How large they may be together.
                          default: 5000
                          minimum: 0
                        allowed:
                          type: array
                          items:
                            type: string
                            minLength: 1
                            maxLength: 64
                          description: The IDs or names of existing volumes that a PersistentVolume may use. Each gets the labels of this cluster.
                          maxItems: 5000
                      description: Persistent volumes for Hetzner's CSI node plugin. The operator does the CSI controller's work, so the workload cluster needs no token.
                  description: Which cloud controller initialises Nodes, and creates load balancers for Services and volumes for claims.
                sshKeys:
                  type: object
                  properties:
                    hcloud:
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
                      description: Existing keys of the Cloud project, for cloud servers.
                    robotRescueSecretRef:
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
                      description: The key pair for the rescue system.
                  description: SSH keys.
                hetznerSecretRef:
                  type: object
                  required:
                    - key
                  properties:
                    name:
                      type: string
                      description: The Secret's name.
                      default: hetzner
                    key:
                      type: object
                      properties:
                        hcloudToken:
                          type: string
                          description: The key that holds the Cloud API token. It is read only when the cluster uses the cloud.
                          default: hcloud
                        hetznerRobotUser:
                          type: string
                          description: The key that holds the Robot webservice user.
                          default: hetzner-robot-user
                        hetznerRobotPassword:
                          type: string
                          description: The key that holds that user's password.
                          default: hetzner-robot-password
                        sshKey:
                          type: string
                          description: An optional key that names one more Cloud SSH key for servers.
                          default: hcloud-ssh-key-name
                      description: The Secret's keys.
                  description: The Secret in this namespace that holds the Hetzner credentials.
                workloadSecretRef:
                  type: object
                  required:
                    - name
                  properties:
                    name:
                      type: string
                      description: The Secret's name.
                      minLength: 1
                      maxLength: 253
                  description: A Secret in this namespace to copy into the workload cluster instead of the operator's own, as for a CSI driver.
                skipCreatingHetznerSecretInWorkloadCluster:
                  type: boolean
                  description: Keeps the credentials out of the workload cluster's kube-system namespace.
              description: The infrastructure that the machines share.
              x-kubernetes-validations:
                - rule: "has(self.?hcloudNetwork.id) ? has(oldSelf.?hcloudNetwork.id) && self.hcloudNetwork.id == oldSelf.hcloudNetwork.id : !has(oldSelf.?hcloudNetwork.id)"
                  message: "is immutable: create a new cluster instead"
                  fieldPath: .hcloudNetwork.id
                - rule: "has(self.?hcloudNetwork.cidrBlock) ? has(oldSelf.?hcloudNetwork.cidrBlock) && self.hcloudNetwork.cidrBlock == oldSelf.hcloudNetwork.cidrBlock : !has(oldSelf.?hcloudNetwork.cidrBlock)"
                  message: "is immutable: create a new cluster instead"
                  fieldPath: .hcloudNetwork.cidrBlock
                - rule: "has(self.?hcloudNetwork.subnetCidrBlock) ? has(oldSelf.?hcloudNetwork.subnetCidrBlock) && self.hcloudNetwork.subnetCidrBlock == oldSelf.hcloudNetwork.subnetCidrBlock : !has(oldSelf.?hcloudNetwork.subnetCidrBlock)"
                  message: "is immutable: create a new cluster instead"
                  fieldPath: .hcloudNetwork.subnetCidrBlock
                - rule: "has(self.?hcloudNetwork.networkZone) ? has(oldSelf.?hcloudNetwork.networkZone) && self.hcloudNetwork.networkZone == oldSelf.hcloudNetwork.networkZone : !has(oldSelf.?hcloudNetwork.networkZone)"
                  message: "is immutable: create a new cluster instead"
                  fieldPath: .hcloudNetwork.networkZone
                - rule: "has(self.?hcloudNetwork.enabled) ? has(oldSelf.?hcloudNetwork.enabled) && self.hcloudNetwork.enabled == oldSelf.hcloudNetwork.enabled : !has(oldSelf.?hcloudNetwork.enabled)"
                  message: "is immutable: create a new cluster instead"
                  fieldPath: .hcloudNetwork.enabled
                - rule: "has(self.?controlPlaneLoadBalancer.enabled) ? has(oldSelf.?controlPlaneLoadBalancer.enabled) && self.controlPlaneLoadBalancer.enabled == oldSelf.controlPlaneLoadBalancer.enabled : !has(oldSelf.?controlPlaneLoadBalancer.enabled)"
                  message: "is immutable: create a new cluster instead"
                  fieldPath: .controlPlaneLoadBalancer.enabled
                - rule: "has(self.?controlPlaneLoadBalancer.region) ? has(oldSelf.?controlPlaneLoadBalancer.region) && self.controlPlaneLoadBalancer.region == oldSelf.controlPlaneLoadBalancer.region : !has(oldSelf.?controlPlaneLoadBalancer.region)"
                  message: "is immutable: create a new cluster instead"
                  fieldPath: .controlPlaneLoadBalancer.region
                - rule: "has(self.?controlPlaneLoadBalancer.port) ? has(oldSelf.?controlPlaneLoadBalancer.port) && self.controlPlaneLoadBalancer.port == oldSelf.controlPlaneLoadBalancer.port : !has(oldSelf.?controlPlaneLoadBalancer.port)"
                  message: "is immutable: create a new cluster instead"
                  fieldPath: .controlPlaneLoadBalancer.port
                - rule: "!oldSelf.?controlPlaneLoadBalancer.?enableProxyProtocol.orValue(false) || self.?controlPlaneLoadBalancer.?enableProxyProtocol.orValue(false)"
                  message: "cannot be turned off again: the API servers expect the protocol"
                  fieldPath: .controlPlaneLoadBalancer.enableProxyProtocol
                - rule: oldSelf.hasValue() || (!self.?controlPlaneLoadBalancer.?enabled.orValue(false) || has(self.controlPlaneLoadBalancer.region) || has(self.controlPlaneLoadBalancer.name))
                  message: is required for a new load balancer, such as fsn1
                  fieldPath: .controlPlaneLoadBalancer.region
                  optionalOldSelf: true
                - rule: self.?controlPlaneLoadBalancer.?publicInterface.orValue(true) || self.?hcloudNetwork.?enabled.orValue(false)
                  message: "can be false only with hcloudNetwork.enabled: true"
                  fieldPath: .controlPlaneLoadBalancer.publicInterface
                - rule: "!has(self.hcloudNetwork) || self.hcloudNetwork.enabled || !(has(self.hcloudNetwork.id) || self.hcloudNetwork.?routes.?enabled.orValue(false))"
                  message: must be true when id is set or routes are enabled
                  fieldPath: .hcloudNetwork.enabled
                - rule: "!has(self.workloadSecretRef) || !self.?skipCreatingHetznerSecretInWorkloadCluster.orValue(false)"
                  message: "would not be copied: remove it, or skipCreatingHetznerSecretInWorkloadCluster"
                  fieldPath: .workloadSecretRef
                - rule: "!has(oldSelf.vSwitch) || (self.?vSwitch.?id == oldSelf.vSwitch.?id && self.?vSwitch.?vlanID == oldSelf.vSwitch.?vlanID)"
                  message: "id and vlanID are immutable once set: hosts are configured for that VLAN"
                  fieldPath: .vSwitch
                - rule: "has(self.controlPlaneFailoverIP) ? has(oldSelf.controlPlaneFailoverIP) && self.controlPlaneFailoverIP == oldSelf.controlPlaneFailoverIP : !has(oldSelf.controlPlaneFailoverIP)"
                  message: "is immutable: certificates and kubeconfigs hold the endpoint, so create a new cluster"
                  fieldPath: .controlPlaneFailoverIP
                - rule: "!has(self.controlPlaneFailoverIP) || (!self.?controlPlaneLoadBalancer.?enabled.orValue(false))"
                  message: "takes the place of a load balancer: remove it, or set controlPlaneLoadBalancer.enabled to false"
                  fieldPath: .controlPlaneFailoverIP
                - rule: "!has(self.controlPlaneFailoverIP) || (!has(self.?controlPlaneEndpoint.host) || self.controlPlaneEndpoint.host == self.controlPlaneFailoverIP || self.controlPlaneEndpoint.host.matches('^(([a-zA-Z0-9-]+[.])*[a-zA-Z][a-zA-Z0-9-]*[.]?)?$'))"
                  message: "must lead to controlPlaneFailoverIP: leave it out, or give that address or a DNS name for it"
                  fieldPath: .controlPlaneEndpoint.host
                - rule: "!has(self.controlPlaneFailoverIP) || (self.?controlPlaneEndpoint.?port.orValue(0) >= 0 && self.?controlPlaneEndpoint.?port.orValue(0) <= 65535)"
                  message: "must be the API servers' own port with controlPlaneFailoverIP: leave it out for 6443"
                  fieldPath: .controlPlaneEndpoint.port
                - rule: "!has(self.controlPlaneFailoverIP) || ((self.?controlPlaneEndpoint.?port.orValue(0) == 0 ? 6443 : self.?controlPlaneEndpoint.?port.orValue(0)) == (oldSelf.?controlPlaneEndpoint.?port.orValue(0) == 0 ? 6443 : oldSelf.?controlPlaneEndpoint.?port.orValue(0)))"
                  message: "is immutable with controlPlaneFailoverIP: the control planes are set up for it, so create a new cluster"
                  fieldPath: .controlPlaneEndpoint.port
                - rule: "!self.?hcloudNetwork.?natGateway.?enabled.orValue(false) || self.hcloudNetwork.enabled"
                  message: must be true when natGateway is enabled
                  fieldPath: .hcloudNetwork.enabled
                - rule: "!self.?hcloudNetwork.?natGateway.?enabled.orValue(false) || !has(self.hcloudFirewalls) || self.hcloudFirewalls.all(f, f.name != 'nat-gateway')"
                  message: "must have no entry named nat-gateway, which is the gateways' own firewall: rename it"
                  fieldPath: .hcloudFirewalls
            status:
              type: object
              properties:
                ready:
                  type: boolean
                  description: The same as initialization.provisioned, for older readers.
                  default: false
                initialization:
                  type: object
                  properties:
                    provisioned:
                      type: boolean
                      description: Provisioning has finished. Never goes back.
                  description: Cluster API reads this.
                failureDomains:
                  description: One {name, controlPlane} for each of controlPlaneRegions.
                  x-kubernetes-preserve-unknown-fields: true
                networkStatus:
                  type: object
                  properties:
                    id:
                      type: integer
                      description: Its ID.
                      format: int64
                    ipRange:
                      type: string
                      description: Its range, which dedicated servers route through the vSwitch.
                    attachedServers:
                      type: array
                      items:
                        type: integer
                        format: int64
                      description: The cloud servers in it.
                  description: The cloud network.
                egressIPs:
                  type: array
                  items:
                    type: string
                  description: Every public address from which the NAT gateways may send. Allow all of them.
                natGateways:
                  type: array
                  items:
                    type: object
                    required:
                      - serverID
                      - active
                      - healthy
                      - hasAnswered
                    properties:
                      serverID:
                        type: integer
                        description: Its server's ID.
                        format: int64
                      egressIP:
                        type: string
                        description: Its public address.
                      privateIP:
                        type: string
                        description: Its address in the network.
                      active:
                        type: boolean
                        description: Whether the network's default route points to it.
                      healthy:
                        type: boolean
                        description: Whether it answers the operator's probes.
                      hasAnswered:
                        type: boolean
                        description: Whether it has ever answered them over the internet, which shows that they can reach it.
                    description: A gateway.
                  description: The NAT gateways.
                controlPlaneLoadBalancer:
                  type: object
                  properties:
                    id:
                      type: integer
                      description: Its ID.
                      format: int64
                    ipv4:
                      type: string
                      description: Its public IPv4 address.
                    ipv6:
                      type: string
                      description: Its public IPv6 address.
                    internalIP:
                      type: string
                      description: Its address in the network.
                    protected:
                      type: boolean
                      description: It is protected from deletion.
                    proxyProtocolEnabled:
                      type: boolean
                      description: The API server's service speaks the PROXY protocol.
                    targets:
                      type: array
                      items:
                        type: object
                        required:
                          - type
                        properties:
                          type:
                            type: string
                            description: A cloud server, or an address of a dedicated one.
                            enum:
                              - server
                              - ip
                          serverID:
                            type: integer
                            description: The cloud server's ID.
                            format: int64
                          ip:
                            type: string
                            description: The address.
                        description: A target.
                      description: Its targets.
                  description: The load balancer, as Hetzner reports it.
                controlPlaneFailoverIP:
                  type: object
                  properties:
                    serverIP:
                      type: string
                      description: The main address of the server that it is routed to. Absent while it is unrouted.
                    host:
                      type: string
                      description: That server's host, if it is one of the cluster's control planes.
                    lastMove:
                      type: object
                      required:
                        - at
                        - reason
                        - to
                      properties:
                        at:
                          type: string
                          description: When Robot was seen to have switched.
                          format: date-time
                        reason:
                          type: string
                          description: Why it moved.
                          enum:
                            - FirstControlPlane
                            - HolderNotAnswering
                            - HolderLeaving
                            - NoHolder
                        from:
                          type: string
                          description: The main address of the server that had it, if one did.
                        to:
                          type: string
                          description: The main address of the server that got it.
                      description: When and why the operator last moved it.
                  description: The failover address, as Robot reports it.
                hcloudPlacementGroups:
                  type: array
                  items:
                    type: object
                    properties:
                      id:
                        type: integer
                        description: Its ID.
                        format: int64
                      name:
                        type: string
                        description: Its name in the spec.
                      type:
                        type: string
                        description: Its type.
                      servers:
                        type: array
                        items:
                          type: integer
                          format: int64
                        description: The servers in it.
                    description: A group.
                  description: The placement groups.
                vSwitch:
                  type: object
                  required:
                    - id
                    - vlanID
                  properties:
                    id:
                      type: integer
                      description: Its ID.
                      format: int64
                    vlanID:
                      type: integer
                      description: Its VLAN.
                    ipRange:
                      type: string
                      description: The default range.
                    onLinkRange:
                      type: string
                      description: What hosts reach directly on the VLAN.
                    cloudRange:
                      type: string
                      description: The subnet that is coupled to a cloud network.
                  description: The vSwitch, as Robot reports it.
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
