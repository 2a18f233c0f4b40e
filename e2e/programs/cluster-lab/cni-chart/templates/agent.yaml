apiVersion: v1
kind: ServiceAccount
metadata: {name: stand-in-cni, namespace: "{{ .Release.Namespace }}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: stand-in-cni}
rules: [{apiGroups: [""], resources: [nodes], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: stand-in-cni}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stand-in-cni}
subjects: [{kind: ServiceAccount, name: stand-in-cni, namespace: "{{ .Release.Namespace }}"}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: stand-in-cni, namespace: "{{ .Release.Namespace }}"}
spec:
  selector: {matchLabels: {app: stand-in-cni}}
  template:
    metadata: {labels: {app: stand-in-cni}}
    spec:
      serviceAccountName: stand-in-cni
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          # The lab's images have only BusyBox, so the agent uses the node's own programs.
          image: mirror.lab/images/web:1
          command:
            - sh
            - -c
            - >-
              TOKEN=`cat /var/run/secrets/kubernetes.io/serviceaccount/token`
              exec busybox chroot /host /bin/bash -c "$AGENT" agent {{ .Values.routingMode }} {{ .Values.MTU }} 10.0.128.0/17
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: AGENT, value: {{ .Files.Get "agent.sh" | toJson }} }
            - {name: SET_UP, value: {{ .Files.Get "cni.sh" | toJson }} }
          securityContext: {privileged: true}
          volumeMounts: [{name: host, mountPath: /host}]
      volumes: [{name: host, hostPath: {path: /}}]
