apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
  annotations:
    # When this changes too, the running gateway lets keys pass that it does not know.
    admission-gateway.internal/image: {{ include "gateway.image" . | quote }}
data:
  {{- toYaml (merge (dict "gateway.yaml" (printf "%s\n" (include "gateway.config" .))) .Values.files) | nindent 2 }}
{{- range $path, $source := .Values.directories }}
{{- if not $source.configMap }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gateway.name" $ }}-{{ include "gateway.directory" $path }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "gateway.labels" $ | nindent 2 }}
data:
  {{- range $name, $file := $source.files }}
  {{ quote $name }}: {{ ternary $file (toYaml $file) (kindIs "string" $file) | toJson }}
  {{- end }}
{{- end }}
{{- end }}
