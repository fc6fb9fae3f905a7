# opa run --server --skip-version-check --addr 127.0.0.1:8080 policy.rego
backends:
  - name: isolation
    http: {url: "http://127.0.0.1:8080/"}
    timeout: 5s

routes:
  - name: pods
    match:
      rules:
        - apiGroups: [""]
          apiVersions: [v1]
          operations: [CREATE, UPDATE]
          resources: [pods, pods/ephemeralcontainers]
    backends: [isolation]
    workloads: Deny
