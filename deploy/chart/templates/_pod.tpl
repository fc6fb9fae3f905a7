{{/* What every Pod of the chart has in its spec. */}}
{{- define "gateway.pod" -}}
enableServiceLinks: false
{{- $optional := pick .Values "nodeSelector" "tolerations" }}
{{- $_ := set $optional "imagePullSecrets" .Values.image.pullSecrets }}
{{- $_ := set $optional "securityContext" .Values.podSecurityContext }}
{{- range $key, $value := $optional }}
{{- if $value }}
{{ toYaml (dict $key $value) }}
{{- end }}
{{- end }}
{{- end -}}

{{/* What every container of the chart has. */}}
{{- define "gateway.container" -}}
image: {{ include "gateway.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
{{- end -}}
