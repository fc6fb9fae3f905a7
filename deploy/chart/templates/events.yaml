{{- define "gateway.eventRules" -}}
- {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, get, patch]}
- {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [get]}
- {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [get]}
- {apiGroups: [argoproj.io], resources: [applications], verbs: [get]}
{{- end -}}

{{- define "gateway.builtInWorkloadRules" -}}
- {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
- {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get]}
- {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get]}
{{- end -}}

{{- /* What a Pod's owner references may lead to. */}}
{{- define "gateway.workloadRules" -}}
{{ include "gateway.builtInWorkloadRules" . }}
{{- range $index, $kind := .Values.config.podTemplates }}
{{- if not (and (regexMatch "^[a-z0-9-]+(\\.[a-z0-9-]+)+$" (toString .group)) (regexMatch "^[a-z0-9-]+$" (toString .resource))) }}
{{- fail (printf "config.podTemplates[%d]: needs the group and the plural name of a custom resource" $index) }}
{{- end }}
- {apiGroups: [{{ quote .group }}], resources: [{{ quote .resource }}], verbs: [get]}
{{- end }}
{{- end -}}

{{- if (.Values.config.events).enabled }}
{{- $rules := include "gateway.eventRules" . | fromYamlArray }}
{{- $judgesWorkloads := false }}
{{- range .Values.config.routes }}
{{- $judgesWorkloads = or $judgesWorkloads .workloads }}
{{- end }}
{{- if $judgesWorkloads }}
{{- $rules = concat $rules (include "gateway.workloadRules" . | fromYamlArray) }}
{{- end }}
{{- include "gateway.grant" (dict "root" . "suffix" "events" "rules" $rules) }}
{{- end }}
