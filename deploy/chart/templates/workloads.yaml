{{- /* For `existingViolations`. An included file can gain it with no upgrade of the release. */ -}}
{{- $reads := .Values.config.include }}
{{- range .Values.config.routes }}
{{- $reads = or $reads (eq (toString .existingViolations) "Warn") }}
{{- end }}
{{- if $reads }}
{{- $rules := include "gateway.builtInWorkloadRules" . | fromYamlArray }}
{{- include "gateway.grant" (dict "root" . "suffix" "workloads" "rules" $rules) }}
{{- end }}
