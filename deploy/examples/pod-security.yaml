# For `scan`: which workloads break the baseline Pod Security Standard? `restricted` is the stricter level.
backends:
  - name: pod-security
    podSecurity: {level: baseline}
routes:
  - name: pods
    match:
      rules:
        - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
    backends: [pod-security]
    workloads: Deny
