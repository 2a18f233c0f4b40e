apiVersion: apps/v1
kind: Deployment
metadata:
  name: caph-controller-manager
  labels:
    control-plane: caph-controller-manager
spec:
  replicas: 2
  selector:
    matchLabels:
      control-plane: caph-controller-manager
      cluster.x-k8s.io/provider: infrastructure-hetzner
  template:
    metadata:
      labels:
        control-plane: caph-controller-manager
        cluster.x-k8s.io/provider: infrastructure-hetzner
    spec:
      serviceAccountName: caph-controller-manager
      priorityClassName: caph-controller-manager
      affinity:
        podAntiAffinity:
          # Only preferred, so that one node can run both.
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    control-plane: caph-controller-manager
                # Pods that a rollout is replacing do not count.
                matchLabelKeys: [pod-template-hash]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          # What `make image` builds. No image is published.
          image: localhost/capi-hetzner:v3.1.0
          command: [node, /capi-hetzner.mjs, run]
          args:
            - --leader-elect=true
            - --metrics-bind-address=:8080
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: healthz, containerPort: 9440}
          livenessProbe:
            httpGet: {path: /healthz, port: healthz}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: healthz}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
        # In a cluster that manages itself, these stay on a new node until the operator has initialized it.
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule}
        - {key: node.cluster.x-k8s.io/uninitialized, operator: Exists, effect: NoSchedule}
