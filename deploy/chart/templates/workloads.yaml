{{- /* For `existingViolations` and exceptions. An included file can gain either with no upgrade of the release. */ -}}
{{- $reads := .Values.config.include }}
{{- range .Values.config.routes }}
{{- $reads = or $reads (eq (toString .existingViolations) "Warn") }}
{{- end }}
{{- range .Values.config.exceptions }}
{{- $reads = or $reads .workloads }}
{{- end }}
{{- if $reads }}
{{- $rules := include "gateway.builtInWorkloadRules" . | fromYamlArray }}
{{- include "gateway.grant" (dict "root" . "suffix" "workloads" "rules" $rules) }}
{{- end }}
