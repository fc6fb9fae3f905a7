backends:
  - name: shell-access
    http: {url: "http://127.0.0.1:8080"}
    timeout: 5s

routes:
  - name: ways-into-pods
    match:
      rules:
        - apiGroups: [""]
          apiVersions: [v1]
          operations: [CONNECT, UPDATE]
          resources: [pods/exec, pods/attach, pods/portforward, pods/ephemeralcontainers]
    backends: [shell-access]
