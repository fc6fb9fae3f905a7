cases:
  - name: too many replicas are refused
    object: &large
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec: {replicas: 21}
    expect:
      verdict: denied
      by: [replicas]
      message: more than the limit of 20

  - name: the limit itself is allowed
    object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 20}}
    expect: {verdict: allowed, routes: [workloads], warnings: []}

  - name: a workload that is over the limit can still be edited
    object: *large
    oldObject: *large
    expect:
      verdict: allowed
      warnings: [more than the limit]
