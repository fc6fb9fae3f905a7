# Helm values that hold the Pods and workloads of the namespace `default`, and no others, to Pod Security.
config:
  backends:
    - name: pod-security
      podSecurity: {level: restricted}
  routes:
    - name: pods
      match:
        rules:
          - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
        namespaceSelector:
          matchLabels: {kubernetes.io/metadata.name: default}
      backends: [pod-security]
      workloads: Deny
