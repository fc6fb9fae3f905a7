{{- if include "gateway.selectsNamespaces" . }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "namespaces") "verbs" (list "get" "list" "watch") }}
{{- include "gateway.grant" (dict "root" . "suffix" "namespaces" "rules" (list $rule)) }}
{{- end }}
