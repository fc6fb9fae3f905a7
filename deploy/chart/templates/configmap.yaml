apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
data:
  {{- toYaml (merge (dict "gateway.yaml" (printf "%s\n" (include "gateway.config" .))) .Values.files) | nindent 2 }}
