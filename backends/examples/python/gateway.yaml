backends:
  - name: images
    http: {url: "http://127.0.0.1:8080"}
    timeout: 5s
    # The policy reads nothing but images, so all Pods of a rollout share one cached verdict.
    view:
      only:
        - /object/spec/containers/*/image
        - /object/spec/initContainers/*/image
        - /object/spec/ephemeralContainers/*/image
        - /oldObject/spec/containers/*/image
        - /oldObject/spec/initContainers/*/image
        - /oldObject/spec/ephemeralContainers/*/image
    cache: {ttl: 5m}

routes:
  - name: pods
    match:
      rules:
        - apiGroups: [""]
          apiVersions: [v1]
          operations: [CREATE, UPDATE]
          resources: [pods, pods/ephemeralcontainers]
    backends: [images]
    # Also judges Deployments, Jobs and the like, by the Pod that they will make.
    workloads: Deny
