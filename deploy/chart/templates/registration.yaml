{{- /*
The chart owns these objects and the gateway their content. So an upgrade changes nothing in them, and
an uninstall removes them with no hook. The gateway may create only the Lease, which Argo CD leaves out.
*/ -}}
{{- if .Values.config.registration.manage }}
{{- $name := include "gateway.registrationName" . }}
{{- $secret := include "gateway.sharedSecret" . }}
{{- $verbs := list "get" "list" "watch" "update" }}
{{- $annotations := deepCopy .Values.webhookAnnotations }}
{{- if and .Values.tls.injected (eq .Values.tls.source "cert-manager") }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "gateway.name" .)) }}
{{- end }}
{{- range list "Mutating" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  name: {{ $name | quote }}
  {{- include "gateway.labels" $ | nindent 2 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "gateway.labels" . | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gateway.lastGood" . }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "gateway.labels" . | nindent 2 }}
{{- if $secret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "gateway.labels" . | nindent 2 }}
type: Opaque
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name | quote }}]
    verbs: {{ toJson (append $verbs "create") }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "gateway.lastGood" . }}]
    verbs: [get, update]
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
{{- $resources := list "mutatingwebhookconfigurations" "validatingwebhookconfigurations" }}
{{- $rule := dict "apiGroups" (list "admissionregistration.k8s.io") "resources" $resources "resourceNames" (list $name) "verbs" $verbs }}
{{- include "gateway.grant" (dict "root" . "suffix" "registration" "rules" (list $rule)) }}
{{- end }}
