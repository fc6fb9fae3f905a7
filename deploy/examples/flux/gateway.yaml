# Admission warnings in `flux events`, and a warning when two owners deploy one object.
# rbac.yaml beside this file holds the permissions. The manual page is docs/tenants.md.
backends:
  - name: ownership
    ownership: {denyProtectionLoss: false}
    failurePolicy: Ignore
  # Stands for your own Pod policy. Once that runs, remove `failurePolicy` to fail closed.
  - name: images
    http: {url: "http://images.admission-gateway.svc/check"}
    failurePolicy: Ignore

routes:
  - name: ownership
    match:
      rules:
        - {apiGroups: ["*"], apiVersions: ["*"], operations: [UPDATE], resources: ["*"]}
    backends: [ownership]
  - name: pods
    match:
      rules:
        - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
    backends: [images]
    # Warns when the workload is applied, and tells its owner when its Pods are denied.
    workloads: Warn

events:
  enabled: true
  # Flux sends only dry runs for an unchanged object, and an Event expires after an hour.
  onDryRun: true
  probe:
    rules:
      - {apiGroups: [apps], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
      - {apiGroups: [batch], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  # For tenants' Alerts. It needs the NetworkPolicy in notifications.yaml.
  # flux: {notificationUrl: "http://notification-controller.flux-system.svc/"}
