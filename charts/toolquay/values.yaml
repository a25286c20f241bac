operator:
  image:
    # A released chart names the released images. This default fits an image that you have built
    # from Dockerfile.operator and loaded into the cluster.
    repository: localhost/toolquay-operator
    # Defaults to the chart's appVersion. It may end in @sha256:DIGEST.
    tag: ""
    pullPolicy: IfNotPresent
  # Each is {name: NAME}, a Secret in the release's namespace.
  imagePullSecrets: []
  # One replica leads. A second takes over in about a second, or in 15 after a crash.
  replicas: 1
  # DEBUG, INFO, WARN or ERROR.
  logLevel: INFO
  # Compiling one profile's documents may take half of the memory limit, and 60 seconds, for which
  # a busy node must leave it some CPU.
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 1Gi}
  # null leaves the user to a platform that assigns one, such as OpenShift.
  runAsUser: 65532
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# The pods that the operator runs for each profile. A change here rolls them, a few at a time.
gateway:
  image:
    repository: localhost/toolquay
    # Defaults to the chart's appVersion. It may end in @sha256:DIGEST.
    tag: ""
    pullPolicy: IfNotPresent
  # Each is {name: NAME}, a Secret that must exist in each profile's namespace.
  imagePullSecrets: []
  # For profiles that set no deployment.resources. docs/performance.md#sizing has the figures.
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}
  # null leaves the user to a platform that assigns one, such as OpenShift.
  runAsUser: 65532
  # "::" on an IPv6 or dual-stack cluster.
  listenAddress: 0.0.0.0
  # How long a stopping pod goes on accepting, so that proxies can learn that it has gone.
  drainDelaySeconds: 5
  # Pods refuse link-local and cloud metadata addresses, but for these addresses or CIDR ranges.
  allowedAddresses: []
  # More environment variables, by name. One that the gateway would ignore is refused: sign-in
  # belongs in each profile's spec.auth, and the operator sets addresses, ports and paths.
  env: {}

# How many profiles move to a new gateway at a time. None starts while one is failing.
concurrentUpgrades: 3

# What the author of a profile may ask for. An entry may hold `*`, and `{namespace}`, which stands
# for the namespace of the profile. A list that is empty or null allows nothing.
bounds:
  # The public addresses that each namespace may claim in expose.url. Without `paths`, every path.
  # The path of a profile that takes a whole host is `/`.
  #   - {namespaces: [support], hosts: [mcp.example.com], paths: [/support, /support-*]}
  #   - {namespaces: ["*"], hosts: ["{namespace}.mcp.example.com"]}
  urls: []
  # Whether a profile with `auth: {none: {}}` may have a public address.
  exposeWithoutSignIn: false
  # The issuers that a profile with a public address may name in auth.jwt, the cluster's own too.
  # Such a profile may bring no `jwks`, and a `jwksUrl` only where it is listed with its issuer.
  #   - https://token.actions.githubusercontent.com
  #   - {issuer: build-farm, jwksUrl: "https://farm.example.com/keys"}
  issuers: []
  # The hosts of public addresses, and of issuers outside the cluster, that may use plain HTTP.
  plainHttp: []
  # A profile may name public addresses, Services of its own namespace that have a selector, and
  # the origins of a backend's BackendAuth. These host names, addresses and CIDR ranges are allowed
  # too, for backends, documents and jwt issuers. A change rolls the gateways.
  #   ["*.corp.example.com", "*.shared.svc.cluster.local", 10.20.0.0/16]
  endpoints: []
  # More of the same, for documents alone. Only the operator connects there.
  documentAddresses: []
  # The annotation keys that a profile may set on its route and pods. Many ingress controllers
  # take configuration, and so code, from annotations.
  annotations: []
  # The ServiceAccounts that gateway pods may name: NAME in any namespace, or NAMESPACE/NAME.
  serviceAccounts: []
  # The PriorityClasses that they may name, written in the same way. A high one evicts other pods.
  priorityClasses: []
  # The keys of the taints that they may tolerate. Only `*` allows a toleration without a key.
  tolerations: []
  # The node labels that nodeSelector and nodeAffinity may test.
  nodeLabels: [kubernetes.io/os, kubernetes.io/arch, topology.kubernetes.io/*]

# Certificate authorities that every outbound client trusts beside the public ones: for identity
# providers, Redis, backends and document fetches. A change needs no restart. Set one of the two.
extraCa:
  # The certificates, as PEM text.
  pem: ""
  # A ConfigMap in the release's namespace, such as one that trust-manager keeps.
  configMap:
    name: ""
    key: ca.crt

# The proxy for outbound HTTP and HTTPS, of the operator and of every gateway. Set one of the two.
proxy:
  # Such as http://proxy.example.com:3128.
  url: ""
  # For a URL with a password: a Secret with the key `url`, which must exist in the release's
  # namespace and in each profile's.
  urlSecret: ""
  # Domains, addresses and CIDR ranges that are reached directly, beside Services and loopback.
  noProxy: []

# Serves only these namespaces, with a Role in each and no right outside them. Empty means all.
watchNamespaces: []

clusterDomain: cluster.local

crds:
  # Installs the CRDs, and upgrades them with the chart.
  install: true
  # Keeps the CRDs on uninstall. Deleting them deletes every profile, and with it its pods.
  keep: true

rbac:
  # Lets the built-in roles view, edit and admin read or write both kinds.
  aggregate: true

monitoring:
  # PodMonitors for the operator and the gateways. Needs the Prometheus operator.
  podMonitor: false
  # A PrometheusRule. Needs the Prometheus operator.
  alerts: false
  # A ConfigMap with the label grafana_dashboard, for Grafana's sidecar.
  dashboard: false
  # More labels for these, such as the one by which your Prometheus selects them.
  labels: {}

# One small Valkey, for a first try of sign-in. It has no replica and no TLS.
valkey:
  enabled: false
  # A Secret of yours in the release's namespace, with the key `password`. A password made by the
  # chart would change with every render.
  passwordSecret: ""
  image:
    repository: docker.io/valkey/valkey
    tag: "9.0"
    pullPolicy: IfNotPresent
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  storage:
    size: 1Gi
    # Defaults to the cluster's default StorageClass.
    className: ""
