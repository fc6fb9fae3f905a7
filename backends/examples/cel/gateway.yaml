backends:
  - name: my-policy
    cel:
      params:
        registries: [registry.example.com/]
      variables:
        - name: images
          expression: >-
            (object.spec.containers + object.spec.?initContainers.orValue([])
            + object.spec.?ephemeralContainers.orValue([])).map(c, c.image)
        - name: foreign
          expression: variables.images.filter(i, !params.registries.exists(r, i.startsWith(r)))
      validations:
        - expression: size(variables.foreign) == 0
          messageExpression: variables.foreign.join(', ') + ' must come from ' + params.registries.join(' or ')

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
