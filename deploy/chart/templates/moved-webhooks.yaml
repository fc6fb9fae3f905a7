{{/* The right to read what `caBundleFrom` names. An included file can gain one with no upgrade of the release. */}}
{{- define "gateway.followedRules" -}}
{{- $rule := dict "apiGroups" (list "admissionregistration.k8s.io") "verbs" (list "get" "list" "watch") }}
{{- $sources := list }}
{{- range .Values.config.backends }}
{{- $sources = append $sources (or .http .grpc .imagePolicy dict).caBundleFrom | compact | uniq }}
{{- end }}
{{- $admins := false }}
{{- range .Values.config.include }}{{ $admins = or $admins (not .name) }}{{ end }}
{{- if $admins }}
- {{ merge (dict "resources" (list "mutatingwebhookconfigurations" "validatingwebhookconfigurations")) $rule | toJson }}
{{- else }}
{{- range $sources }}
- {{ merge (dict "resources" (list (printf "%ss" (dir .))) "resourceNames" (list (base .))) $rule | toJson }}
{{- end }}
{{- end }}
{{- end -}}

{{- with include "gateway.followedRules" . | fromYamlArray }}
{{- include "gateway.grant" (dict "root" $ "suffix" "cas" "rules" .) }}
{{- end }}

{{- /* A parked webhook sleeps while the gateway has a right, so that is granted only for what every route enforces. */}}
{{- $enforced := dict }}
{{- range $backend := .Values.config.backends }}
{{- if and ($backend.http).caBundleFrom ($backend.http).url (not $backend.shadowOf) }}
{{- $actions := list }}
{{- range $.Values.config.routes }}
{{- if has $backend.name (.backends | default list) }}{{ $actions = append $actions (.action | default "Deny") | uniq }}{{ end }}
{{- end }}
{{- $key := printf "%s %s" $backend.http.caBundleFrom $backend.http.url }}
{{- if eq (join "," $actions) "Deny" }}{{ $_ := set $enforced $key (add1 (dig $key 0 $enforced)) }}{{ end }}
{{- end }}
{{- end }}

{{- $name := printf "%s-parking" (include "gateway.name" .) }}
{{- $binding := lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" $name }}
{{- $rules := list }}
{{- range $key, $count := $enforced }}
{{- $source := splitList " " $key | first }}
{{- $verb := printf "enforce:%s#%d" (splitList " " $key | last) $count }}
{{- $rule := dict "apiGroups" (list "admissionregistration.k8s.io") "resources" (list (printf "%ss" (dir $source))) "resourceNames" (list (base $source)) "verbs" (list $verb) }}
{{- /* What is parked already must not fall asleep before the replicas enforce it, so its right waits for a later upgrade. */}}
{{- $kind := ternary "MutatingWebhookConfiguration" "ValidatingWebhookConfiguration" (hasPrefix "mutating" $source) }}
{{- $isParked := contains (printf "%s'" $verb) (lookup "admissionregistration.k8s.io/v1" $kind "" (base $source) | dig "webhooks" list | toRawJson) }}
{{- $wasGranted := and $binding (has $rule ((lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" $name).rules | default list)) }}
{{- $running := lookup "v1" "ConfigMap" $.Release.Namespace (include "gateway.lastGood" $) | dig "data" "gateway.yaml" "" }}
{{- if or (not $isParked) $wasGranted (eq (trim $running) (trim (include "gateway.config" $))) }}
{{- $rules = append $rules $rule }}
{{- end }}
{{- end }}

{{- /* The role is there even when it is empty, since a failed upgrade, or an installer that does not prune, would leave the old one. */}}
{{- /* Argo CD applies the last wave last, and deletes it first. */}}
{{- $grant := dict "root" . "suffix" "parking" "rules" $rules "annotations" (dict "argocd.argoproj.io/sync-wave" "2") }}
{{- include "gateway.role" $grant }}
{{- $isHelm := lookup "v1" "Namespace" "" "default" }}
{{- /* Helm binds it only after an upgrade has succeeded. A rollback can't tell what the replicas run, so it binds nothing. */}}
{{- if $isHelm }}{{ $_ := set $grant "annotations" (dict "helm.sh/hook" "post-install,post-upgrade") }}{{ end }}
{{- if and $rules (not $binding) }}{{ include "gateway.binding" $grant }}{{ end }}
{{- if and $isHelm (or $rules $binding) }}
---
# Helm puts this in the binding's place and deletes it, so parked webhooks wake before the routes change.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/hook: pre-delete,pre-rollback
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
{{- end }}
