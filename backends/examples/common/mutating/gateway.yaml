backends:
  - name: my-policy
    http: {url: "http://127.0.0.1:8080"}
    timeout: 5s
    mutating: true

routes:
  - name: my-policy
    match:
      rules:
        - apiGroups: [""]
          apiVersions: [v1]
          operations: [CREATE]
          resources: [pods]
    backends: [my-policy]
