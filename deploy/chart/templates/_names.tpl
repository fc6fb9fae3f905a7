{{- define "gateway.name" -}}
{{- $made := ternary .Release.Name (printf "%s-admission-gateway" .Release.Name) (contains "admission-gateway" .Release.Name) -}}
{{- .Values.fullnameOverride | default $made | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "gateway.registrationName" -}}
{{- .Values.config.registration.name | default (include "gateway.name" .) -}}
{{- end -}}

{{/* The Secret that replicas fill, if they make the certificate. */}}
{{- define "gateway.sharedSecret" -}}
{{- if and (eq .Values.tls.source "gateway") (not (.Values.config.server.tls).certFile) -}}
{{- (.Values.config.registration.certificate).secretName | default (printf "%s-certificate" (include "gateway.registrationName" .)) -}}
{{- end -}}
{{- end -}}

{{/* The Secret that Pods mount, if something else makes the certificate. */}}
{{- define "gateway.mountedSecret" -}}
{{- if ne .Values.tls.source "gateway" -}}
{{- .Values.tls.secretName | default (printf "%s-tls" (include "gateway.name" .)) -}}
{{- end -}}
{{- end -}}

{{/* The ConfigMap in which replicas keep the last good configuration. */}}
{{- define "gateway.lastGood" -}}
{{- include "gateway.name" . }}-last-good
{{- end -}}

{{- define "gateway.image" -}}
{{- with .Values.image -}}
{{- .repository }}{{ ternary (printf ":%s" (.tag | default $.Chart.AppVersion)) (printf "@%s" .digest) (empty .digest) -}}
{{- end -}}
{{- end -}}

{{- define "gateway.selector" -}}
app.kubernetes.io/name: admission-gateway
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "gateway.labels" -}}
labels:
  {{- include "gateway.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* The metadata of an object that has the release's name and namespace. */}}
{{- define "gateway.metadata" -}}
name: {{ include "gateway.name" . }}
namespace: {{ .Release.Namespace | quote }}
{{ include "gateway.labels" . }}
{{- end -}}
