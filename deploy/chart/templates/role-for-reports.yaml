# Whoever may view a namespace may read the Reports that `scan --publish` writes there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "gateway.name" . }}-view-reports
  {{- include "gateway.labels" . | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [openreports.io], resources: [reports], verbs: [get, list, watch]}
