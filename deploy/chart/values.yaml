# A released chart names its own image. In a checkout, this is the one that scripts/image builds.
image:
  repository: admission-gateway
  # The chart's appVersion if empty.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The configuration file. Running Pods follow changes to it, and RBAC is derived from it.
# The chart sets registration.service, and registration.name unless it is given.
config:
  server:
    listen: ":8443"
  admin:
    listen: ":9090"
  registration:
    manage: true
  backends: []
  routes: []

# Files beside the configuration, which names them by relative paths: CAs, not keys or tokens.
files: {}

# Directories beside the configuration, for its `include`. Each holds a ConfigMap of this namespace,
# as in `teams/shop: {configMap: shop-policies}`, or files given here, as in
# `platform: {files: {pods.yaml: {backends: [], routes: []}}}`. Adding a directory replaces the Pods.
directories: {}

tls:
  # gateway: the replicas make and rotate a certificate.
  # cert-manager: the chart asks cert-manager for one.
  # secret: you keep tls.crt, tls.key and ca.crt in the Secret `secretName`.
  source: gateway
  # For cert-manager and secret. <name>-tls if empty.
  secretName: ""
  # cert-manager's issuer, as {name, kind, group}. If empty, the chart adds a self-signed CA.
  issuerRef: {}
  # Leave the caBundle to an injector, instead of following ca.crt.
  injected: false

# On both webhook configurations.
webhookAnnotations: {}

# The name of every object. If empty, it is made from the release's name.
fullnameOverride: ""

replicas: 2

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# The memory limit suits the default server.limits.maxBytesInFlight. Change them together. It counts socket buffers too.
# There is no CPU limit, since throttling would delay every write to the cluster.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 512Mi

# 0 follows the CPU limit, or without one the node's cores.
workerThreads: 4

logLevel: info

service:
  port: 443
  annotations: {}

networkPolicy:
  enabled: true
  # The peers that may send reviews. Empty admits any, because API servers have no common address.
  reviewsFrom: []
  # The peers that may read metrics. Empty admits any.
  metricsFrom: []

serviceAccount:
  annotations: {}

# Must cover server.shutdownDelay, and up to 33 seconds more for work in flight.
terminationGracePeriodSeconds: 45

# The cluster's writes depend on these Pods, so prefer system-cluster-critical. It is not the default
# because some clusters admit that class only in namespaces that have a ResourceQuota for it.
priorityClassName: ""

# No user is named, so that OpenShift can pick one. Elsewhere the image's 65532 counts.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# For API servers that can't reach Pod addresses. Each replica then needs a node of its own, an
# upgrade stops one before it starts the next, and no NetworkPolicy applies.
hostNetwork: false

# If empty, replicas are spread over nodes and zones where that is possible.
topologySpreadConstraints: []
affinity: {}
nodeSelector: {}
tolerations: []
podAnnotations: {}
podLabels: {}

# More for the container, such as OTEL_* variables or a Secret with a backend's token.
env: []
volumes: []
volumeMounts: []

# Runs `scan --publish` as a CronJob, with a service account of its own. It needs the CRDs of openreports.io.
scan:
  enabled: false
  schedule: "17 * * * *"
  # Scan Secrets too, for which it may then read them all.
  secrets: false
  # More that it may read, as {apiGroups, resources}: the custom kinds that a route takes by wildcards alone.
  rules: []
  # More flags, such as --rate=20.
  args: []

# Runs the demo's policies as a Pod, behind the Service <name>-example. For trying the gateway out.
exampleBackend: false
