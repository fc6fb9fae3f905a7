cases:
  - name: a Pod gets the default profile
    object: pod.yaml
    # `admission-gateway test --update` writes this file.
    expect: {verdict: allowed, patched: pod.expected.yaml}

  - name: a Pod that has a profile is left alone
    object: pod.expected.yaml
    expect: {verdict: allowed, routes: [my-policy], patched: pod.expected.yaml}
