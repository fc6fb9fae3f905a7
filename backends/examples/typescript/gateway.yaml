backends:
  - name: protection
    http: {url: "http://127.0.0.1:8080"}
    timeout: 5s
    # The route covers Secrets, and this keeps their data from the backend.
    view:
      only: [/object/metadata/labels, /oldObject/metadata/labels, /oldObject/metadata/name]

routes:
  - name: protected-objects
    match:
      rules:
        - apiGroups: [""]
          apiVersions: [v1]
          operations: [UPDATE, DELETE]
          resources: [namespaces, persistentvolumeclaims, configmaps, secrets]
      objectSelector:
        matchLabels: {example.com/protected: "true"}
    backends: [protection]
