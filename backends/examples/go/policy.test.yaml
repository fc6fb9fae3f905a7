cases:
  - name: a developer can't open a shell
    user: developer
    # A subresource has no manifest, so this is the request of an AdmissionReview.
    object: &exec
      operation: CONNECT
      resource: {version: v1, resource: pods}
      subResource: exec
      name: web
      object: {apiVersion: v1, kind: PodExecOptions, command: [sh]}
    expect:
      verdict: denied
      by: [shell-access]
      message: developer must be in the group on-call

  - name: whoever is on call can
    user: developer
    groups: [on-call]
    object: *exec
    expect: {verdict: allowed, routes: [ways-into-pods]}
