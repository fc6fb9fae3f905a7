backends:
  - name: my-policy
    http: {url: "http://127.0.0.1:8080"}
    timeout: 5s

routes:
  - name: my-policy
    match:
      rules:
        - apiGroups: [""]
          apiVersions: [v1]
          operations: [CREATE, UPDATE]
          resources: [pods, pods/ephemeralcontainers]
    backends: [my-policy]
    # Also judges Deployments, Jobs and the like, by the Pod that they will make.
    workloads: Deny
