{{/* The volume of a directory, which is its ConfigMap's suffix too. */}}
{{- define "gateway.directory" -}}
files-{{ sha256sum . | trunc 10 }}
{{- end -}}

{{/* The mounts of the configuration and of the directories beside it. */}}
{{- define "gateway.configMounts" -}}
- {name: config, mountPath: /etc/admission-gateway/config, readOnly: true}
{{- range $path, $_ := .Values.directories }}
- {name: {{ include "gateway.directory" $path }}, mountPath: /etc/admission-gateway/config/{{ $path }}, readOnly: true}
{{- end }}
{{- end -}}

{{/*
The volumes of the directories. A team's missing ConfigMap must not keep Pods from starting,
and the admin's must not leave an empty directory, which would switch its policies off.
*/}}
{{- define "gateway.directoryVolumes" -}}
{{- range $path, $source := .Values.directories }}
{{- $volume := include "gateway.directory" $path }}
{{- $optional := false }}
{{- range $.Values.config.include }}
{{- $optional = or $optional (and (not (empty .name)) (eq (dir (toString .files)) $path)) }}
{{- end }}
- name: {{ $volume }}
  configMap: {name: {{ $source.configMap | default (printf "%s-%s" (include "gateway.name" $) $volume) | quote }}, optional: {{ $optional }}}
{{- end }}
{{- end -}}

{{/* The routes of the configuration and of the files that the values hold, as a JSON list. A policy's manifest counts as one. */}}
{{- define "gateway.routes" -}}
{{- $routes := .Values.config.routes }}
{{- range append (values (.Values.directories | default dict)) .Values }}
{{- range values (.files | default dict) }}
{{- $documents := list . }}
{{- if kindIs "string" . }}
{{- $documents = list }}
{{- range regexSplit "(?m)^---" . -1 }}{{ $documents = append $documents (fromYaml .) }}{{ end }}
{{- end }}
{{- $written := list }}
{{- range $documents }}
{{- $written = concat $written (ternary .routes list (kindIs "slice" .routes)) }}
{{- range ternary .items (list .) (kindIs "slice" .items) }}
{{- if and (kindIs "map" .) (kindIs "map" .spec) (kindIs "map" .spec.matchConstraints) }}
{{- $written = append $written (dict "match" (dict "rules" .spec.matchConstraints.resourceRules)) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $written }}
{{- /* A team's mistake must not fail the release. */}}
{{- if and (kindIs "map" .) (kindIs "map" .match) (kindIs "slice" .match.rules) }}
{{- $rules := list }}
{{- range .match.rules }}
{{- if and (kindIs "map" .) (kindIs "slice" .operations) (kindIs "slice" .resources) (kindIs "slice" .apiGroups) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- $routes = append $routes (dict "match" (dict "rules" $rules)) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $routes }}
{{- end -}}
