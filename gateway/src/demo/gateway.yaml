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
    http: {url: "http://$HTTP/images"}
    view:
      only:
        - /object/spec/containers/*/image
        - /object/spec/initContainers/*/image
        - /object/spec/ephemeralContainers/*/image
    cache: {ttl: 1m}
  - name: security
    grpc: {url: "http://$GRPC"}
  - name: limits
    http: {url: "http://$HTTP/limits"}
  - name: owners
    http: {url: "http://$HTTP/owners"}

routes:
  - name: pods
    match: &pods
      rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    backends: [defaults, images, security]
  - name: debugging
    match:
      rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}]
    backends: [images, security]
  - name: advice
    match: *pods
    backends: [limits]
    action: Warn
  - name: trial
    match: *pods
    backends: [owners]
    action: Audit

decisionLog: {path: decisions.jsonl, requests: true, maxBytes: 4Mi}
