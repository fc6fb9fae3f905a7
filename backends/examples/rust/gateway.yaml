backends:
  - name: replicas
    http: {url: "http://127.0.0.1:8080"}
    timeout: 5s

routes:
  - name: workloads
    match:
      rules:
        - apiGroups: [apps]
          apiVersions: [v1]
          operations: [CREATE, UPDATE]
          resources: [deployments, deployments/scale, statefulsets, statefulsets/scale]
    backends: [replicas]
