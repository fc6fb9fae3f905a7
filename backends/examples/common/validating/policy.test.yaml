cases:
  - name: an image from another registry is refused
    object: pod.yaml
    expect:
      verdict: denied
      by: [my-policy]
      message: nginx must come from registry.example.com/

  - name: an image that is not pinned gets a warning
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: web}
      spec:
        containers: [{name: web, image: "registry.example.com/web:latest"}]
    expect:
      verdict: allowed
      warnings: [is not pinned]

  - name: a Pod that predates the policy can still be updated
    object: pod.yaml
    oldObject: pod.yaml
    expect: {verdict: allowed, routes: [my-policy], wouldDeny: [], warnings: []}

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
