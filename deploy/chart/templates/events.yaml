{{- define "gateway.eventRules" -}}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, get, patch]}
- {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [get]}
- {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [get]}
- {apiGroups: [argoproj.io], resources: [applications], verbs: [get]}
{{- end -}}

{{- if (.Values.config.events).enabled }}
{{- include "gateway.grant" (dict "root" . "suffix" "events" "rules" (include "gateway.eventRules" . | fromYamlArray)) }}
{{- end }}
