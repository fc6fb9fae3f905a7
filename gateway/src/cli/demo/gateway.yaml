server:
  listen: 127.0.0.1:$LISTEN
  tls: {certFile: tls.crt, keyFile: tls.key}
  shutdownDelay: 0s
admin:
  listen: 127.0.0.1:$ADMIN

backends:
  - name: defaults
    http: {url: "http://$HTTP/defaults"}
    mutating: true
  - name: images
    owner: platform
    description: Images must be pinned to a version
    http: {url: "http://$HTTP/images"}
    view:
      only:
        - /object/spec/containers/*/image
        - /object/spec/initContainers/*/image
        - /object/spec/ephemeralContainers/*/image
    cache: {ttl: 1m}
  - name: images-next # A rewrite that has forgotten about :latest.
    shadowOf: images
    cel:
      validations: [{expression: "object.spec.containers.all(c, c.image.contains(':'))", message: an image has no tag}]
  - name: security
    owner: security
    grpc: {url: "http://$GRPC"}
  - name: names # The demo starts with an override of this one.
    cel:
      validations: [{expression: "object.spec.containers.all(c, size(c.name) > 1)", message: a container's name is too short}]
  - name: limits
    http: {url: "http://$HTTP/limits"}
  - name: owners
    http: {url: "http://$HTTP/owners"}

routes:
  - name: pods
    match: &pods
      rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    backends: [defaults, images, security, names]
    workloads: Deny
  - name: updates
    match:
      rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/ephemeralcontainers]}]
    backends: [images, security, names]
  - name: advice
    owner: capacity
    description: To be enforced once nothing would break
    match: *pods
    backends: [limits]
    action: Warn
    workloads: Warn
  - name: trial
    match: *pods
    backends: [owners]
    action: Audit

exceptions:
  - name: legacy-ledger
    backends: [images, limits]
    namespaces: [billing]
    workloads: [Deployment/ledger]
    until: $UNTIL
    reason: It is being rebuilt

decisionLog: {path: decisions.jsonl, requests: true, maxBytes: 4Mi}
