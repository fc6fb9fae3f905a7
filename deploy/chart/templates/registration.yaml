{{- /*
The gateway makes the objects that it fills, since an installer that replaces objects would empty rendered ones.
The Role and the ClusterRole here own them, so they go when the release does.
*/ -}}
{{- if .Values.config.registration.manage }}
{{- $name := include "gateway.registrationName" . }}
{{- $secret := include "gateway.sharedSecret" . }}
{{- $mark := printf "%s-installed" (include "gateway.name" .) }}
{{- /* Some clusters let only those who may delete an object give it an owner. */}}
{{- $verbs := list "get" "list" "watch" "create" "update" "patch" "delete" }}
{{- $labels := include "gateway.selector" . | fromYaml }}
{{- $annotations := deepCopy .Values.webhookAnnotations }}
{{- if and .Values.tls.injected (eq .Values.tls.source "cert-manager") }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "gateway.name" .)) }}
{{- end }}
---
# The gateway deletes this after a break glass. Applying it again restores the registration.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $mark }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "gateway.labels" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
  annotations:
    admission-gateway.internal/metadata: {{ toJson (dict "labels" $labels) | quote }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    resourceNames: [{{ include "gateway.name" . }}]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name | quote }}]
    verbs: {{ toJson $verbs }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "gateway.lastGood" . }}]
    verbs: [get, create, update, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $mark }}]
    verbs: [get, delete]
  {{- if $secret }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $secret | quote }}]
    verbs: {{ toJson $verbs }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "gateway.name" . }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ include "gateway.name" . }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "gateway.name" . }}-registration
  {{- include "gateway.labels" . | nindent 2 }}
  annotations:
    admission-gateway.internal/metadata: {{ toJson (dict "labels" $labels "annotations" $annotations) | quote }}
    # Argo CD deletes the last wave first, so the registration goes before the Service does.
    argocd.argoproj.io/sync-wave: "1"
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ include "gateway.name" . }}-registration]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name | quote }}]
    verbs: {{ toJson $verbs }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "gateway.name" . }}-registration
  {{- include "gateway.labels" . | nindent 2 }}
  annotations:
    argocd.argoproj.io/sync-wave: "1"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "gateway.name" . }}-registration}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ include "gateway.name" . }}}
{{- end }}
