{{/* The configuration file. */}}
{{- define "gateway.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $registration := $config.registration -}}
{{- if $registration.url -}}
  {{- fail "config.registration.url: the chart registers its own Service" -}}
{{- end -}}
{{- if and (include "gateway.sharedSecret" .) (not $registration.manage) -}}
  {{- fail "config.registration.manage is off, so nothing makes a certificate: set tls.source to cert-manager or secret" -}}
{{- end -}}
{{- if and (include "gateway.sharedSecret" .) (or .Values.tls.injected .Values.tls.secretName .Values.tls.issuerRef) -}}
  {{- fail "tls.injected, tls.secretName and tls.issuerRef need tls.source to be cert-manager or secret" -}}
{{- end -}}
{{- with ($config.decisionLog).path -}}
  {{- if not (or (eq . "-") (isAbs .)) -}}
    {{- fail "config.decisionLog.path: the configuration's directory is read-only; use \"-\" for standard output, or an absolute path in one of your volumeMounts" -}}
  {{- end -}}
{{- end -}}
{{- $_ := set $registration "name" (include "gateway.registrationName" .) -}}
{{- $_ := set $registration "service" (printf "%s/%s:%d" .Release.Namespace (include "gateway.name" .) (int .Values.service.port)) -}}
{{- if and (include "gateway.mountedSecret" .) (not .Values.tls.injected) (not $registration.caFile) -}}
  {{- $_ := set $registration "caFile" "/etc/admission-gateway/tls/ca.crt" -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}

{{/*
Not empty if some backend or route needs namespaces, or a route has a key that may be a misspelt selector:
replicas then stay on the last good configuration, which must keep its rights.
An included file can gain a selector with no upgrade of the release.
*/}}
{{- define "gateway.selectsNamespaces" -}}
{{- if .Values.config.include }}true{{ end -}}
{{- if regexMatch "namespace(Object|Selector)" (toJson .Values.config.backends) }}true{{ end -}}
{{- range .Values.config.routes -}}
  {{- $rest := omit (.match | default dict) "rules" "excludeRules" "objectSelector" "matchConditions" "matchPolicy" -}}
  {{- if or (not .match) (values $rest | compact) }}true{{ end -}}
{{- end -}}
{{- end -}}

{{/* A ClusterRole for the service account. Takes the root context, a suffix, the rules and any annotations. */}}
{{- define "gateway.grant" -}}
{{- include "gateway.role" . }}
{{- include "gateway.binding" . }}
{{- end -}}

{{- define "gateway.role" -}}
{{- $name := printf "%s-%s" (include "gateway.name" .root) .suffix }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  {{- include "gateway.labels" .root | nindent 2 }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
rules:
  {{- toYaml .rules | nindent 2 }}
{{- end -}}

{{- define "gateway.binding" -}}
{{- $name := printf "%s-%s" (include "gateway.name" .root) .suffix }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  {{- include "gateway.labels" .root | nindent 2 }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .root.Release.Namespace | quote }}, name: {{ include "gateway.name" .root }}}
{{- end -}}
