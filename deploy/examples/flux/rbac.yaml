# What gateway.yaml beside this file needs, for the service account admission-gateway/admission-gateway.
# The guard comes first, so that the probe's rights never exist without it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: admission-gateway-probe
spec:
  failurePolicy: Fail
  matchConstraints:
    # The same resources as in the ClusterRole admission-gateway-probe.
    resourceRules:
      - {apiGroups: [apps], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
      - {apiGroups: [batch], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  matchConditions:
    - name: is-the-gateway
      expression: request.userInfo.username == 'system:serviceaccount:admission-gateway:admission-gateway'
  validations:
    - expression: has(request.dryRun) && request.dryRun
      reason: Forbidden
      message: admission-gateway may only make dry runs of this resource
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: admission-gateway-probe
spec:
  policyName: admission-gateway-probe
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: admission-gateway-probe
rules:
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [create, patch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: admission-gateway-probe
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admission-gateway-probe}
subjects:
  - {kind: ServiceAccount, namespace: admission-gateway, name: admission-gateway}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: admission-gateway-events
rules:
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, get, patch]}
  - {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [get]}
  - {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [get]}
  - {apiGroups: [argoproj.io], resources: [applications], verbs: [get]}
  # For a route with `workloads`. Add the resources of `podTemplates` too.
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: admission-gateway-events
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admission-gateway-events}
subjects:
  - {kind: ServiceAccount, namespace: admission-gateway, name: admission-gateway}
