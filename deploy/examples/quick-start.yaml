# Helm values that check the Pods and workloads of the namespace `default`, and no others.
exampleBackend: true
config:
  backends:
    - name: images
      http: {url: "http://admission-gateway-example.admission-gateway.svc/images"}
    - name: limits
      http: {url: "http://admission-gateway-example.admission-gateway.svc/limits"}
  routes:
    - name: pinned-images
      match: &pods
        rules:
          - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
        namespaceSelector:
          matchLabels: {kubernetes.io/metadata.name: default}
      backends: [images]
      workloads: Deny
    - name: advice
      match: *pods
      backends: [limits]
      action: Warn
      workloads: Warn
