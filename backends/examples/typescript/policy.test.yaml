cases:
  - name: a protected object can't be deleted
    operation: DELETE
    oldObject: &protected
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: precious
        labels: {example.com/protected: "true"}
    expect:
      verdict: denied
      by: [protection]
      message: ConfigMap/precious is protected

  - name: removing the label gets a warning
    oldObject: *protected
    object: &plain {apiVersion: v1, kind: ConfigMap, metadata: {name: precious}}
    expect:
      verdict: allowed
      warnings: [no longer protected]

  - name: other objects are not even sent to the backend
    operation: DELETE
    oldObject: *plain
    expect: {verdict: allowed, routes: []}
