# Generated from the chart by `deploy/generate >deploy/operator.yaml`.
apiVersion: v1
kind: Namespace
metadata:
  name: toolquay
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: toolquay-operator
  namespace: "toolquay"
  labels:
    app.kubernetes.io/name: toolquay-operator
    app.kubernetes.io/instance: "toolquay"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/part-of: toolquay
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: toolquay-operator
  namespace: "toolquay"
  labels:
    app.kubernetes.io/name: toolquay-operator
    app.kubernetes.io/instance: "toolquay"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/part-of: toolquay
data:
  settings.yaml: |
    bounds:
      annotations: []
      documentAddresses: []
      endpoints: []
      exposeWithoutSignIn: false
      issuers: []
      nodeLabels:
      - kubernetes.io/os
      - kubernetes.io/arch
      - topology.kubernetes.io/*
      plainHttp: []
      priorityClasses: []
      serviceAccounts: []
      tolerations: []
      urls: []
    clusterDomain: cluster.local
    concurrentUpgrades: 3
    gateway:
      allowedAddresses: []
      drainDelaySeconds: 5
      env: {}
      image: localhost/toolquay:0.1.0
      imagePullPolicy: IfNotPresent
      imagePullSecrets: []
      listenAddress: 0.0.0.0
      resources:
        limits:
          memory: 512Mi
        requests:
          cpu: 10m
          memory: 32Mi
      runAsUser: 65532
    name: toolquay-operator
    namespace: toolquay
    watchNamespaces: []
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: toolquay-operator
  labels:
    app.kubernetes.io/name: toolquay-operator
    app.kubernetes.io/instance: "toolquay"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/part-of: toolquay
rules:
  - apiGroups: [toolquay.dev]
    resources: [mcpprofiles, backendauths]
    verbs: [get, list, watch]
  - apiGroups: [toolquay.dev]
    # On a profile itself it sets one annotation, which tells a restored profile to wait for its keys.
    resources: [mcpprofiles, mcpprofiles/status, backendauths/status]
    verbs: [patch]
  # Some clusters ask for this before an owner reference may block a deletion.
  - apiGroups: [toolquay.dev]
    resources: [mcpprofiles/finalizers]
    verbs: [update]
  # It makes a profile's keys once, and can change no Secret but two of its own.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [toolquay-operator-extra-ca]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [toolquay.key-copies]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [get, list, watch, create, patch, delete]
  # It deletes a ReplicaSet only to stop pods whose credential has been withdrawn.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: toolquay-view
  labels:
    app.kubernetes.io/name: toolquay-operator
    app.kubernetes.io/instance: "toolquay"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/part-of: toolquay
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [toolquay.dev]
    resources: [mcpprofiles, mcpprofiles/scale, mcpprofiles/status, backendauths, backendauths/status]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: toolquay-edit
  labels:
    app.kubernetes.io/name: toolquay-operator
    app.kubernetes.io/instance: "toolquay"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/part-of: toolquay
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
# Writing a BackendAuth is as strong as reading its Secret, which both of these roles may already.
rules:
  - apiGroups: [toolquay.dev]
    resources: [mcpprofiles, mcpprofiles/scale, backendauths]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: toolquay-operator
  labels:
    app.kubernetes.io/name: toolquay-operator
    app.kubernetes.io/instance: "toolquay"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/part-of: toolquay
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: toolquay-operator}
subjects:
  - {kind: ServiceAccount, name: toolquay-operator, namespace: "toolquay"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: toolquay-operator-lease
  namespace: "toolquay"
  labels:
    app.kubernetes.io/name: toolquay-operator
    app.kubernetes.io/instance: "toolquay"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/part-of: toolquay
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [toolquay-operator]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: toolquay-operator-lease
  namespace: "toolquay"
  labels:
    app.kubernetes.io/name: toolquay-operator
    app.kubernetes.io/instance: "toolquay"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/part-of: toolquay
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: toolquay-operator-lease}
subjects:
  - {kind: ServiceAccount, name: toolquay-operator, namespace: "toolquay"}
---
apiVersion: v1
kind: Service
metadata:
  name: toolquay-operator
  namespace: "toolquay"
  labels:
    app.kubernetes.io/name: toolquay-operator
    app.kubernetes.io/instance: "toolquay"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/part-of: toolquay
spec:
  selector:
    app.kubernetes.io/name: toolquay-operator
    app.kubernetes.io/instance: "toolquay"
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolquay-operator
  namespace: "toolquay"
  labels:
    app.kubernetes.io/name: toolquay-operator
    app.kubernetes.io/instance: "toolquay"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/part-of: toolquay
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: toolquay-operator
      app.kubernetes.io/instance: "toolquay"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: toolquay
        app.kubernetes.io/name: toolquay-operator
        app.kubernetes.io/part-of: toolquay
        app.kubernetes.io/version: 0.1.0
      annotations:
        checksum/settings: 6eaad212c3643b1165933d59364248b0f7700a2a28e29072391b86fd0dedc65e
    spec:
      serviceAccountName: toolquay-operator
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: toolquay-operator
              app.kubernetes.io/instance: "toolquay"
      containers:
        - name: operator
          image: "localhost/toolquay-operator:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [--log-level, INFO]
          env:
            - name: TOOLQUAY_IDENTITY
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: TOOLQUAY_MEMORY_LIMIT
              valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
          ports:
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: settings, mountPath: /etc/toolquay, readOnly: true}
      volumes:
        - name: settings
          projected:
            sources:
              - configMap:
                  name: toolquay-operator
