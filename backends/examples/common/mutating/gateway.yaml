backends:
  - name: seccomp
    http: {url: "http://127.0.0.1:8080"}
    timeout: 5s
    mutating: true

routes:
  - name: new-pods
    match:
      rules:
        - apiGroups: [""]
          apiVersions: [v1]
          operations: [CREATE]
          resources: [pods]
    backends: [seccomp]
