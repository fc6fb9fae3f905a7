cases:
  - name: an image from the registry passes
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: web}
      spec:
        containers: [{name: web, image: "registry.example.com/web:1.4"}]
    expect: {verdict: allowed, routes: [my-policy], wouldDeny: []}

  - name: an init container from another registry is refused
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: web}
      spec:
        initContainers: [{name: setup, image: busybox}]
        containers: [{name: web, image: "registry.example.com/web:1.4"}]
    expect:
      verdict: denied
      by: [my-policy]
      message: busybox must come from registry.example.com/

  - name: a Deployment is judged by its Pod template
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        template:
          spec:
            containers: [{name: web, image: "nginx:1.29"}]
    expect: {verdict: denied, by: [my-policy]}
